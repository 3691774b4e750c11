"""One video's scenes, a frame at a time: the network on key frames, and motion between them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from wildseg.core.classes import ClassTable
from wildseg.core.evidence import Evidence, PixelProbs
from wildseg.core.scene import VOID_ID, Scene
from wildseg.core.segment import Segment, measure
from wildseg.core.thresholds import Thresholds
from wildseg.fusion.merge import MergeOptions, merge
from wildseg.media.images import ImageSource, read_image
from wildseg.support.errors import WildsegError
from wildseg.video.motion import Motion, MotionMeter, small_grey
from wildseg.video.tracking import Track, Tracker, as_objects

_KEY_SECONDS = 0.25
_KEY_UNEXPLAINED = 0.2  # of the picture, which motion from the last key frame cannot account for
_PAST_WEIGHT = 0.55  # of earlier evidence
_PAST_SECONDS = 0.6  # in which it falls e-fold


@dataclass
class KeyFrame:
    """All that a video's future depends on."""

    time: float
    grey: np.ndarray
    probs: np.ndarray  # (C, h, w), fused over time
    positions: np.ndarray  # (H, W), as `Scene.positions` gives them
    segments: tuple[Segment, ...]
    tracks: list[Track]
    stuff_ids: list[int]  # by channel; 0 until the class is first drawn
    last_id: int


@dataclass
class VideoParser:
    """Get one from `Model.live`, and `push` each frame into it."""

    _predict: Callable[[np.ndarray], Evidence] = field(repr=False)
    _classes: ClassTable = field(repr=False)
    _thresholds: Thresholds = field(repr=False)
    _options: MergeOptions
    every_frame: bool
    first_id: int = 1

    def __post_init__(self) -> None:
        self.key: KeyFrame | None = None
        self._meter: MotionMeter | None = None
        self._time = -math.inf

    def push(self, frame: ImageSource, time: float) -> Scene:
        """The scene of the next frame. `time` is in seconds on any clock, and must rise."""
        time = float(time)
        if not self._time < time < math.inf:
            raise WildsegError(f"a frame's time must be finite, and later than the last one's, not {time}")
        image = read_image(frame)
        grey = small_grey(image)
        key = self.key
        motion = None
        if key and self._meter and key.positions.shape == image.shape[:2]:
            motion = self._meter.advance(grey)
        if key is None or motion is None or self._needs_network(time, key, motion):
            self.continue_from(key := self._key_frame(image, grey, time, motion))
            positions = key.positions
            segments = key.segments
            probs = key.probs
        else:
            positions = motion.carried(key.positions[None], cv2.INTER_NEAREST)[0]
            if self._options.ignore:
                positions[self._options.ignore.fitted(positions.shape)] = VOID_ID
            segments = measure(key.segments, positions, range(1, len(key.segments) + 1))
            probs = motion.carried(key.probs, cv2.INTER_NEAREST)
        self._time = time
        ids = np.array([VOID_ID, *(segment.id for segment in segments)], np.int32).take(positions)
        return Scene(
            ids, tuple(segment for segment in segments if segment.area), image, time, PixelProbs(probs)
        )

    def continue_from(self, key: KeyFrame) -> None:
        self.key = key
        self._meter = MotionMeter(key.grey)
        self._time = key.time

    def _needs_network(self, time: float, key: KeyFrame, motion: Motion) -> bool:
        is_due = (
            time + (time - self._time) > key.time + _KEY_SECONDS + 1e-3
        )  # the next frame would be too late
        return self.every_frame or is_due or motion.is_cut or motion.unexplained > _KEY_UNEXPLAINED

    def _key_frame(self, image: np.ndarray, grey: np.ndarray, time: float, motion: Motion | None) -> KeyFrame:
        """Changes nothing of the last key frame, which a caller may be saving."""
        evidence = self._predict(image)
        last = self.key
        probs = evidence.pixels.unpadded()
        past_weight = 0.0
        if last and motion and not motion.is_cut:
            past_weight = _PAST_WEIGHT * math.exp((last.time - time) / _PAST_SECONDS)
            probs = _fused(probs, last.probs, motion, past_weight)
        tracks = [replace(track, votes=track.votes.copy()) for track in last.tracks] if last else []
        tracker = Tracker(len(self._classes.things), tracks)
        drawn = tracker.update(evidence.objects, evidence.is_sure, time, motion, past_weight)

        stuff_ids = list(last.stuff_ids) if last else [0] * len(probs)
        last_id = last.last_id if last else self.first_id - 1
        ids = dict(enumerate(track.id for track in drawn)) | {-c: id for c, id in enumerate(stuff_ids) if c}
        shown = {segment.id for segment in last.segments} if last and past_weight else set()
        held = {origin for origin, id in ids.items() if id in shown}
        size_hw = image.shape[0], image.shape[1]
        scene, origins = merge(
            PixelProbs(probs),
            as_objects(drawn),
            self._classes,
            self._thresholds,
            size_hw,
            self._options,
            held,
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
        return KeyFrame(
            time, grey, probs, scene.ids.astype(np.uint16), segments, tracker.tracks, stuff_ids, last_id
        )


def _fused(probs: np.ndarray, past: np.ndarray, motion: Motion, past_weight: float) -> np.ndarray:
    weights = past_weight * cv2.resize(motion.trust, probs.shape[:0:-1], interpolation=cv2.INTER_AREA)
    # Cubic, because bilinear steps would blur thin classes away, one frame after another.
    fused = (1 - weights) * probs + weights * motion.carried(past, cv2.INTER_CUBIC).clip(min=0)
    return fused / fused.sum(axis=0).clip(min=1e-12)
