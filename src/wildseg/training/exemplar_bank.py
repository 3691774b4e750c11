"""Collect each class's exemplars from the training images."""

import time
from collections import defaultdict

import numpy as np

from wildseg.inference.member import Describe
from wildseg.media.crops import crop, squared
from wildseg.media.images import read_image
from wildseg.openset.exemplars import (
    LEAST_BOX_SHARE,
    ExemplarClass,
    ExemplarConfig,
    Exemplars,
    veto_threshold,
)
from wildseg.training.corpus import Corpus, training_labels
from wildseg.training.recipe import Recipe


def gather_exemplars(corpus: Corpus, recipe: Recipe, describe: Describe, seconds: float) -> Exemplars:
    """The largest object of a class in each image, until the class has enough or the time is up."""
    found: dict[str, list[np.ndarray]] = defaultdict(list)
    deadline = time.monotonic() + seconds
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
            looks = describe(squared([crop(image, segment.xyxy) for segment in largest.values()]))
            for name, look in zip(largest, looks, strict=True):
                found[name].append(look)
    embeddings = {name: np.stack(looks) for name, looks in sorted(found.items()) if looks}
    can_veto = recipe.method.name == "dual-decision"  # the other methods are baselines, and stay as published
    classes = (
        ExemplarClass(name, veto_threshold(looks) if can_veto else -1.0) for name, looks in embeddings.items()
    )
    return Exemplars(ExemplarConfig(recipe.network.backbone, tuple(classes)), embeddings)
