"""What every proposal head returns, and the choice of the best proposals."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torchvision.ops import batched_nms

from wildseg.networks.fpn.reading import best_proposals


@dataclass
class ProposalField:
    """One guess for each of the A anchors, level after level."""

    logits: Tensor  # (A,)
    boxes_xyxy: Tensor  # (A, 4)
    anchors_xyxy: Tensor  # (A, 4)
    deltas: Tensor  # (A, 4), the head's raw output
    group_sizes: list[int]  # runs of anchors that compete with each other

    def groups(self) -> Tensor:
        """(A,): the number of each anchor's group."""
        parts = self.logits.split(self.group_sizes) if len(self.group_sizes) > 1 else [self.logits]
        return torch.cat([torch.full_like(part, number) for number, part in enumerate(parts)])

    @torch.no_grad()
    def best(self, size_hw: tuple[int, int], count: int, pool_size: int) -> tuple[Tensor, Tensor]:
        """Up to `count` boxes and their scores, as `best_proposals` chooses them."""

        def suppress(boxes: np.ndarray, scores: np.ndarray, groups: np.ndarray, max_iou: float) -> np.ndarray:
            """On the device: the paper's recipe has ten thousand boxes an image."""
            tensors = (torch.as_tensor(each, device=self.logits.device) for each in (boxes, scores, groups))
            return batched_nms(*tensors, max_iou).cpu().numpy()

        field = (each.cpu().numpy() for each in (self.boxes_xyxy, self.logits.sigmoid(), self.groups()))
        boxes, scores = best_proposals(
            *field, size_hw=size_hw, count=count, pool_size=pool_size, suppress=suppress
        )
        return self.logits.new_tensor(boxes), self.logits.new_tensor(scores)


class ProposalLoss(NamedTuple):
    """One image's sums, and its share of the batch's divisor."""

    score: Tensor
    box: Tensor
    divisor: Tensor
