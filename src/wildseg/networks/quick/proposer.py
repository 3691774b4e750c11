"""Anchor-free, class-agnostic proposals: each cell guesses a box and how well it fits an object."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import box_iou, generalized_box_iou_loss

from wildseg.networks.box_coding import cell_centres, centred, cornered
from wildseg.networks.fpn.network import VoidTest
from wildseg.networks.fpn.proposals import ProposalField, ProposalLoss
from wildseg.networks.quick.pyramid import FINE_WIDTH, WIDTH

_STRIDES = (8, 16, 32)
_FIRST_SIDES = (32.0, 96.0, 256.0)  # of the boxes that an untrained head gives
_CELLS_PER_OBJECT = 7


class Proposer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.heads = nn.ModuleList(_head(width) for width in (FINE_WIDTH, WIDTH, WIDTH))

    def forward(self, levels: tuple[Tensor, ...]) -> ProposalField:
        outputs = [head(level)[0].flatten(1).T for head, level in zip(self.heads, levels, strict=True)]
        centres = [cell_centres(level, stride) for level, stride in zip(levels, _STRIDES, strict=True)]
        points = torch.cat(centres)  # (A, 2), (A, 5)
        raw = torch.cat(outputs).float()
        sides = torch.cat([torch.full_like(c, side) for c, side in zip(centres, _FIRST_SIDES, strict=True)])
        reach = raw[:, 1:].clamp(max=4).exp() * sides[:, :1] / 2  # to the left, top, right and bottom
        boxes = torch.cat([points - reach[:, :2], points + reach[:, 2:]], dim=1)
        return ProposalField(raw[:, 0], boxes, cornered(points, sides), raw[:, 1:], [len(raw)])


def proposer_loss(field: ProposalField, truth_xyxy: Tensor, is_void: VoidTest) -> ProposalLoss:
    """Quality focal loss on the scores and GIoU on the boxes. Negatives on void are left out."""
    cells, objects, ious = _assign(field, truth_xyxy)
    wanted = torch.zeros_like(field.logits).index_put_((cells,), ious)
    counted = ~is_void(field.boxes_xyxy.detach())
    counted[cells] = True
    errors = functional.binary_cross_entropy_with_logits(field.logits, wanted, reduction="none")
    score = (errors * (field.logits.sigmoid() - wanted).square() * counted).sum()
    box = generalized_box_iou_loss(field.boxes_xyxy[cells], truth_xyxy[objects], reduction="sum")
    return ProposalLoss(2 * score, 2 * box, score.new_tensor(len(cells) + _CELLS_PER_OBJECT))


@torch.no_grad()
def _assign(field: ProposalField, truth_xyxy: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each object takes the cells near its centre whose guesses fit it best: cells, objects, IoUs."""
    if not len(truth_xyxy):
        none = truth_xyxy.new_zeros(0)
        return none.long(), none.long(), none
    ious = box_iou(truth_xyxy, field.boxes_xyxy)  # (G, A)
    centres, sides = centred(truth_xyxy)
    points = centred(field.anchors_xyxy)[0]
    spreads = sides.clamp(min=12)
    across, down = ((points[:, axis] - centres[:, axis, None]) / spreads[:, axis, None] for axis in (0, 1))
    fitness = (ious + 1e-3) * (1 - 2 * (across.square() + down.square())).clamp(min=0)
    best = fitness.topk(min(_CELLS_PER_OBJECT, fitness.shape[1]), dim=1)
    claims = torch.zeros_like(fitness).scatter_(1, best.indices, best.values)
    cells = best.indices[best.values > 0].unique()
    objects = claims[:, cells].argmax(dim=0)
    return cells, objects, ious[objects, cells]


def _head(width: int) -> nn.Sequential:
    output = nn.Conv2d(width, 5, 1)
    nn.init.normal_(output.weight, std=0.01)
    output.bias = nn.Parameter(torch.tensor([-4.0, 0, 0, 0, 0]))
    return nn.Sequential(nn.GroupNorm(8, width), nn.ReLU(), nn.Conv2d(width, width, 1), nn.ReLU(), output)
