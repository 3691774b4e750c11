"""Resampling of small grids that each span a window of the image."""

import cv2
import numpy as np

WHOLE = np.array([0.0, 0, 1, 1])  # the window that is the image itself


def stretch(
    grid: np.ndarray, window_xyxy: np.ndarray, onto_xyxy: np.ndarray, size_hw: tuple[int, int]
) -> np.ndarray:
    """Bilinear values of an (h, w) grid that spans one window, on a new grid that spans another.

    Past its window, the grid keeps the values of its edge.
    """
    cells = grid.shape[::-1] / (window_xyxy[2:] - window_xyxy[:2])  # a unit of length
    pixel = (onto_xyxy[2:] - onto_xyxy[:2]) / size_hw[::-1]
    origin = (onto_xyxy[:2] + pixel / 2 - window_xyxy[:2]) * cells - 0.5
    return cv2.warpAffine(
        grid,
        np.column_stack([np.diag(pixel * cells), origin]).astype(float),
        size_hw[::-1],
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )


def stretch_mask(mask: np.ndarray, window_xyxy: np.ndarray, onto_xyxy: np.ndarray, side: int) -> np.ndarray:
    """As `stretch`, but 0 past the window."""
    steps = (np.arange(side)[:, None] + 0.5) / side
    centres = onto_xyxy[:2] + steps * (onto_xyxy[2:] - onto_xyxy[:2])  # (side, 2)
    across, down = ((centres >= window_xyxy[:2]) & (centres <= window_xyxy[2:])).T
    return stretch(mask, window_xyxy, onto_xyxy, (side, side)) * (down[:, None] & across)
