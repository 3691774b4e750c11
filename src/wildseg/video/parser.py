"""One video's scenes, a frame at a time: the network on key frames, and motion between them."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from wildseg.core.scene import Scene
from wildseg.core.selection import Selection
from wildseg.media.arrays import AnyImage, as_photo
from wildseg.media.frames import Frame
from wildseg.support.errors import WildsegError
from wildseg.video.carrying import Interval, carried
from wildseg.video.key_frames import KeyFrame, KeyFramer
from wildseg.video.motion import Motion, MotionMeter, backwards, small_grey

_KEY_SECONDS = 0.25
_KEY_SECONDS_LOOKING_AHEAD = 0.3  # no frame is then more than half of this from a key frame
_KEY_UNEXPLAINED = 0.2  # of the picture, which motion from the last key frame cannot account for
_MAX_WAITING_PIXELS = 100_000_000
_MAX_WAITING_FRAMES = 64


class Parsed(NamedTuple):
    frame: Frame
    scene: Scene
    key: KeyFrame | None  # if the frame is one


class _Waiting(NamedTuple):
    frame: Frame
    motion: Motion


class VideoParser:
    """Get one from `Model.live`, and `push` each frame into it.

    Everything is tracked, selected or not, so an object keeps its id through a dip in its score.
    """

    def __init__(self, framer: KeyFramer, selection: Selection, *, every_frame: bool, bgr: bool) -> None:
        self.framer = framer
        self.key: KeyFrame | None = None
        self._selection = selection
        self._every_frame = every_frame
        self._bgr = bgr
        self._meter: MotionMeter | None = None
        self._time = -math.inf

    def push(self, frame: AnyImage, time: float) -> Scene:
        """The scene of the next frame. `time` is in seconds on any clock, and must rise."""
        return self._at_once(as_photo(frame, bgr=self._bgr), float(time))

    def parse_live(self, frame: Frame) -> Parsed:
        scene = self._at_once(frame.image, float(frame.time))
        return Parsed(frame, scene, self.key if self.key and self.key.time == scene.time else None)

    def parse_recorded(self, frames: Iterable[Frame]) -> Iterator[Parsed]:
        """Each waits for the next key frame, and is labelled from both sides."""
        waiting: list[_Waiting] = []
        for frame in frames:
            time = float(frame.time)
            motion = self._motion(frame.image)
            is_full = len(waiting) >= min(
                _MAX_WAITING_FRAMES, _MAX_WAITING_PIXELS // frame.image[..., 0].size
            )
            if motion and not is_full and not self._needs_network(time, motion, _KEY_SECONDS_LOOKING_AHEAD):
                waiting.append(_Waiting(frame, motion))
                self._time = time
            else:
                yield from self._up_to_key(waiting, frame, motion)
                waiting = []
        if waiting:
            yield from self._up_to_key(waiting[:-1], *waiting[-1])

    def continue_from(self, key: KeyFrame) -> None:
        self.key = key
        self._meter = MotionMeter(key.grey)
        self._time = key.time

    def _at_once(self, image: np.ndarray, time: float) -> Scene:
        if not self._time < time < math.inf:
            raise WildsegError(f"a frame's time must be finite, and later than the last one's, not {time}")
        motion = self._motion(image)
        if self.key and motion and not self._needs_network(time, motion, _KEY_SECONDS):
            scene = carried(self.key, motion, self.framer.options.ignore)
            self._time = time
        else:
            scene = self._new_key(image, time, motion).scene()
        return self._shown(scene, image, time)

    def _up_to_key(self, waiting: list[_Waiting], last: Frame, motion: Motion | None) -> Iterator[Parsed]:
        start = self.key
        end = self._new_key(last.image, float(last.time), motion)
        if start and waiting:
            scenes = self._between(start, waiting, end, motion)
            for (frame, _), scene in zip(waiting, scenes, strict=True):
                yield Parsed(frame, self._shown(scene, frame.image, float(frame.time)), None)
        yield Parsed(last, self._shown(end.scene(), last.image, end.time), end)

    def _between(
        self, start: KeyFrame, waiting: list[_Waiting], end: KeyFrame, at_end: Motion | None
    ) -> Iterator[Scene]:
        ignore = self.framer.options.ignore
        if at_end is None or at_end.is_cut:
            return (carried(start, motion, ignore) for _, motion in waiting)
        interval = Interval(start, end, ignore)
        from_end = backwards([*(motion for _, motion in waiting), at_end])
        return (
            interval.scene_at(float(frame.time), motion, back)
            for (frame, motion), back in zip(waiting, from_end, strict=True)
        )

    def _motion(self, image: np.ndarray) -> Motion | None:
        if self.key and self._meter and self.key.ids.shape == image.shape[:2]:
            return self._meter.advance(small_grey(image))
        return None

    def _needs_network(self, time: float, motion: Motion, longest_gap: float) -> bool:
        assert self.key
        next_time = time + (time - self._time)
        is_due = next_time > self.key.time + longest_gap + 1e-3
        return self._every_frame or is_due or motion.is_cut or motion.unexplained > _KEY_UNEXPLAINED

    def _new_key(self, image: np.ndarray, time: float, motion: Motion | None) -> KeyFrame:
        key = self.framer.after(self.key, image, motion.grey if motion else small_grey(image), time, motion)
        self.continue_from(key)
        return key

    def _shown(self, scene: Scene, image: np.ndarray, time: float) -> Scene:
        return replace(scene, image=image, time=time, classes=self.framer.classes).filter(
            where=self._selection
        )
