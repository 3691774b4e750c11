"""What stored models with `scout_steps` have in place of a finder: their locator, from early in training."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from wildseg.networks.box_coding import HEAD_WEIGHTS, centred, decode
from wildseg.networks.pooling import middle_mean
from wildseg.networks.quick.locator import Locator
from wildseg.networks.quick.trunk import TOKEN_STRIDE


class Scout(nn.Module):
    def __init__(self, token_width: int, detail_width: int) -> None:
        super().__init__()
        self.locator = Locator(token_width, detail_width)

    def forward(self, tokens: Tensor, detail8: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """(count, 4) boxes, and (count,) scores: their objectness times the thingness of their middle."""
        levels = self.locator.pyramid(tokens, detail8)
        field = self.locator.proposer(levels)
        # In place of suppression, which a graph does badly, a cell that beats its neighbours counts double.
        scores = field.logits.sigmoid()
        ranks = []
        for level in levels:
            cells = level.shape[2] * level.shape[3]
            ranks.append(_ranks(scores[:cells].view_as(level[:, :1])))
            scores = scores[cells:]
        best = (
            functional.pad(torch.cat(ranks), (0, count)).topk(count).indices
        )  # a tiny image has fewer cells
        corner = centred(field.anchors_xyxy)[0].amax(dim=0) + TOKEN_STRIDE / 4
        boxes = functional.pad(field.boxes_xyxy.clamp(min=0).minimum(corner.repeat(2)), (0, 0, 0, count))[
            best
        ]
        geometry = self.locator.geometry(self.locator.shapes([levels[0][0].contiguous()], [boxes])).float()
        refined = decode(geometry[:, 2:], boxes, HEAD_WEIGHTS)
        thing_probs = self.locator.thingness(tokens)[..., 0].float().sigmoid()
        return refined, geometry[:, 0].sigmoid() * middle_mean(thing_probs, refined, TOKEN_STRIDE)


def _ranks(scores: Tensor) -> Tensor:
    return (scores * (1 + (scores >= functional.max_pool2d(scores, 3, 1, 1)).float())).flatten()
