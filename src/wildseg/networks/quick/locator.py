"""The heads that put a box around each labelled object, whatever its class."""

import torch
from torch import Tensor, nn

from wildseg.networks.box_coding import scaled
from wildseg.networks.pooling import pool
from wildseg.networks.quick.proposer import Proposer
from wildseg.networks.quick.pyramid import FINE_WIDTH, Pyramid

SHAPE_WIDTH = 256
_BINS = 7
_CONTEXT = 1.4  # the box head looks past a box's edges, to see whether the object ends there


class Locator(nn.Module):
    def __init__(self, token_width: int, detail_width: int) -> None:
        super().__init__()
        self.pyramid = Pyramid(token_width, detail_width)
        self.proposer = Proposer()
        self.shape = nn.Sequential(
            nn.Linear(FINE_WIDTH * _BINS**2, SHAPE_WIDTH),
            nn.LayerNorm(SHAPE_WIDTH),
            nn.ReLU(),
            nn.Linear(SHAPE_WIDTH, SHAPE_WIDTH),
            nn.ReLU(),
        )
        self.geometry = nn.Linear(SHAPE_WIDTH, 6)  # objectness, fit, box deltas
        # Linear on frozen features, so that it cannot learn which objects happen to be labelled.
        self.thingness = nn.Linear(token_width, 1)
        for output in (self.geometry, self.thingness):
            nn.init.normal_(output.weight, std=0.001)

    def shapes(self, fine_maps: list[Tensor], boxes_xyxy: list[Tensor]) -> Tensor:
        """(R, SHAPE_WIDTH), from each image's (C, h, w) map at stride 8."""
        grids = (
            pool(fine, scaled(boxes, _CONTEXT), 8, _BINS)
            for fine, boxes in zip(fine_maps, boxes_xyxy, strict=True)
        )
        # Flattened in the order in which they lie in memory.
        return self.shape(torch.cat([grid.permute(0, 3, 1, 2).flatten(1) for grid in grids]))
