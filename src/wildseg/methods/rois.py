"""Void proposals, from both sources: sampled proposals that lie on void, and boxes of void regions."""

from dataclasses import dataclass, fields
from enum import IntEnum

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_iou

_FOREGROUND_IOU = 0.5
_FOREGROUND_SHARE = 0.25
NO_CLASS = -1


class Role(IntEnum):
    FOREGROUND = 0
    BACKGROUND = 1
    VOID = 2  # sampled as background, but mostly on void
    COMPONENT = 3  # the box of a void region
    EXEMPLAR = 4  # matches an exemplar of a discovered class: trains the class head only
    PROBE = 5  # only its feature is wanted


@dataclass
class Rois:
    """The boxes that the per-box heads train on."""

    boxes_xyxy: Tensor  # (R, 4)
    roles: Tensor  # (R,)
    class_indices: Tensor  # (R,), NO_CLASS unless it matches a known object or an exemplar
    objects: Tensor  # (R,), which of its image's objects it matches, where it does
    proposal_scores: Tensor  # (R,)

    @classmethod
    def of(cls, boxes_xyxy: Tensor, role: Role, class_indices: Tensor | None = None) -> Rois:
        zeros = boxes_xyxy.new_zeros(len(boxes_xyxy), dtype=torch.long)
        classes = zeros + NO_CLASS if class_indices is None else class_indices
        return cls(boxes_xyxy, zeros + role, classes, zeros, zeros.float())

    @classmethod
    def cat(cls, parts: list[Rois]) -> Rois:
        return cls(*(torch.cat([getattr(part, column.name) for part in parts]) for column in fields(cls)))

    def have(self, *roles: Role) -> Tensor:
        return torch.isin(self.roles, self.roles.new_tensor(roles))


class VoidMap:
    """Where an image is void: `void` is (h, w) bool, one cell for each `stride` pixels."""

    def __init__(self, void: Tensor, stride: int, share: float = 0.5) -> None:
        self.void = void
        self.stride = stride
        self.share = share
        self._sums = functional.pad(
            void.cumsum(1, dtype=torch.int32).cumsum(0, dtype=torch.int32), (1, 0, 1, 0)
        )

    def covers(self, boxes_xyxy: Tensor) -> Tensor:
        """(N,) bool: more than `share` of each box. Any part of one outside the image is not void."""
        height, width = self.void.shape
        cells = (boxes_xyxy / self.stride).nan_to_num().round().long()
        areas = (cells[:, 2:] - cells[:, :2]).prod(dim=1)
        left, right = cells[:, 0::2].clamp(0, width).unbind(1)
        top, bottom = cells[:, 1::2].clamp(0, height).unbind(1)
        sums = self._sums
        return (
            sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left] > self.share * areas
        )

    def component_boxes(self, min_side: int) -> Tensor:
        """(Q, 4): one box for each 8-connected region."""
        stats = cv2.connectedComponentsWithStats(self.void.cpu().numpy().view(np.uint8), connectivity=8)[2]
        boxes = torch.from_numpy(stats[1:, :4] * self.stride).float()
        boxes = boxes[boxes[:, 2:].amin(dim=1) >= min_side]
        return torch.cat([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]], dim=1).to(self.void.device)


def sample_rois(proposals_xyxy: Tensor, scores: Tensor, truth: Rois, void: VoidMap, count: int) -> Rois:
    """Draw foreground and background as usual; only then does background on void become void."""
    boxes = torch.cat([proposals_xyxy, truth.boxes_xyxy])
    scores = torch.cat([scores, torch.ones_like(truth.proposal_scores)])
    ious, objects = functional.pad(box_iou(boxes, truth.boxes_xyxy), (0, 1)).max(dim=1)  # allows no truth
    matched, unmatched = draw_balanced(
        ious >= _FOREGROUND_IOU, ious < _FOREGROUND_IOU, count, _FOREGROUND_SHARE
    )
    own = objects[matched]
    foreground = Rois(boxes[matched], truth.roles[own], truth.class_indices[own], own, scores[matched])
    rest = Rois.of(boxes[unmatched], Role.BACKGROUND)
    rest.roles[void.covers(rest.boxes_xyxy)] = Role.VOID
    rest.proposal_scores = scores[unmatched]
    return Rois.cat([foreground, rest])


def draw_balanced(
    positive: Tensor, negative: Tensor, count: int, positive_share: float
) -> tuple[Tensor, Tensor]:
    """Random indices from two bool masks: positives up to their share, then negatives up to `count`."""
    positives = draw(positive, int(count * positive_share))
    return positives, draw(negative, count - len(positives))


def draw(allowed: Tensor, count: int) -> Tensor:
    indices = allowed.nonzero()[:, 0]
    return indices[torch.randperm(len(indices), device=indices.device)[:count]]
