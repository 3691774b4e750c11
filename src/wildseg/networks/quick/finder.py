"""The finder: what is an object at all. It knows no classes.

A heat map picks seeds. Each grows into a mask over a few rounds, and is then judged by what it has covered.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from wildseg.networks.box_coding import cell_centres
from wildseg.networks.pooling import mean_under
from wildseg.networks.quick.growth import Growth, Maps, Round, perceptron
from wildseg.networks.quick.pyramid import Residual, as_maps, doubled

SEED_STRIDE = 8
MASK_STRIDE = 4


class Verdicts(NamedTuple):
    """Logits, on S masks."""

    fit: Tensor  # (S,): the mask is one whole object
    kinds: Tensor  # (S, 3): its shares of background, of known objects, and of what has no class


class Finder(nn.Module):
    def __init__(self, token_width: int, detail_widths: list[int], width: int) -> None:
        super().__init__()
        coarse_width, fine_width, sharp_width = (eighths * width // 8 for eighths in (5, 2, 1))
        self.coarse = nn.Sequential(
            nn.Conv2d(token_width, coarse_width, 1),
            *(Residual(coarse_width, dilation) for dilation in (1, 2, 4, 1)),
            nn.GroupNorm(8, coarse_width),
        )
        self.fine = _Refinement(coarse_width, detail_widths[1], fine_width)
        self.fine_norm = nn.Sequential(Residual(fine_width), nn.GroupNorm(8, fine_width))
        self.sharp = _Refinement(fine_width, detail_widths[0], sharp_width)
        self.heat = nn.Sequential(
            nn.Conv2d(fine_width, sharp_width, 3, padding=1), nn.ReLU(), nn.Conv2d(sharp_width, 1, 1)
        )
        nn.init.constant_(self.heat[-1].bias, -3)  # type: ignore[arg-type]
        self.seed = nn.Linear(coarse_width + fine_width, width)
        self.sprout = perceptron(width, width, width)
        self.rounds = nn.ModuleList(
            Round(width, coarse_width, fine_width, drawn_width)
            for drawn_width in (fine_width, fine_width, sharp_width)
        )
        self.meaning = nn.Linear(token_width, width)
        self.judge = perceptron(width, width, 4)

    def maps(self, tokens: Tensor, detail8: Tensor, detail4: Tensor) -> Maps:
        """From the trunk's (h, w, C) features."""
        coarse = self.coarse(as_maps(tokens))
        fine = self.fine_norm(self.fine(coarse, detail8))
        sharp = self.sharp(fine, detail4 / 2)
        return Maps(as_maps(tokens)[0], coarse[0], fine[0], sharp[0], self.heat(fine)[0, 0].float())

    def grow(self, maps: Maps, seeds: Tensor) -> tuple[list[Growth], Verdicts]:
        """`seeds` are (S,) cells of the heat map, counted row by row. Gives what each round drew."""
        at_seeds = torch.cat([doubled(maps.coarse[None])[0], maps.fine]).flatten(1).T[seeds]
        queries = self.seed(at_seeds).float()
        queries = queries + self.sprout(queries)
        growths = [Growth.sown(queries, cell_centres(maps.heat, SEED_STRIDE)[seeds])]
        canvases = [(maps.fine, SEED_STRIDE), (maps.fine, SEED_STRIDE), (maps.sharp, MASK_STRIDE)]
        for one_round, (canvas, stride) in zip(self.rounds, canvases, strict=True):
            growths.append(one_round(growths[-1], maps, canvas, stride))
        last = growths[-1]
        logits = self.judge(last.queries + self.meaning(mean_under(last.cover, maps.tokens))).float()
        return growths[1:], Verdicts(logits[:, 0], logits[:, 1:])


def peaks(heat: Tensor, count: int) -> Tensor:
    """(count,) cells of the (h, w) logits: those that beat their neighbours, from the hottest down."""
    probs = heat.sigmoid()[None]
    ranks = (probs + (probs >= functional.max_pool2d(probs, 3, 1, 1))).flatten()
    best = functional.pad(ranks, (0, count)).topk(count)  # a tiny image has fewer cells
    return torch.where(best.values > 0, best.indices, 0)


class _Refinement(nn.Module):
    """Doubles the resolution of maps, with the trunk's detail."""

    def __init__(self, coarser_width: int, detail_width: int, width: int) -> None:
        super().__init__()
        self.narrow = nn.Conv2d(coarser_width, width, 1)
        self.detail = nn.Linear(detail_width, width)
        self.mix = Residual(width)

    def forward(self, coarser: Tensor, detail: Tensor) -> Tensor:
        return self.mix(doubled(self.narrow(coarser)) + as_maps(self.detail(detail)))
