"""What the network sees in a frame, made steady by all that it saw before."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from wildseg.core.classes import ClassTable
from wildseg.core.evidence import Evidence, PixelProbs
from wildseg.core.scene import VOID_ID, Scene
from wildseg.core.segment import Segment
from wildseg.core.thresholds import Thresholds
from wildseg.fusion.merge import MergeOptions, merge
from wildseg.naming.guessing import Guesser
from wildseg.video.guesses import with_guesses
from wildseg.video.motion import Motion
from wildseg.video.tracking import Track, Tracker, as_objects

_PAST_WEIGHT = 0.55  # of earlier evidence
_PAST_SECONDS = 0.6  # in which it falls e-fold


@dataclass(frozen=True)
class KeyFrame:
    """All that a video's future depends on."""

    time: float
    grey: np.ndarray
    probs: np.ndarray  # (C, h, w), fused over time
    ids: np.ndarray  # (H, W) int32
    segments: tuple[Segment, ...]
    tracks: list[Track]
    stuff_ids: list[int]  # by channel; 0 until the class is first drawn
    last_id: int

    def scene(self) -> Scene:
        return Scene(self.ids.copy(), self.segments, pixels=PixelProbs(self.probs))


@dataclass
class KeyFramer:
    predict: Callable[[np.ndarray], Evidence] = field(repr=False)
    classes: ClassTable = field(repr=False)
    thresholds: Thresholds = field(repr=False)
    options: MergeOptions
    load_guesser: Callable[[], Guesser | None] = field(repr=False)  # a finished video needs no networks
    first_id: int = 1

    def after(
        self, last: KeyFrame | None, image: np.ndarray, grey: np.ndarray, time: float, motion: Motion | None
    ) -> KeyFrame:
        """Changes nothing of the last key frame, which a caller may be saving."""
        evidence = self.predict(image)
        probs = evidence.pixels.unpadded()
        past_weight = 0.0
        if last and motion and not motion.is_cut:
            past_weight = _PAST_WEIGHT * math.exp((last.time - time) / _PAST_SECONDS)
            probs = _fused(probs, last.probs, motion, past_weight)
        tracks = [replace(track, votes=track.votes.copy()) for track in last.tracks] if last else []
        tracker = Tracker(len(self.classes.things), tracks)
        drawn = tracker.update(evidence.objects, evidence.is_sure, time, motion, past_weight)

        stuff_ids = list(last.stuff_ids) if last else [0] * len(probs)
        last_id = last.last_id if last else self.first_id - 1
        ids = dict(enumerate(track.id for track in drawn)) | {-c: id for c, id in enumerate(stuff_ids) if c}
        shown = {segment.id for segment in last.segments} if last and past_weight else set()
        held = {origin for origin, id in ids.items() if id in shown}
        size_hw = image.shape[0], image.shape[1]
        scene, origins = merge(
            PixelProbs(probs), as_objects(drawn), self.classes, self.thresholds, size_hw, self.options, held
        )
        for origin in origins:
            if not ids[origin]:
                ids[origin] = last_id = last_id + 1
                if origin < 0:
                    stuff_ids[-origin] = last_id
                else:
                    drawn[origin].id = last_id
        segments = tuple(
            replace(s, id=ids[origin]) for s, origin in zip(scene.segments, origins, strict=True)
        )
        if guesser := self.load_guesser():
            segments = with_guesses(segments, drawn, guesser, image, time)
        id_map = np.array([VOID_ID, *(segment.id for segment in segments)], np.int32).take(scene.ids)
        return KeyFrame(time, grey, probs, id_map, segments, tracker.tracks, stuff_ids, last_id)


def _fused(probs: np.ndarray, past: np.ndarray, motion: Motion, past_weight: float) -> np.ndarray:
    weights = past_weight * cv2.resize(motion.trust, probs.shape[:0:-1], interpolation=cv2.INTER_AREA)
    # Cubic, because bilinear steps would blur thin classes away, one frame after another.
    fused = (1 - weights) * probs + weights * motion.carried(past, cv2.INTER_CUBIC).clip(min=0)
    return fused / fused.sum(axis=0).clip(min=1e-12)
