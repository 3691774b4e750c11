"""The part of a picture that is never labelled, such as the vehicle's own body."""

import hashlib

import cv2
import numpy as np

from wildseg.errors import WildsegError
from wildseg.media.images import ImageSource, read_image

_ASPECT_TOLERANCE = 0.02


class IgnoreMask:
    """From a bool array, or an image that is white (or 1) where pixels are to be left out, and else black."""

    def __init__(self, source: ImageSource) -> None:
        if isinstance(source, np.ndarray) and source.dtype == bool:
            source = source.astype(np.uint8)
        levels = read_image(source).max(axis=2)
        self._mask = self._fitted = levels > levels.max() // 2
        if self._mask.all():
            raise WildsegError("the ignore mask hides everything; make it black where the picture counts")

    def fitted(self, size_hw: tuple[int, ...]) -> np.ndarray:
        """(H, W) bool."""
        if self._fitted.shape != size_hw:
            (height, width), (own_height, own_width) = size_hw, self._mask.shape
            if abs(width * own_height / (height * own_width) - 1) > _ASPECT_TOLERANCE:
                raise WildsegError(
                    f"the ignore mask is {own_width}x{own_height}, "
                    f"which has other proportions than a picture of {width}x{height}"
                )
            pixels = self._mask.view(np.uint8)
            self._fitted = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_NEAREST_EXACT) > 0
        return self._fitted

    def __repr__(self) -> str:
        """Stable, because it is part of a job's fingerprint."""
        return f"IgnoreMask({self._mask.shape}, {hashlib.sha256(self._mask.tobytes()).hexdigest()})"
