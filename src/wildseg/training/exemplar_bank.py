"""Collect each class's exemplars from the training images."""

import math
import time
from collections import defaultdict

import numpy as np
import torch

from wildseg.media.crops import crop, squared
from wildseg.media.images import read_image
from wildseg.methods.method import open_method
from wildseg.model.exemplars import (
    LEAST_BOX_SHARE,
    ExemplarClass,
    ExemplarConfig,
    Exemplars,
    veto_threshold,
)
from wildseg.model.second_opinion import describe
from wildseg.networks.family import family_of
from wildseg.networks.frozen.graphs import describer_graph
from wildseg.runtime.choice import open_runners
from wildseg.training.corpus import Corpus, training_labels
from wildseg.training.recipe import Recipe

_TIME_SHARE = 0.04


def gather_exemplars(corpus: Corpus, recipe: Recipe, device: torch.device) -> Exemplars | None:
    """The largest object of a class in each image, until the class has enough or the time is up."""
    if not (family_of(recipe.network).has_frozen_trunk and recipe.exemplars and corpus.classes.things):
        return None
    describer = open_runners([describer_graph(recipe.network.backbone)], device.type, may_compile=True)[
        "describer"
    ]
    found: dict[str, list[np.ndarray]] = defaultdict(list)
    deadline = time.monotonic() + _TIME_SHARE * 60 * (recipe.schedule.minutes or math.inf)
    for index in np.random.default_rng(recipe.seed).permutation(corpus.labelled):
        sample = corpus.training[index]
        names = {a.category.name for a in sample.annotations if a.category.isthing}
        if not (wanted := {name for name in names if len(found[name]) < recipe.exemplars}):
            continue
        if time.monotonic() > deadline:
            break
        scene = training_labels(sample, corpus, recipe).scene
        largest = {
            segment.name: segment
            for segment in sorted(scene.segments, key=lambda segment: segment.area)
            if segment.name in wanted
            and not segment.iscrowd
            and np.prod(segment.bbox[2:]) >= LEAST_BOX_SHARE * scene.ids.size
        }
        if largest:
            image = read_image(sample.image_path)
            described = describe(
                describer, squared([crop(image, segment.xyxy) for segment in largest.values()])
            )
            for name, embedding in zip(largest, described, strict=True):
                found[name].append(embedding)
    embeddings = {name: np.stack(rows) for name, rows in sorted(found.items()) if rows}
    can_veto = open_method(
        recipe.method
    ).learns_objectness  # the other methods are baselines, and stay as published
    classes = (
        ExemplarClass(name, veto_threshold(rows) if can_veto else -1.0) for name, rows in embeddings.items()
    )
    return Exemplars(ExemplarConfig(recipe.network.backbone, tuple(classes)), embeddings)
