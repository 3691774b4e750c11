"""A correction to the pixel classes at stride 4, for thin things such as poles."""

from torch import Tensor, nn

from wildseg.networks.quick.pyramid import FINE_WIDTH, Residual, as_maps, doubled

_WIDTH = 32


class FinePixels(nn.Module):
    def __init__(self, detail_width: int, outputs: int) -> None:
        super().__init__()
        self.narrow = nn.Conv2d(FINE_WIDTH, _WIDTH, 1)
        self.detail = nn.Linear(detail_width, _WIDTH)
        self.mix = Residual(_WIDTH)
        self.output = nn.Conv2d(_WIDTH, outputs, 1)

    def forward(self, level8: Tensor, detail4: Tensor) -> Tensor:
        """(1, C, h, w) and (2h, 2w, C') -> (1, outputs, 2h, 2w)."""
        return self.output(self.mix(doubled(self.narrow(level8)) + as_maps(self.detail(detail4 / 2))).relu())
