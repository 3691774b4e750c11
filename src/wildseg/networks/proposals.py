"""What every proposal head returns, and the choice of the best proposals."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torchvision.ops import batched_nms, clip_boxes_to_image

_NMS_IOU = 0.7


@dataclass
class ProposalField:
    """One guess for each of the A anchors, level after level."""

    logits: Tensor  # (A,)
    boxes_xyxy: Tensor  # (A, 4)
    anchors_xyxy: Tensor  # (A, 4)
    deltas: Tensor  # (A, 4), the head's raw output
    group_sizes: list[int]  # runs of anchors that compete with each other

    @torch.no_grad()
    def best(self, size_hw: tuple[int, int], count: int, pool_size: int) -> tuple[Tensor, Tensor]:
        """Up to `count` boxes and their scores, from the `pool_size` best of each group."""
        chosen, groups, start = [], [], 0
        for group, logits in enumerate(self.logits.split(self.group_sizes)):
            chosen.append(logits.topk(min(pool_size, len(logits))).indices + start)
            groups.append(torch.full_like(chosen[-1], group))
            start += len(logits)
        indices = torch.cat(chosen)
        boxes, scores = clip_boxes_to_image(self.boxes_xyxy[indices], size_hw), self.logits[indices].sigmoid()
        usable = (boxes[:, 2:] - boxes[:, :2] >= 1).all(dim=1) & scores.isfinite()
        boxes, scores = boxes[usable], scores[usable]
        kept = batched_nms(boxes, scores, torch.cat(groups)[usable], _NMS_IOU)[:count]
        return boxes[kept], scores[kept]


class ProposalLoss(NamedTuple):
    """One image's sums, and its share of the batch's divisor."""

    score: Tensor
    box: Tensor
    divisor: Tensor


def draw_balanced(
    positive: Tensor, negative: Tensor, count: int, positive_share: float
) -> tuple[Tensor, Tensor]:
    """Random indices from two bool masks: positives up to their share, then negatives up to `count`."""
    positives = draw(positive, int(count * positive_share))
    return positives, draw(negative, count - len(positives))


def draw(allowed: Tensor, count: int) -> Tensor:
    indices = allowed.nonzero()[:, 0]
    return indices[torch.randperm(len(indices), device=indices.device)[:count]]
