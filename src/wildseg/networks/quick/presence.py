"""Stuff as whole regions: each class looks at all the cells that it claims, and says whether it is there."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from wildseg.networks.pooling import mean_under


class Presence(nn.Module):
    def __init__(self, token_width: int, classes: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(classes, token_width))
        self.bias = nn.Parameter(torch.zeros(classes))
        self.extent = nn.Sequential(nn.Linear(3, 16), nn.GELU(), nn.Linear(16, 1))

    def forward(self, pixel_logits: Tensor, tokens: Tensor) -> Tensor:
        """(1 + S + 1, 2h, 2w) logits and (h, w, D) tokens -> (S,) logits."""
        probs = functional.avg_pool2d(pixel_logits.detach().float().softmax(dim=0)[1:-1], 2)
        areas = probs.sum(dim=(1, 2)) + 1e-3
        # Each of about unit size.
        cues = [areas.log() / 3, 3 * probs.square().sum(dim=(1, 2)) / areas, 3 * probs.amax(dim=(1, 2))]
        looks = (mean_under(probs.square(), tokens.permute(2, 0, 1)).float() * self.weight).sum(dim=1)
        return looks + self.bias + self.extent(torch.stack(cues, dim=1))[:, 0].float()
