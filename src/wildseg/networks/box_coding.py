"""Boxes as offsets from other boxes. All box arithmetic is float32: bfloat16 cannot count pixels."""

import math

import torch
from torch import Tensor

HEAD_WEIGHTS = (10.0, 10.0, 5.0, 5.0)
_MAX_LOG_SCALE = math.log(1000 / 16)
_BLUR_PIXELS = 8  # a detector misses the edges of small objects by a greater share


def encode(boxes_xyxy: Tensor, references_xyxy: Tensor, weights: tuple[float, ...] = (1, 1, 1, 1)) -> Tensor:
    centres, sides = centred(boxes_xyxy)
    reference_centres, reference_sides = centred(references_xyxy)
    deltas = torch.cat([(centres - reference_centres) / reference_sides, (sides / reference_sides).log()], 1)
    return deltas * deltas.new_tensor(weights)


def decode(deltas: Tensor, references_xyxy: Tensor, weights: tuple[float, ...] = (1, 1, 1, 1)) -> Tensor:
    deltas = deltas.float() / references_xyxy.new_tensor(weights)
    centres, sides = centred(references_xyxy)
    return cornered(centres + deltas[:, :2] * sides, sides * deltas[:, 2:].clamp(max=_MAX_LOG_SCALE).exp())


def centred(boxes_xyxy: Tensor) -> tuple[Tensor, Tensor]:
    """Centres and sides, each (N, 2) as x then y."""
    return (boxes_xyxy[:, :2] + boxes_xyxy[:, 2:]) / 2, boxes_xyxy[:, 2:] - boxes_xyxy[:, :2]


def cornered(centres: Tensor, sides: Tensor) -> Tensor:
    return torch.cat([centres - sides / 2, centres + sides / 2], dim=-1)


def scaled(boxes_xyxy: Tensor, factor: float) -> Tensor:
    """Grown or shrunk about their centres."""
    centres, sides = centred(boxes_xyxy)
    return cornered(centres, sides * factor)


def jittered(boxes_xyxy: Tensor, most: float) -> Tensor:
    """Each edge moves at random. Each box has a spread of its own, up to `most` of its sides."""
    spreads = most * torch.rand_like(boxes_xyxy[:, :1]) * (centred(boxes_xyxy)[1] + _BLUR_PIXELS)
    moved = boxes_xyxy + spreads.repeat(1, 2) * torch.randn_like(boxes_xyxy)
    centres, sides = centred(moved)
    return cornered(centres, sides.clamp(min=1))


def cell_centres(maps: Tensor, stride: int) -> Tensor:
    """(h * w, 2) pixel positions, x then y, for maps of shape (..., h, w)."""
    rows, columns = (torch.arange(side, device=maps.device) + 0.5 for side in maps.shape[-2:])
    return torch.stack(torch.meshgrid(rows, columns, indexing="ij")[::-1], dim=-1).view(-1, 2) * stride
