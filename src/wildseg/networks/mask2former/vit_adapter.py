"""ViT-Adapter: a convolutional spatial prior that trades features with a plain BEiT, four times."""

from typing import Any

import torch
from timm.layers import DropPath
from torch import Tensor, nn
from torch.nn import functional

from wildseg.networks.mask2former.backbones import GROUPS, BeitTrunk, as_grid
from wildseg.networks.mask2former.deformable import DeformableAttention, GridShapes

_PRIOR_WIDTHS = (64, 128, 256, 256)
_TRUNK_SCALES = (4, 2, 1, 0.5)
_LAST_EXTRACTORS = 3


class SpatialPrior(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        stem = nn.Sequential(_conv(3, 64, 2), _conv(64, 64, 1), _conv(64, 64, 1), nn.MaxPool2d(3, 2, 1))
        self.stages = nn.ModuleList(
            [stem, *map(_conv, _PRIOR_WIDTHS[:-1], _PRIOR_WIDTHS[1:], (2, 2, 2), strict=True)]
        )
        self.projections = nn.ModuleList(nn.Conv2d(narrow, width, 1) for narrow in _PRIOR_WIDTHS)

    def forward(self, maps: Tensor) -> list[Tensor]:
        """(B, 3, H, W) -> (B, D, h, w) at strides 4, 8, 16 and 32."""
        levels = []
        for stage, projection in zip(self.stages, self.projections, strict=True):
            maps = stage(maps)
            levels.append(projection(maps))
        return levels


class Injector(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.attention = DeformableAttention(width, heads, levels=3)
        self.gamma = nn.Parameter(torch.full((width,), 1e-6))

    def forward(self, tokens: Tensor, prior: Tensor, grids: GridShapes) -> Tensor:
        return tokens + self.gamma * self.attention(tokens, grids[1:2], prior, grids)


class Extractor(nn.Module):
    def __init__(self, width: int, heads: int, drop_path: float) -> None:
        super().__init__()
        narrow = width // 4
        self.attention = DeformableAttention(width, heads, levels=1)
        self.shrink = nn.Sequential(nn.LayerNorm(width, eps=1e-6), nn.Linear(width, narrow))
        self.mix = nn.Conv2d(narrow, narrow, 3, padding=1, groups=narrow)
        self.grow = nn.Sequential(nn.GELU(), nn.Linear(narrow, width), DropPath(drop_path))

    def forward(self, prior: Tensor, tokens: Tensor, grids: GridShapes) -> Tensor:
        prior = prior + self.attention(prior, grids, tokens, grids[1:2])
        return prior + self.grow(
            _as_sequence([self.mix(maps) for maps in _as_levels(self.shrink(prior), grids)])
        )


class VitAdapter(BeitTrunk):
    def __init__(self, vit: Any, heads: int, drop_path: float) -> None:
        super().__init__(vit)
        width = vit.embed_dim
        self.prior = SpatialPrior(width)
        self.level_vectors = nn.Parameter(torch.randn(3, width, 1, 1))
        self.injectors = nn.ModuleList(Injector(width, heads) for _ in range(GROUPS))
        count = GROUPS - 1 + _LAST_EXTRACTORS
        self.extractors = nn.ModuleList(Extractor(width, heads, drop_path) for _ in range(count))
        self.up = nn.ConvTranspose2d(width, width, 2, stride=2)
        self.norms = nn.ModuleList(nn.BatchNorm2d(width) for _ in range(GROUPS))

    def forward(self, pixels: Tensor) -> list[Tensor]:
        priors, trunk_maps = self.interact(pixels)
        priors[0] = priors[0] + self.up(priors[1])
        return [
            norm(prior + _scaled(maps, scale))
            for norm, prior, maps, scale in zip(self.norms, priors, trunk_maps, _TRUNK_SCALES, strict=True)
        ]

    def interact(self, pixels: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """The prior's four levels, and the trunk's patch tokens after each group of blocks, as maps."""
        finest, *levels = self.prior(pixels)
        grids = [(int(maps.shape[2]), int(maps.shape[3])) for maps in levels]  # constants, also when traced
        prior = _as_sequence([maps + vector for maps, vector in zip(levels, self.level_vectors, strict=True)])
        tokens = self.embed(pixels)
        trunk_maps = []
        for group, injector in enumerate(self.injectors):
            tokens = self.run_group(
                group, torch.cat([tokens[:, :1], injector(tokens[:, 1:], prior, grids)], 1)
            )
            for extractor in self.extractors[group : group + 1 if group < GROUPS - 1 else None]:
                prior = extractor(prior, tokens[:, 1:], grids)
            trunk_maps.append(as_grid(tokens[:, 1:], grids[1]))
        return [finest, *_as_levels(prior, grids)], trunk_maps


def _scaled(maps: Tensor, scale: float) -> Tensor:
    """Bilinear. Pooling gives the same at 1 and 0.5, where OpenVINO's resizing of these maps goes wrong."""
    if scale <= 1:
        return functional.avg_pool2d(maps, round(1 / scale))
    return functional.interpolate(maps, scale_factor=scale, mode="bilinear")


def _conv(inputs: int, outputs: int, stride: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()
    )


def _as_sequence(levels: list[Tensor]) -> Tensor:
    return torch.cat([maps.flatten(2).transpose(1, 2) for maps in levels], dim=1)


def _as_levels(sequence: Tensor, grids: GridShapes) -> list[Tensor]:
    return list(
        map(as_grid, sequence.split([height * width for height, width in grids], dim=1), grids, strict=True)
    )
