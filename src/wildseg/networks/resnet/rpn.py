"""The region proposal network, with anchors on void left out of its loss."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models.detection.rpn import RPNHead
from torchvision.ops import box_iou

from wildseg.methods.rois import draw_balanced
from wildseg.networks.box_coding import cell_centres, cornered, decode, encode
from wildseg.networks.fpn.network import VoidTest
from wildseg.networks.fpn.proposals import ProposalField, ProposalLoss

_STRIDES = (4, 8, 16, 32, 64)  # an anchor's side is 8 strides
_ASPECTS = (0.5, 1.0, 2.0)
_POSITIVE_IOU = 0.7
_NEGATIVE_IOU = 0.3
_SAMPLED_ANCHORS = 256


class RPN(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.head = RPNHead(width, len(_ASPECTS))

    def forward(self, levels: list[Tensor]) -> ProposalField:
        level_logits, level_deltas = self.head(levels)
        logits = torch.cat([maps[0].permute(1, 2, 0).flatten() for maps in level_logits]).float()
        deltas = torch.cat([maps[0].permute(1, 2, 0).reshape(-1, 4) for maps in level_deltas]).float()
        anchors = torch.cat([_anchors(level, stride) for level, stride in zip(levels, _STRIDES, strict=True)])
        sizes = [maps.numel() for maps in level_logits]
        return ProposalField(logits, decode(deltas.detach(), anchors), anchors, deltas, sizes)


def rpn_loss(field: ProposalField, truth_xyxy: Tensor, is_void: VoidTest) -> ProposalLoss:
    ious = box_iou(truth_xyxy, field.anchors_xyxy)  # (G, A)
    best_ious, objects = functional.pad(ious, (0, 0, 0, 1)).max(dim=0)  # the padding allows G = 0
    is_best = ((ious == ious.amax(dim=1, keepdim=True)) & (ious > 0)).any(dim=0)
    positive = (best_ious >= _POSITIVE_IOU) | is_best
    positives, negatives = draw_balanced(
        positive, (best_ious < _NEGATIVE_IOU) & ~positive, _SAMPLED_ANCHORS, 0.5
    )
    # Dropped after sampling, and not replaced.
    sampled = torch.cat([positives, negatives[~is_void(field.anchors_xyxy[negatives])]])
    wanted = positive[sampled].float()
    score = functional.binary_cross_entropy_with_logits(field.logits[sampled], wanted, reduction="sum")
    wanted_deltas = encode(truth_xyxy[objects[positives]], field.anchors_xyxy[positives])
    box = functional.l1_loss(field.deltas[positives], wanted_deltas, reduction="sum")
    return ProposalLoss(score, box, score.new_tensor(len(sampled)))


def _anchors(level: Tensor, stride: int) -> Tensor:
    roots = torch.tensor(_ASPECTS, device=level.device).sqrt()
    sides = 8 * stride * torch.stack([1 / roots, roots], dim=1)  # (3, 2)
    return cornered(cell_centres(level, stride)[:, None] - stride / 2, sides[None]).flatten(0, 1)
