"""One timed picture of a video."""

from fractions import Fraction
from typing import NamedTuple

import numpy as np

DEFAULT_FPS = 15


class Frame(NamedTuple):
    number: int  # from 0
    name: str  # the stem of its output files
    file_name: str
    time: Fraction  # seconds from the start of the clip
    duration: Fraction
    image: np.ndarray  # (H, W, 3) uint8 RGB, upright

    @classmethod
    def numbered(cls, number: int, time: Fraction, duration: Fraction, image: np.ndarray) -> Frame:
        """For a frame with no file of its own."""
        return cls(number, f"{number:08d}", f"{number:08d}.jpg", time, duration, image)
