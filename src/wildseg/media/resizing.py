"""An image at the size that a network takes."""

import cv2
import numpy as np


def resize(image: np.ndarray, size_hw: tuple[int, int]) -> np.ndarray:
    method = cv2.INTER_AREA if size_hw[0] < image.shape[0] else cv2.INTER_LINEAR
    return cv2.resize(image, size_hw[::-1], interpolation=method)
