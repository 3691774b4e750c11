"""One image's pass through Mask2Former, whole or in sliding windows."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import masks_to_boxes

from wildseg.evidence import Objects, PixelProbs
from wildseg.inference.reader import Reader, Reading, as_array
from wildseg.networks.config import SIZE_MULTIPLE
from wildseg.networks.inputs import autocast, padded, resized
from wildseg.networks.pooling import pool_each
from wildseg.networks.queries.network import QueryNetwork, QueryOutputs
from wildseg.openset.decision import Candidates, Thresholds, decide

_STRIDE = 4  # of the masks
_MASK_SIZE = 128
_PLAUSIBLE = 0.05  # a query below this, for every thing and for objectness, can pass no threshold


@dataclass(frozen=True)
class QueryReader(Reader):
    network: QueryNetwork

    def read(self, image: np.ndarray, scale: float = 1.0) -> "QueryReading":
        size_hw = self.config.size.fit_hw(image.shape, scale)
        return QueryReading(self, self.network.normalised(resized(image, size_hw).to(self.device)))


class _Queries(NamedTuple):
    windows_xyxy: Tensor  # in cells of the whole image's grid
    mask_probs: Tensor
    class_logits: Tensor
    objectness: Tensor
    embeddings: Tensor


class QueryReading(Reading):
    """Windows add into one grid, and leave only their plausible objects behind."""

    @torch.no_grad()
    def __init__(self, reader: QueryReader, pixels: Tensor) -> None:
        self._things, self._is_open = len(reader.classes.things), reader.method == "dual-decision"
        height, width = pixels.shape[1:]
        crop = reader.config.crop
        pixels = padded(pixels, SIZE_MULTIPLE, least=crop or 0)
        window_hw = (crop, crop) if crop else pixels.shape[1:]
        grid_hw = [side // _STRIDE for side in pixels.shape[1:]]
        scores = pixels.new_zeros(len(reader.classes.stuff) + 1, *grid_hw)  # any thing, then the stuff
        visits, found = pixels.new_zeros(grid_hw), []
        starts = (
            window_starts(side, w, reader.config.window_stride)
            for side, w in zip(pixels.shape[1:], window_hw, strict=True)
        )
        for top, left in itertools.product(*starts):
            with autocast(reader.device):
                outputs = reader.network(
                    pixels[None, :, top : top + window_hw[0], left : left + window_hw[1]]
                )[-1]
            masks, probs = outputs.mask_logits[0].float().sigmoid(), outputs.class_logits[0].softmax(dim=1)
            channels = torch.cat(
                [probs[:, : self._things].sum(dim=1, keepdim=True), probs[:, self._things : -1]], 1
            )
            top, left = top // _STRIDE, left // _STRIDE
            rows, columns = slice(top, top + masks.shape[1]), slice(left, left + masks.shape[2])
            scores[:, rows, columns] += torch.einsum("qc,qhw->chw", channels, masks)
            visits[rows, columns] += 1
            found.append(self._plausible(outputs, masks, left, top))
        self._queries = _Queries(*map(torch.cat, zip(*found, strict=True)))
        self._shares = as_array(self._queries.windows_xyxy) * _STRIDE / np.array([width, height] * 2)
        extent_hw = (height / pixels.shape[1], width / pixels.shape[2])
        self.pixels = PixelProbs(as_array(class_probs(scores / visits, with_void=self._is_open)), extent_hw)

    def candidates(self, forgotten: Sequence[int] = ()) -> Candidates:
        logits = self._queries.class_logits.clone()
        logits[:, list(forgotten)] = -1e4
        probs = as_array(logits.softmax(dim=1))
        stuff_claims = probs[:, self._things : -1].max(axis=1, initial=0)
        return Candidates(
            self._shares, probs[:, : self._things], as_array(self._queries.objectness), stuff_claims
        )

    def objects(self, candidates: Candidates, thresholds: Thresholds) -> Objects:
        chosen, class_indices, scores = decide(candidates, thresholds)
        masks, embeddings = (
            as_array(each)[chosen] for each in (self._queries.mask_probs, self._queries.embeddings)
        )
        return Objects(self._shares[chosen], masks, class_indices, scores, embeddings)

    def _plausible(self, outputs: QueryOutputs, masks: Tensor, left: int, top: int) -> _Queries:
        logits = outputs.class_logits[0]
        objectness = outputs.objectness_logits[0].sigmoid() * (self._is_open and self._things > 0)
        claims = torch.cat([logits.softmax(dim=1)[:, : self._things], objectness[:, None]], dim=1).amax(dim=1)
        kept = (claims > _PLAUSIBLE) & (masks.flatten(1).amax(dim=1) >= 0.5)
        windows = masks_to_boxes(masks[kept] >= 0.5) + masks.new_tensor([-1, -1, 2, 2])  # a cell to spare
        # The edge is repeated, so that a mask does not fade where it meets the window's border.
        framed = functional.pad(masks, (1, 1, 1, 1), mode="replicate")[kept]
        return _Queries(
            windows + masks.new_tensor([left, top] * 2),
            pool_each(framed, windows + 1, 1, _MASK_SIZE),
            logits[kept],
            objectness[kept],
            functional.normalize(outputs.embeddings[0, kept].float(), dim=1),
        )


def class_probs(scores: Tensor, *, with_void: bool) -> Tensor:
    """(C, h, w) sums of class probability times mask -> (C + 1, h, w) probabilities, with void last.

    The sums are divided by their total. A softmax would flatten them, since they lie within about 0 to 1.
    An open-set model leaves to void what no query claims.
    """
    void = (1 - scores.sum(dim=0, keepdim=True)).clamp(min=0) * with_void
    return functional.normalize(torch.cat([scores, void]), p=1, dim=0, eps=1e-30)


def window_starts(size: int, window: int, stride: int) -> list[int]:
    """The last window is moved back to end at the border. Starts fall on cells of the mask grid."""
    count = math.ceil(max(size - window, 0) / stride) + 1
    return [min(place * stride, size - window) // _STRIDE * _STRIDE for place in range(count)]
