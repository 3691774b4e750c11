"""Box arithmetic without torch. Boxes are (N, 4) corners."""

from typing import TYPE_CHECKING

import cv2
import numpy as np

if TYPE_CHECKING:
    from torch import Tensor


def box_iou(first_xyxy: np.ndarray, second_xyxy: np.ndarray) -> np.ndarray:
    """(N, M)."""
    first = first_xyxy[:, None]
    second = second_xyxy[None]
    sides = np.minimum(first[..., 2:], second[..., 2:]) - np.maximum(first[..., :2], second[..., :2])
    shared = sides.clip(min=0).prod(axis=-1)
    return shared / (box_area(first) + box_area(second) - shared).clip(min=1e-9)


def box_area(boxes_xyxy: np.ndarray) -> np.ndarray:
    return (boxes_xyxy[..., 2:] - boxes_xyxy[..., :2]).prod(axis=-1)


def suppress(boxes_xyxy: np.ndarray, scores: np.ndarray, groups: np.ndarray, max_iou: float) -> np.ndarray:
    """Non-maximum suppression within each group: the kept indices, best first. Scores are positive."""
    boxes_xywh = np.concatenate([boxes_xyxy[:, :2], boxes_xyxy[:, 2:] - boxes_xyxy[:, :2]], axis=1)
    kept = cv2.dnn.NMSBoxesBatched(boxes_xywh.tolist(), scores.tolist(), groups.tolist(), 0.0, max_iou)
    return np.asarray(kept, np.int64)


def mirrored_boxes[Boxes: (np.ndarray, Tensor)](boxes_xyxy: Boxes, width: float) -> Boxes:
    flipped = boxes_xyxy[:, [2, 1, 0, 3]]
    flipped[:, ::2] = width - flipped[:, ::2]
    return flipped
