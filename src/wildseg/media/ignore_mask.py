"""The part of a picture that is never labelled, such as the vehicle's own body."""

import functools
import hashlib

import cv2
import numpy as np

from wildseg.media.images import ImageSource, as_mask
from wildseg.support.errors import WildsegError

_ASPECT_TOLERANCE = 0.02


class IgnoreMisfit(WildsegError):
    """The fault of one picture or video: others may still fit."""


class IgnoreMask:
    def __init__(self, source: ImageSource) -> None:
        self._mask = as_mask(source)
        self.fitted = functools.lru_cache(2)(self._fitted)  # a large picture needs two sizes
        if self._mask.all():
            raise WildsegError("the ignore mask hides everything; make it black where the picture counts")

    def check(self, size_hw: tuple[int, ...], picture: object = None) -> None:
        height, width = size_hw
        own_height, own_width = self._mask.shape
        if abs(width * own_height / (height * own_width) - 1) > _ASPECT_TOLERANCE:
            raise IgnoreMisfit(
                f"{f'{picture}: ' if picture else ''}the ignore mask is {own_width}x{own_height}, "
                f"which has other proportions than a picture of {width}x{height}"
            )

    def _fitted(self, size_hw: tuple[int, ...]) -> np.ndarray:
        """(H, W) bool."""
        self.check(size_hw)
        return cv2.resize(self._mask.view(np.uint8), size_hw[::-1], interpolation=cv2.INTER_NEAREST_EXACT) > 0

    def __repr__(self) -> str:
        """Stable, because it is part of a job's fingerprint."""
        return f"IgnoreMask({self._mask.shape}, {hashlib.sha256(self._mask.tobytes()).hexdigest()})"
