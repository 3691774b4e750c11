"""Tell a picture that shows nothing: a covered lens, a fade to black, an empty page."""

import cv2
import numpy as np

_SIDE = 64  # at this size, a sensor's noise has averaged out
_MOST_SPREAD = 2  # of 255


def is_blank(photo: np.ndarray) -> bool:
    """`photo` is (H, W, 3) uint8."""
    step = max(min(photo.shape[:2]) // (8 * _SIDE), 1)
    small = cv2.resize(photo[::step, ::step], (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    return bool(np.ptp(small, axis=(0, 1)).max() <= _MOST_SPREAD)
