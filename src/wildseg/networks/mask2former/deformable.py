"""ViT-Adapter's deformable attention, in plain torch."""

import math

import torch
from torch import Tensor, nn
from transformers.models.mask2former.modeling_mask2former import multi_scale_deformable_attention

from wildseg.networks.box_coding import cell_centres

_POINTS = 4

GridShapes = list[tuple[int, int]]


class DeformableAttention(nn.Module):
    """Each query looks at a few points of each source level, near its own place. Both are normed first."""

    def __init__(self, width: int, heads: int, levels: int) -> None:
        super().__init__()
        self.heads = heads
        self.levels = levels
        self.query_norm = nn.LayerNorm(width, eps=1e-6)
        self.source_norm = nn.LayerNorm(width, eps=1e-6)
        self.offsets = nn.Linear(width, heads * levels * _POINTS * 2)
        self.weights = nn.Linear(width, heads * levels * _POINTS)
        self.values = nn.Linear(width, width // 2)
        self.output = nn.Linear(width // 2, width)
        for layer in (self.values, self.output):
            nn.init.xavier_uniform_(layer.weight)
            nn.init.zeros_(layer.bias)
        for parameter in (self.offsets.weight, self.weights.weight, self.weights.bias):
            nn.init.zeros_(parameter)
        # Each head starts with its points in a line, in a direction of its own.
        angles = 2 * math.pi * torch.arange(heads) / heads
        directions = torch.stack([angles.cos(), angles.sin()], dim=1)
        directions = directions / directions.abs().amax(dim=1, keepdim=True)
        reach = torch.arange(1.0, _POINTS + 1).expand(levels, -1)[..., None]  # (levels, points, 1)
        self.offsets.bias = nn.Parameter((directions[:, None, None] * reach).flatten())

    def forward(
        self, queries: Tensor, query_grids: GridShapes, source: Tensor, source_grids: GridShapes
    ) -> Tensor:
        """(B, N, D) queries and (B, M, D) source, each a run of flattened grids -> (B, N, D)."""
        queries = self.query_norm(queries)
        values = self.values(self.source_norm(source)).unflatten(2, (self.heads, -1))
        weights = self.weights(queries).unflatten(2, (self.heads, -1)).softmax(dim=-1)
        offsets = self.offsets(queries).float().unflatten(2, (self.heads, self.levels, _POINTS, 2))
        sizes_wh = offsets.new_tensor(source_grids).flip(1)[:, None]  # (levels, 1, 2)
        centres = torch.cat([_centres(grid, queries.device) for grid in query_grids])  # (N, 2)
        places = centres[:, None, None, None] + offsets / sizes_wh
        weights = weights.unflatten(3, (self.levels, _POINTS))
        return self.output(multi_scale_deformable_attention(values.float(), source_grids, places, weights))


def _centres(grid_hw: tuple[int, int], device: torch.device) -> Tensor:
    return cell_centres(torch.empty(grid_hw, device=device), 1) / torch.tensor(grid_hw[::-1], device=device)
