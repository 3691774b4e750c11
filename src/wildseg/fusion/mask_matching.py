"""Find the same object in two sets of objects, by the overlap of their masks."""

import numpy as np

from wildseg.core.boxes import box_iou
from wildseg.core.evidence import Objects
from wildseg.core.grids import stretch_mask

_MIN_IOU = 0.5
_MIN_WINDOW_IOU = 0.1  # below this, the masks are not worth comparing
_COMPARED_SIZE = 48


def match_masks(first: Objects, second: Objects, *, unknowns_apart: bool = False) -> dict[int, int]:
    """Index in `first` -> index in `second`. Classes play no part, unless `unknowns_apart`."""
    ious = mask_ious(first, second)
    if unknowns_apart:
        ious[first.is_unknown[:, None] != second.is_unknown] = 0
    return pair_off(np.where(ious > _MIN_IOU, ious, 0))


def mask_ious(first: Objects, second: Objects) -> np.ndarray:
    """(N, M)."""
    ious = np.zeros((len(first), len(second)))
    for row, column in np.argwhere(box_iou(first.windows_xyxy, second.windows_xyxy) > _MIN_WINDOW_IOU):
        ious[row, column] = _mask_iou(first, row, second, column)
    return ious


def pair_off(affinities: np.ndarray) -> dict[int, int]:
    """Row -> column, one to one, the greatest affinities first. A pair needs one above 0."""
    partners: dict[int, int] = {}
    for row, column in sorted(np.argwhere(affinities > 0).tolist(), key=lambda pair: -affinities[*pair]):
        if row not in partners and column not in partners.values():
            partners[row] = column
    return partners


def _mask_iou(first: Objects, row: int, second: Objects, column: int) -> float:
    windows = np.stack([first.windows_xyxy[row], second.windows_xyxy[column]])
    both = np.concatenate([windows[:, :2].min(axis=0), windows[:, 2:].max(axis=0)])
    one, other = (
        stretch_mask(mask, window, both, _COMPARED_SIZE) >= 0.5
        for mask, window in zip((first.mask_probs[row], second.mask_probs[column]), windows, strict=True)
    )
    return int((one & other).sum()) / max(int((one | other).sum()), 1)
