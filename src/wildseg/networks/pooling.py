"""RoI pooling as matrix products: on a CPU, far faster than `roi_align`, above all backwards."""

import torch
from torch import Tensor

from wildseg.networks.box_coding import scaled


def pool(maps: Tensor, boxes_xyxy: Tensor, stride: int, bins: int) -> Tensor:
    """Average the bilinear surface of `maps` over each bin: (C, h, w) -> (R, C, bins, bins).

    This is aligned RoIAlign with infinitely many samples. The maps fade to zero outside.
    """
    channels, height, width = maps.shape
    across, down = (weights.to(maps.dtype) for weights in _weights(boxes_xyxy / stride, bins, height, width))
    columns = across.flatten(0, 1) @ maps.reshape(channels * height, width).T  # (R * bins, C * h)
    count = boxes_xyxy.shape[0]  # `len` would be traced as a constant
    pooled = columns.view(count, bins * channels, height) @ down.transpose(1, 2)
    return pooled.view(count, bins, channels, bins).permute(0, 2, 3, 1)


def pool_mean(maps: Tensor, boxes_xyxy: Tensor, stride: int) -> Tensor:
    """One bin a box, for channels-last maps: (h, w, C) -> (R, C)."""
    across, down = _weights(boxes_xyxy / stride, 1, *maps.shape[:2])
    weights = (down.transpose(1, 2) * across).flatten(1)  # (R, h * w)
    return (weights / weights.sum(1, keepdim=True).clamp(min=1e-6)).to(maps.dtype) @ maps.flatten(0, 1)


def middle_mean(grid: Tensor, boxes_xyxy: Tensor, stride: int) -> Tensor:
    """Over the middle of each box, the part likeliest to lie on its object: (h, w) -> (R,)."""
    return pool_mean(grid[..., None], scaled(boxes_xyxy, 0.5), stride)[:, 0]


def mean_under(masks: Tensor, maps: Tensor) -> Tensor:
    """Soft (R, h, w) masks and (C, h, w) maps -> (R, C)."""
    weights = masks.flatten(1)
    return (weights / (weights.sum(dim=1, keepdim=True) + 1e-3)) @ maps.flatten(1).T


def pool_each(masks: Tensor, boxes_xyxy: Tensor, stride: int, bins: int) -> Tensor:
    """Each box from its own mask: (R, h, w) -> (R, bins, bins)."""
    across, down = _weights(boxes_xyxy / stride, bins, *masks.shape[1:])
    return down @ masks.float() @ across.transpose(1, 2)


def _weights(boxes_xyxy: Tensor, bins: int, height: int, width: int) -> tuple[Tensor, Tensor]:
    left, top, right, bottom = boxes_xyxy.unbind(1)
    return _axis_weights(left, right, bins, width), _axis_weights(top, bottom, bins, height)


def _axis_weights(starts: Tensor, ends: Tensor, bins: int, cells: int) -> Tensor:
    """(R, bins, cells): the mean of each cell's interpolation tent over each bin."""
    bin_sizes = ((ends - starts).clamp(min=1e-2) / bins)[:, None, None]
    edges = starts[:, None, None] + bin_sizes * torch.arange(bins + 1, device=starts.device)[:, None]
    offsets = (edges - 0.5 - torch.arange(cells, device=starts.device)).clamp(-1, 1)
    integrals = offsets - offsets * offsets.abs() / 2
    return (integrals[:, 1:] - integrals[:, :-1]) / bin_sizes
