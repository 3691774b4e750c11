"""The part of a picture that is never labelled, such as the vehicle's own body."""

import hashlib

import cv2
import numpy as np

from wildseg.errors import WildsegError
from wildseg.media.images import ImageSource, as_mask

_ASPECT_TOLERANCE = 0.02


class IgnoreMask:
    def __init__(self, source: ImageSource) -> None:
        self._mask = self._fitted = as_mask(source)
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
