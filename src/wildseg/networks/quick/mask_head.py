"""Class-agnostic masks: which parts of a window look like the object in its middle."""

import torch
from torch import Tensor, nn

from wildseg.networks.pooling import pool
from wildseg.networks.quick.pyramid import Residual, doubled
from wildseg.networks.quick.trunk import TOKEN_STRIDE

MASK_SIZE = 56
_COARSE_WIDTH = 96
_MIDDLE_WIDTH = 48
_SHARP_WIDTH = 16
_TRANSPOSED_SHARE = 0.25  # of training passes: cached features allow few other changes


class MaskHead(nn.Module):
    """It reads frozen features only, so its masks stay true while the other heads learn from boxes."""

    def __init__(self, token_width: int, detail_widths: list[int]) -> None:
        super().__init__()
        self.tokens = nn.Linear(token_width, _COARSE_WIDTH)
        self.detail8 = nn.Linear(detail_widths[1], _MIDDLE_WIDTH)
        self.detail4 = nn.Linear(detail_widths[0], _SHARP_WIDTH)
        self.position = nn.Parameter(0.1 * torch.randn(1, _COARSE_WIDTH, MASK_SIZE // 4, MASK_SIZE // 4))
        self.first = Residual(_COARSE_WIDTH)
        self.attention = nn.Conv2d(_COARSE_WIDTH, 1, 1)
        self.compare = nn.Conv2d(_COARSE_WIDTH, _COARSE_WIDTH, 1)
        self.coarse = nn.Sequential(
            *(Residual(_COARSE_WIDTH, dilation) for dilation in (2, 4, 1)),
            nn.Conv2d(_COARSE_WIDTH, _MIDDLE_WIDTH, 1),
        )
        self.middle = nn.Sequential(
            Residual(_MIDDLE_WIDTH), Residual(_MIDDLE_WIDTH, 2), nn.Conv2d(_MIDDLE_WIDTH, _SHARP_WIDTH, 1)
        )
        self.sharp = nn.Sequential(Residual(_SHARP_WIDTH), nn.ReLU(), nn.Conv2d(_SHARP_WIDTH, 1, 1))

    def detail_maps(self, detail8: Tensor, detail4: Tensor) -> dict[str, Tensor]:
        """(h, w, C), narrowed to what the masks need."""
        return {"detail8": self.detail8(detail8), "detail4": self.detail4(detail4 / 2)}

    def pooled(self, maps: dict[str, Tensor], windows_xyxy: Tensor) -> list[Tensor]:
        """One image's windows at a quarter, a half and all of the mask's size, each (R, C, s, s)."""
        # A strided convolution centres each cell on its first pixel, and not on its middle.
        levels = (
            (self.tokens(maps["tokens"]), windows_xyxy, TOKEN_STRIDE, MASK_SIZE // 4),
            (maps["detail8"], windows_xyxy + 3.5, 8, MASK_SIZE // 2),
            (maps["detail4"], windows_xyxy + 1.5, 4, MASK_SIZE),
        )
        return [pool(grid.permute(2, 0, 1), *where) for grid, *where in levels]  # type: ignore[arg-type]

    def forward(self, *pooled: Tensor) -> Tensor:
        """(R, m, m) logits."""
        if self.training and torch.rand(()) < _TRANSPOSED_SHARE:
            return self._logits(*(level.mT for level in pooled)).mT
        return self._logits(*pooled)

    def _logits(self, *pooled: Tensor) -> Tensor:
        coarse, middle, sharp = (level.contiguous(memory_format=torch.channels_last) for level in pooled)
        hidden = self.first(coarse + self.position.to(coarse.dtype))
        weights = self.attention(hidden).flatten(1).softmax(dim=1).view_as(hidden[:, :1]).to(coarse.dtype)
        prototype = (coarse * weights).sum(dim=(2, 3), keepdim=True).to(coarse.dtype)
        hidden = self.coarse(hidden + self.compare((coarse - prototype).abs()))
        return self.sharp(doubled(self.middle(doubled(hidden) + middle)) + sharp)[:, 0].float()
