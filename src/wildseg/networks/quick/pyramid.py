"""A light feature pyramid over frozen features."""

from torch import Tensor, nn
from torch.nn import functional

WIDTH = 128  # at strides 16 and 32
FINE_WIDTH = 64  # at stride 8


class Residual(nn.Module):
    def __init__(self, width: int, dilation: int = 1) -> None:
        super().__init__()
        self.norm = nn.GroupNorm(8, width)
        self.conv = nn.Conv2d(width, width, 3, padding=dilation, dilation=dilation)

    def forward(self, maps: Tensor) -> Tensor:
        return maps + self.conv(self.norm(maps).relu())


class Pyramid(nn.Module):
    def __init__(self, token_width: int, detail_width: int) -> None:
        super().__init__()
        self.tokens = nn.Linear(token_width, WIDTH)
        self.local = Residual(WIDTH)
        self.coarse = nn.Sequential(
            nn.Conv2d(WIDTH, WIDTH, 2, stride=2), Residual(WIDTH), Residual(WIDTH, 2), Residual(WIDTH, 4)
        )
        self.middle = Residual(WIDTH)
        self.narrow = nn.Conv2d(WIDTH, FINE_WIDTH, 1)
        self.detail = nn.Linear(detail_width, FINE_WIDTH)
        self.fine = nn.Sequential(Residual(FINE_WIDTH), Residual(FINE_WIDTH))

    def forward(self, tokens: Tensor, detail8: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """(rows, columns, C) inputs -> (1, C, h, w) at strides 8, 16 and 32."""
        local = self.local(as_maps(self.tokens(tokens)))
        coarse = self.coarse(local)
        middle = self.middle(local + doubled(coarse))
        return self.fine(as_maps(self.detail(detail8)) + doubled(self.narrow(middle))), middle, coarse


def as_maps(grid: Tensor) -> Tensor:
    """(h, w, C) -> (1, C, h, w), with no copy."""
    return grid[None].permute(0, 3, 1, 2)


def doubled(maps: Tensor) -> Tensor:
    return functional.interpolate(maps, scale_factor=2, mode="bilinear")
