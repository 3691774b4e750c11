"""Score a model on the held-out images."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from wildseg.core.classes import ClassTable
from wildseg.core.evidence import Evidence
from wildseg.core.thresholds import Thresholds
from wildseg.datasets.hidden import HiddenClasses
from wildseg.datasets.labels import Labels
from wildseg.datasets.samples import Sample
from wildseg.fusion.merge import MergeOptions, merge_evidence
from wildseg.media.images import read_image
from wildseg.metrics.matching import Match, match_segments
from wildseg.metrics.quality import Tally, quality
from wildseg.metrics.semantic import SemanticTally
from wildseg.model.predictor import Predictor
from wildseg.training.corpus import Corpus, training_labels
from wildseg.training.recipe import Recipe

_MIN_TRUE_PIXELS = 500  # hitting or missing a smaller speck would decide between checkpoints
NONE_HIDDEN = HiddenClasses()


class HeldOut(NamedTuple):
    sample: Sample
    photo: np.ndarray
    truth: Labels  # no larger than the network sees it, so that scoring stays quick


def held_out_images(
    corpus: Corpus, recipe: Recipe, in_time: Callable[[], bool] = lambda: True
) -> Iterator[HeldOut]:
    for sample in itertools.takewhile(lambda _: in_time(), corpus.held_out):
        truth = training_labels(sample, corpus, recipe)
        size_hw = recipe.network.size.fit_hw(truth.scene.ids.shape)
        is_larger = truth.scene.ids.shape[0] > size_hw[0]
        yield HeldOut(sample, read_image(sample.image_path), truth.resized(size_hw) if is_larger else truth)


def validate(predictor: Predictor, images: Iterable[HeldOut]) -> dict[str, float]:
    closed = replace(predictor, thresholds=predictor.thresholds.without_unknowns())
    predictions = ((image.truth, closed.predict(image.photo)) for image in images)
    return held_out_scores(predictions, closed.classes, closed.thresholds)


def held_out_scores(
    images: Iterable[tuple[Labels, Evidence]], classes: ClassTable, thresholds: Thresholds
) -> dict[str, float]:
    """Known-class PQ, or mIoU if there are no things. "selection_score" is what picks checkpoints."""
    if not classes.things:
        return _semantic_scores(images, classes, thresholds)
    tally = Tally(
        [matches_of(truth, evidence, thresholds) for truth, evidence in images], classes, NONE_HIDDEN
    )
    counts = tally.counts()
    scores = {f"{group}_pq": quality(counts[tally.groups[group]])[0] for group in ("all", "things", "stuff")}
    scores["selection_score"] = steady_pq(counts[tally.groups["all"]])
    scores["images"] = tally.images
    return {name: float(score) for name, score in scores.items() if np.isfinite(score)}


def headline(scores: dict[str, float]) -> tuple[str, float]:
    return ("mIoU", scores["miou"]) if "miou" in scores else ("PQ", scores.get("all_pq", 0))


def matches_of(
    truth: Labels, evidence: Evidence, thresholds: Thresholds, hidden: HiddenClasses = NONE_HIDDEN
) -> list[Match]:
    found = match_segments(truth, merge_evidence(evidence, thresholds, truth.scene.ids.shape), hidden)
    # Stuff can only be judged where it is labelled.
    return [match for match in found if truth.labels_background or match.segment.isthing]


def steady_pq(counts: np.ndarray) -> float:
    """PQ averaged over classes is what is reported, but on few images the pooled PQ is far steadier."""
    return float(np.nan_to_num(quality(counts)[0] + quality(counts.sum(axis=0, keepdims=True))[0]) / 2)


def _semantic_scores(
    images: Iterable[tuple[Labels, Evidence]], classes: ClassTable, thresholds: Thresholds
) -> dict[str, float]:
    tally = SemanticTally(classes.known)
    count = 0
    for truth, evidence in images:
        scene = merge_evidence(evidence, thresholds, truth.scene.ids.shape, MergeOptions(complete=True))
        tally.add(truth.scene.class_map(classes.known), scene.class_map(classes.known), None)
        count += 1
    miou = tally.scores(_MIN_TRUE_PIXELS).totals.get("miou", 0.0)
    return {"miou": miou, "selection_score": miou, "images": count}
