"""An ensemble that labels images, and marks where it is unsure."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from wildseg.core.evidence import THING_CHANNEL, Evidence, PixelProbs
from wildseg.core.scene import VOID_ID, Scene
from wildseg.core.thresholds import Thresholds
from wildseg.datasets.labels import IGNORED_ID
from wildseg.fusion.merge import merge
from wildseg.model.loading import load_predictor
from wildseg.model.predictor import Ensemble
from wildseg.model.store import open_model
from wildseg.model.views import ImageView
from wildseg.training.corpus import Corpus, stuff_pixel_counts
from wildseg.training.feature_cache import FeatureCache, training_runners
from wildseg.training.recipe import Recipe, Recycling
from wildseg.training.recycling.probe import Probe

_LEAST_SHARE = 1e-3  # a class that is rarer than this gains no more
_PROBE_BALANCE = 0.8


@dataclass(frozen=True)
class Teacher:
    ensemble: Ensemble
    stuff_weights: np.ndarray | None = None  # (S,)
    probe: Probe | None = None

    @classmethod
    def of(
        cls,
        folders: Sequence[Path],
        views: Sequence[ImageView],
        mode: str,
        device: torch.device,
        cache: FeatureCache,
    ) -> Teacher:
        open_graphs = partial(training_runners, device=device, cache=cache)
        predictors = (load_predictor(open_model(folder), device.type, open_graphs) for folder in folders)
        return cls(Ensemble([replace(each, views=views) for each in predictors], mode))

    @property
    def thresholds(self) -> Thresholds:
        return self.ensemble.members[0].thresholds

    def predict(self, photo: np.ndarray, *, keeps_doubtful: bool = False) -> Evidence:
        members = [replace(each, keeps_doubtful=keeps_doubtful) for each in self.ensemble.members]
        evidence = replace(self.ensemble, members=members).predict(photo)
        pixels = evidence.pixels
        if self.stuff_weights is not None:
            pixels = reweighted(pixels, self.stuff_weights)
        return replace(evidence, pixels=self.probe.joined_with(pixels, photo) if self.probe else pixels)

    def balanced(self, corpus: Corpus, recipe: Recipe) -> Teacher:
        weights = balancing_weights(stuff_pixel_counts(corpus, recipe), recipe.recycling.balance)
        return replace(self, stuff_weights=weights)

    def with_probe(self, corpus: Corpus, recipe: Recipe) -> Teacher:
        weights = balancing_weights(stuff_pixel_counts(corpus, recipe), _PROBE_BALANCE)
        return replace(self, probe=Probe.fitted(self.ensemble.members[0], corpus, recipe, weights))


def teacher_views(settings: Recycling) -> list[ImageView]:
    """The largest comes first, because the first view sets the resolution."""
    views = [
        *map(ImageView, settings.scales),
        *(ImageView(scale, True) for scale in settings.mirrored_scales),
    ]
    return sorted(views, key=lambda view: -view.scale)


def balancing_weights(pixel_counts: np.ndarray, power: float) -> np.ndarray:
    """A model of few labels under-predicts its rare classes, and its students would inherit that."""
    shares = pixel_counts / max(pixel_counts.sum(), 1)
    return (shares.clip(min=_LEAST_SHARE) ** -power).astype(np.float32)


def reweighted(pixels: PixelProbs, stuff_weights: np.ndarray) -> PixelProbs:
    """Stuff classes trade probability among themselves; thing and void keep theirs."""
    probs = pixels.probs.copy()
    weighted = probs[1:-1] * stuff_weights[:, None, None]
    probs[1:-1] = weighted * (probs[1:-1].sum(axis=0) / weighted.sum(axis=0).clip(min=1e-12))
    return PixelProbs(probs, pixels.extent_hw)


def pseudo_label(
    evidence: Evidence, thresholds: Thresholds, least_prob: float, size_hw: tuple[int, int]
) -> Scene:
    """Unsure pixels and doubtful objects get IGNORED_ID. Unknown objects stay void, as in true labels."""
    pixels = evidence.pixels
    scene, origins = merge(
        pixels, evidence.objects, evidence.classes, thresholds.keeping_all_stuff(), size_hw
    )
    kept = tuple(
        segment
        for segment, row in zip(scene.segments, origins, strict=True)
        if not segment.isthing or (not segment.is_unknown and evidence.is_sure[row])
    )
    targets = [s.id if s in kept else VOID_ID if s.is_unknown else IGNORED_ID for s in scene.segments]
    ids = np.array([VOID_ID, *targets], np.int32)[scene.ids]
    if evidence.classes.stuff:  # otherwise the pixel classes were never trained
        # "Some thing" is no label either, where no object was found.
        confidence = np.delete(pixels.probs, THING_CHANNEL, axis=0).max(axis=0)
        is_unsure = pixels.over_image(confidence, size_hw) <= least_prob
        is_unsure |= pixels.over_image(pixels.probs[THING_CHANNEL] - confidence, size_hw) > 0
        is_object = np.array([False, *(segment.isthing for segment in scene.segments)])[scene.ids]
        ids[is_unsure & ~is_object] = IGNORED_ID
    return Scene(ids, kept)
