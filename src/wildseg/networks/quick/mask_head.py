"""Class-agnostic masks: which parts of a window look like the object in its middle."""

import torch
from torch import Tensor, nn

from wildseg.networks.quick.pyramid import FINE_WIDTH, Residual, doubled

MASK_SIZE = 40
_SHARP_WIDTH = 32


class MaskHead(nn.Module):
    def __init__(self, detail_width: int) -> None:
        super().__init__()
        coarse_size = MASK_SIZE // 2
        self.position = nn.Parameter(0.1 * torch.randn(1, FINE_WIDTH, coarse_size, coarse_size))
        self.first = Residual(FINE_WIDTH)
        self.attention = nn.Conv2d(FINE_WIDTH, 1, 1)
        self.compare = nn.Conv2d(FINE_WIDTH, FINE_WIDTH, 1)
        self.coarse = nn.Sequential(Residual(FINE_WIDTH, 2), Residual(FINE_WIDTH))
        self.narrow = nn.Conv2d(FINE_WIDTH, _SHARP_WIDTH, 1)
        self.detail = nn.Conv2d(detail_width, _SHARP_WIDTH, 1)
        self.sharp = nn.Sequential(Residual(_SHARP_WIDTH), nn.ReLU(), nn.Conv2d(_SHARP_WIDTH, 1, 1))

    def forward(self, coarse: Tensor, detail: Tensor) -> Tensor:
        """(R, C, m / 2, m / 2) from the pyramid and (R, C', m, m) of detail -> (R, m, m) logits."""
        coarse = coarse.contiguous(memory_format=torch.channels_last)
        detail = detail.contiguous(memory_format=torch.channels_last)
        hidden = self.first(coarse + self.position.to(coarse.dtype))
        weights = self.attention(hidden).flatten(1).softmax(dim=1).view_as(hidden[:, :1]).to(coarse.dtype)
        prototype = (coarse * weights).sum(dim=(2, 3), keepdim=True).to(coarse.dtype)
        hidden = self.coarse(hidden + self.compare((coarse - prototype).abs()))
        return self.sharp(doubled(self.narrow(hidden)) + self.detail(detail / 2))[:, 0].float()
