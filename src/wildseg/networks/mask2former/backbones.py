"""Backbones for Mask2Former. Each maps (B, 3, H, W) to four maps at strides 4 to 32, and has `channels`."""

from typing import Any

import torch
from torch import Tensor, nn

GROUPS = 4


class BeitTrunk(nn.Module):
    """timm's BEiT, run a quarter of its blocks at a time. Its position bias fixes the input's size."""

    def __init__(self, vit: Any) -> None:
        super().__init__()
        vit.norm = vit.fc_norm = nn.Identity()  # only its classifier used them
        self.vit = vit
        self.channels = [vit.embed_dim] * GROUPS

    def embed(self, pixels: Tensor) -> Tensor:
        """(B, 1 + patches, D), with the class token first."""
        patches = self.vit.patch_embed(pixels)
        return torch.cat([self.vit.cls_token.expand(len(patches), -1, -1), patches], dim=1)

    def run_group(self, group: int, tokens: Tensor) -> Tensor:
        depth = len(self.vit.blocks)
        shared_bias = self.vit.rel_pos_bias() if self.vit.rel_pos_bias else None
        for block in self.vit.blocks[group * depth // GROUPS : (group + 1) * depth // GROUPS]:
            tokens = block(tokens, shared_rel_pos_bias=shared_bias)
        return tokens

    def layers_below_top(self, name: str) -> int:
        """For layer-wise decay of the learning rate: 0 for a weight outside the ViT."""
        parts = name.split(".")
        depth = len(self.vit.blocks)
        if parts[0] != "vit":
            return 0
        return depth - int(parts[2]) if parts[1] == "blocks" else depth + 1


class PlainBeit(BeitTrunk):
    """Each group's tokens, brought to one level of a pyramid."""

    def __init__(self, vit: Any) -> None:
        super().__init__(vit)
        width = vit.embed_dim
        first, second, third = (nn.ConvTranspose2d(width, width, 2, stride=2) for _ in range(3))
        finest = nn.Sequential(first, nn.BatchNorm2d(width), nn.GELU(), second)
        self.levels = nn.ModuleList([finest, third, nn.Identity(), nn.MaxPool2d(2)])

    def forward(self, pixels: Tensor) -> list[Tensor]:
        tokens = self.embed(pixels)
        maps = []
        for group, level in enumerate(self.levels):
            tokens = self.run_group(group, tokens)
            maps.append(level(as_grid(tokens[:, 1:], self.vit.patch_embed.grid_size)))
        return maps


class Swin(nn.Module):
    def __init__(self, stages: Any) -> None:
        super().__init__()
        self.stages = stages
        self.channels = stages.feature_info.channels()
        self.norms = nn.ModuleList(nn.LayerNorm(width) for width in self.channels)

    def forward(self, pixels: Tensor) -> list[Tensor]:
        # timm's Swin returns its channels last.
        return [
            norm(maps).permute(0, 3, 1, 2) for norm, maps in zip(self.norms, self.stages(pixels), strict=True)
        ]


class TransformersBackbone(nn.Module):
    """The backbone of a checkpoint in transformers' format."""

    def __init__(self, encoder: Any) -> None:
        super().__init__()
        self.encoder = encoder
        self.channels = encoder.channels

    def forward(self, pixels: Tensor) -> list[Tensor]:
        return list(self.encoder(pixels).feature_maps)


def as_grid(tokens: Tensor, grid_hw: tuple[int, int]) -> Tensor:
    """(B, h * w, D) -> (B, D, h, w)."""
    return tokens.transpose(1, 2).unflatten(2, grid_hw)
