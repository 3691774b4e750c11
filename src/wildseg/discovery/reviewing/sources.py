"""The photos and frames that were segmented, read as quickly as a page needs them."""

import threading
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from wildseg.discovery.catalogue import Picture
from wildseg.media.images import open_image, read_image
from wildseg.results.origins import Origins

_READ_ON_SECONDS = 1.5  # over a shorter way than this, decoding on beats seeking
_SAME_TIME = 1e-4


class Sources:
    def __init__(self, origins: Origins) -> None:
        self._origins = origins
        self._lock = threading.Lock()
        self._video: Path | None = None  # the one that is open, with the time that it has reached
        self._time = 0.0
        self._frames: Iterator[tuple[float, np.ndarray]] = iter(())

    def image(self, picture: Picture, side: int) -> np.ndarray | None:
        """At most `side` pixels long. None if the source has moved or changed."""
        if path := self._origins.unchanged_file(picture.name):
            with open_image(path) as opened:
                opened.draft(None, (side, side))  # a JPEG is then decoded at a fraction of its size
                return shrunk(read_image(opened), side)
        if picture.video and (path := self._origins.unchanged_file(f"{picture.video}/")):
            with self._lock:
                frame = self._frame(path, picture.entry["image"]["time"])
            return None if frame is None else shrunk(frame, side)
        return None

    def _frame(self, path: Path, time: float) -> np.ndarray | None:
        from wildseg.media.video_reader import VideoFile  # photos need no PyAV

        is_just_ahead = path == self._video and 0 < time - self._time < _READ_ON_SECONDS
        if is_just_ahead and (frame := self._read_on_to(time)) is not None:
            return frame
        self._video = path
        self._frames = VideoFile(path).images_from(time)
        return self._read_on_to(time)

    def _read_on_to(self, time: float) -> np.ndarray | None:
        self._time = time
        later = ((at, frame) for at, frame in self._frames if at > time - _SAME_TIME)
        at, frame = next(later, (time, None))
        return frame if at < time + _SAME_TIME else None


def fitted_wh(size_hw: tuple[int, ...], side: int) -> tuple[int, int]:
    height, width = size_hw[:2]
    scale = min(side / max(height, width), 1)
    return max(round(width * scale), 1), max(round(height * scale), 1)


def shrunk(image: np.ndarray, side: int) -> np.ndarray:
    return cv2.resize(image, fitted_wh(image.shape, side), interpolation=cv2.INTER_AREA)
