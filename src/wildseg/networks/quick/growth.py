"""One round in the growth of the finder's seeds: move the box, draw the mask, and look at what was drawn."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from wildseg.networks.box_coding import cornered
from wildseg.networks.pooling import mean_under
from wildseg.networks.quick.trunk import TOKEN_STRIDE

_FIRST_LOG_SIDE = 4.0  # 55 pixels
_LOG_SIDES = (1.0, 7.0)
_FREE_REACH = 0.7  # from a box's middle to its edge, the share in which a mask costs nothing
_SHAPE_CUES = 10


class Maps(NamedTuple):
    """Each is (C, h, w)."""

    tokens: Tensor  # stride 16, frozen
    coarse: Tensor  # stride 16
    fine: Tensor  # stride 8
    sharp: Tensor  # stride 4
    heat: Tensor  # (h, w) logits at stride 8: the middle of an object


class Growth(NamedTuple):
    """The state of S seeds."""

    queries: Tensor  # (S, C)
    centres: Tensor  # (S, 2), in pixels, x then y
    log_sides: Tensor  # (S, 2)
    mask_logits: Tensor  # (S, h, w)
    cover: Tensor  # (S, h', w'): how much of each token the mask covers

    @classmethod
    def sown(cls, queries: Tensor, centres: Tensor) -> Growth:
        undrawn = queries[:, :0, None]
        return cls(queries, centres, torch.full_like(centres, _FIRST_LOG_SIDE), undrawn, undrawn)

    @property
    def boxes_xyxy(self) -> Tensor:
        return cornered(self.centres, self.log_sides.exp())


class Round(nn.Module):
    def __init__(self, width: int, coarse_width: int, fine_width: int, canvas_width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.move = nn.Linear(width, 4)
        nn.init.normal_(self.move.weight, std=0.001)
        nn.init.zeros_(self.move.bias)
        self.brush = nn.Linear(width, canvas_width + 2)  # a kernel, its bias, and how firmly the box holds
        self.looks = nn.Linear(2 * coarse_width + fine_width, width)
        self.shape = nn.Linear(_SHAPE_CUES, width)
        self.think = perceptron(width, 2 * width, width)

    def forward(self, before: Growth, maps: Maps, canvas: Tensor, stride: int) -> Growth:
        """The mask is drawn on the (C, h, w) `canvas`, which has this `stride`."""
        normed = self.norm(before.queries)
        move = self.move(normed).float()
        centres = before.centres.detach() + move[:, :2] * before.log_sides.detach().exp() / 2
        log_sides = (before.log_sides.detach() + move[:, 2:]).clamp(*_LOG_SIDES)
        box = centres.detach(), log_sides.detach()

        across, down = _offsets(*box, canvas, stride)
        logits = _drawn(self.brush(normed), canvas, across, down)
        probs = logits.detach().sigmoid()
        mask = probs * (logits > -1)  # or the faint rest of the image would outweigh a small object
        cover = functional.avg_pool2d(mask, TOKEN_STRIDE // stride)
        near_across, near_down = (
            (2 - each.abs()).clamp(0, 1) for each in _offsets(*box, cover, TOKEN_STRIDE)
        )
        surroundings = near_across[:, None] * near_down[..., None] * (1 - cover)
        looks = [
            mean_under(cover, maps.coarse),
            mean_under(surroundings, maps.coarse),
            mean_under(functional.avg_pool2d(mask, TOKEN_STRIDE // 2 // stride), maps.fine),
        ]
        shape = _shape_cues(mask, across, down, box[1], stride)
        queries = before.queries + self.looks(torch.cat(looks, dim=1)) + self.shape(shape)
        return Growth(queries + self.think(queries), centres, log_sides, logits, cover)


def perceptron(width: int, hidden_width: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.LayerNorm(width), nn.Linear(width, hidden_width), nn.GELU(), nn.Linear(hidden_width, outputs)
    )


def _offsets(centres: Tensor, log_sides: Tensor, grid: Tensor, stride: int) -> tuple[Tensor, Tensor]:
    """(S, w) and (S, h): of the grid's columns and rows from the middle of each box, whose edges are at 1."""
    reach = (log_sides.exp() + stride) / 2
    rows, columns = ((torch.arange(side, device=grid.device) + 0.5) * stride for side in grid.shape[1:])
    return (columns - centres[:, :1]) / reach[:, :1], (rows - centres[:, 1:]) / reach[:, 1:]


def _drawn(brush: Tensor, canvas: Tensor, across: Tensor, down: Tensor) -> Tensor:
    """(S, h, w) logits: the likeness of each cell to the kernel, less its distance from the box."""
    channels, height, width = canvas.shape
    likeness = (brush[:, :-2] @ canvas.flatten(1)).view(-1, height, width).float() / channels**0.5
    bias, hold = brush[:, -2:-1].float(), 2 * functional.softplus(brush[:, -1:].float() + 2)
    cost_across, cost_down = (hold * (each.abs() - _FREE_REACH).clamp(0, 4) for each in (across, down))
    return likeness + (bias - cost_across)[:, None] - cost_down[..., None]


def _shape_cues(mask: Tensor, across: Tensor, down: Tensor, log_sides: Tensor, stride: int) -> Tensor:
    """(S, _SHAPE_CUES), each of about unit size: how the mask lies in its box, how crisp and large it is."""
    area = mask.sum(dim=(1, 2)) + 1e-3
    cues = []
    for profile, offsets in ((mask.sum(dim=1), across), (mask.sum(dim=2), down)):
        offsets = offsets.clamp(-3, 3)
        for moment in (offsets, offsets.abs(), offsets.abs() > 0.9):
            cues.append((profile * moment).sum(dim=1) / area)
    crispness = mask.square().sum(dim=(1, 2)) / area
    cues += [4 * crispness - 3, (area * stride**2 + 1).log() / 4 - 2]
    return torch.cat([torch.stack(cues, dim=1), log_sides - _FIRST_LOG_SIDE], dim=1)
