"""Objects cut out of their images."""

import math

import cv2
import numpy as np

CROP_SIDE = 168  # for the describer
CLASSIFIER_SIDE = 224  # and for SigLIP
_MARGIN = 0.05
_GREY = 128
_LONGEST = 2048


def crop(image: np.ndarray, box_xyxy: np.ndarray | tuple[float, ...]) -> np.ndarray:
    """The box, in pixels, with a small margin. It is never empty."""
    left, top, right, bottom = box_xyxy
    height, width = image.shape[:2]
    across, down = _MARGIN * (right - left), _MARGIN * (bottom - top)
    x, y = min(max(int(left - across), 0), width - 1), min(max(int(top - down), 0), height - 1)
    return image[y : max(math.ceil(bottom + down), y + 1), x : max(math.ceil(right + across), x + 1)]


def squared(crops: list[np.ndarray], side: int = CROP_SIDE) -> np.ndarray:
    """(N, side, side, 3) uint8."""
    resized = [cv2.resize(each, (side, side), interpolation=cv2.INTER_AREA) for each in crops]
    return np.array(resized, np.uint8).reshape(-1, side, side, 3)


def letterboxed(crops: list[np.ndarray], side: int = CLASSIFIER_SIDE) -> np.ndarray:
    """(N, side, side, 3) uint8, padded with grey: a pole that is stretched to a square is no pole."""
    return np.stack([_letterboxed(each, side) for each in crops])


def _letterboxed(image: np.ndarray, side: int) -> np.ndarray:
    step = max(image.shape) // _LONGEST + 1  # a panorama must not take the square of its length
    image = image[::step, ::step]
    height, width = image.shape[:2]
    length = max(height, width)
    top, left = (length - height) // 2, (length - width) // 2
    square = np.full((length, length, 3), _GREY, np.uint8)
    square[top : top + height, left : left + width] = image
    interpolation = cv2.INTER_AREA if length > side else cv2.INTER_CUBIC
    return cv2.resize(square, (side, side), interpolation=interpolation)
