"""An ensemble that labels images, and marks where it is unsure."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from wildseg.classes import ClassTable
from wildseg.datasets.labels import IGNORED_ID
from wildseg.evidence import THING_CHANNEL, Evidence, PixelProbs
from wildseg.fusion.merge import merge_evidence
from wildseg.fusion.opinions import fuse
from wildseg.grids import WHOLE, stretch
from wildseg.inference.reader import Reader
from wildseg.inference.views import ImageView, fused_views
from wildseg.openset.decision import Thresholds
from wildseg.scene import VOID_ID, Scene
from wildseg.training.feature_cache import FeatureCache, cached_reading
from wildseg.training.recipe import Recycling

_LEAST_SHARE = 1e-3  # a class that is rarer than this gains no more


@dataclass(frozen=True)
class Teacher:
    members: Sequence[tuple[Reader, Thresholds]]
    views: Sequence[ImageView]
    cache: FeatureCache | None
    mode: str = "mean"
    stuff_weights: np.ndarray | None = None  # (S,)

    @property
    def classes(self) -> ClassTable:
        return self.members[0][0].classes

    @property
    def thresholds(self) -> Thresholds:
        return replace(self.members[0][1], known=float(np.mean([own.known for _, own in self.members])))

    def evidence(self, path: Path, *, relaxed: bool = False) -> Evidence:
        def opinion(reader: Reader, thresholds: Thresholds) -> Evidence:
            thresholds = thresholds.relaxed() if relaxed else thresholds
            return fused_views(
                reader, lambda view: cached_reading(reader, path, view, self.cache), self.views, thresholds
            )

        opinions = (opinion(*member) for member in self.members)
        evidence = next(opinions) if len(self.members) == 1 else fuse(opinions, self.classes, self.mode)
        if self.stuff_weights is None:
            return evidence
        return replace(evidence, pixels=reweighted(evidence.pixels, self.stuff_weights))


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
    scene, pixels = merge_evidence(evidence, thresholds.keeping_all_stuff(), size_hw), evidence.pixels
    kept = tuple(
        s for s in scene.segments if not s.isthing or (not s.is_unknown and s.score >= thresholds.known)
    )
    targets = [s.id if s in kept else VOID_ID if s.is_unknown else IGNORED_ID for s in scene.segments]
    ids = np.array([VOID_ID, *targets], np.int32)[scene.ids]
    if evidence.classes.stuff:  # otherwise the pixel classes were never trained
        # "Some thing" is no label either, where no object was found.
        confidence = np.delete(pixels.probs, THING_CHANNEL, axis=0).max(axis=0)
        is_unsure = stretch(confidence, pixels.window_xyxy, WHOLE, size_hw) <= least_prob
        is_unsure |= stretch(pixels.probs[THING_CHANNEL] - confidence, pixels.window_xyxy, WHOLE, size_hw) > 0
        is_object = np.array([False, *(segment.isthing for segment in scene.segments)])[scene.ids]
        ids[is_unsure & ~is_object] = IGNORED_ID
    return Scene(ids, kept)
