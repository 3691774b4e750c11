"""Make a model's second opinion from the training images. It depends on frozen weights only."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch

from wildseg.media.crops import crop, squared
from wildseg.media.images import read_image
from wildseg.methods.method import open_method
from wildseg.model.exemplars import LEAST_BOX_SHARE, ExemplarClass, ExemplarConfig, Exemplars, veto_threshold
from wildseg.model.second_opinion import SecondOpinion, classify, describe
from wildseg.model.species import SpeciesClass, SpeciesConfig, kinds_named, recognised_kind
from wildseg.networks.family import family_of
from wildseg.networks.frozen.graphs import classifier_graph, describer_graph
from wildseg.runtime.choice import open_runners
from wildseg.support.hub import pinned
from wildseg.training.corpus import Corpus, training_labels
from wildseg.training.recipe import Recipe

_TIME_SHARE = 0.1
_CLASSIFIED = 12  # examples of a class, from which its species is told
_LEAST_SUPPORT = 0.1  # of the probability that its kind has on those


def gather_second_opinion(corpus: Corpus, recipe: Recipe, device: torch.device) -> SecondOpinion:
    things = [thing.name for thing in corpus.classes.things]
    if not (family_of(recipe.network).has_frozen_trunk and recipe.exemplars and things):
        return SecondOpinion()
    can_veto = open_method(recipe.method).learns_objectness  # the baselines stay as published
    # The built-in model brings the classifier along. From scratch, only an animal's name fetches it.
    may_have_animals = recipe.start_from or any(map(kinds_named, things))
    is_classified = can_veto and may_have_animals and recipe.species_classifier
    classifier = pinned(str(recipe.species_classifier)) if is_classified else ""
    graphs = [
        describer_graph(recipe.network.backbone),
        *([classifier_graph(classifier)] if classifier else []),
    ]
    runners = open_runners(graphs, device.type, may_compile=True)

    described = defaultdict(list)
    classified: dict[str, list[np.ndarray]] = defaultdict(list)
    for name, example in _examples(corpus, recipe):
        described[name].append(describe(runners["describer"], squared([example])))
        if classifier and len(classified[name]) < _CLASSIFIED:
            classified[name].append(classify(runners["classifier"], [example]))

    kinds = {name: _species(name, np.concatenate(rows), recipe) for name, rows in sorted(classified.items())}
    species = tuple(filter(None, kinds.values()))
    embeddings = {name: np.concatenate(rows) for name, rows in sorted(described.items())}
    classes = tuple(
        ExemplarClass(name, veto_threshold(rows)) if can_veto and not kinds.get(name) else ExemplarClass(name)
        for name, rows in embeddings.items()
    )
    exemplars = Exemplars(ExemplarConfig(recipe.network.backbone, classes), embeddings)
    return SecondOpinion(exemplars, SpeciesConfig(classifier, species) if species else None)


def _species(name: str, probs: np.ndarray, recipe: Recipe) -> SpeciesClass | None:
    if not (kind := recognised_kind(name, probs)):
        return None
    entry = SpeciesClass(name, kind)
    if recipe.network.detector:  # it does not take a person for a dog
        return entry
    return replace(entry, least_prob=round(_LEAST_SUPPORT * float(entry.probs(probs).mean()), 4))


def _examples(corpus: Corpus, recipe: Recipe) -> Iterator[tuple[str, np.ndarray]]:
    """The crop of a class's largest object in each image, until the class has enough or the time is up."""
    lacking = {thing.name: recipe.exemplars for thing in corpus.classes.things}
    deadline = time.monotonic() + _TIME_SHARE * 60 * (recipe.schedule.minutes or math.inf)
    for index in np.random.default_rng(recipe.seed).permutation(corpus.labelled):
        sample = corpus.training[index]
        if not any(lacking.get(annotation.category.name) for annotation in sample.annotations):
            continue
        if time.monotonic() > deadline:
            return
        scene = training_labels(sample, corpus, recipe).scene
        largest = {
            segment.name: segment
            for segment in sorted(scene.segments, key=lambda segment: segment.area)
            if lacking.get(segment.name)
            and not segment.iscrowd
            and np.prod(segment.bbox[2:]) >= LEAST_BOX_SHARE * scene.ids.size
        }
        if largest:
            image = read_image(sample.image_path)
            for name, segment in largest.items():
                lacking[name] -= 1
                yield name, crop(image, segment.xyxy)
