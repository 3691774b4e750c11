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
from wildseg.inference.box_reader import Graph
from wildseg.inference.reader import Reader, Reading
from wildseg.inference.torch_reader import TorchReader, as_array
from wildseg.media.resizing import resize
from wildseg.networks.config import SIZE_MULTIPLE
from wildseg.networks.pooling import pool_each
from wildseg.openset.decision import Candidates, Thresholds, decide

_STRIDE = 4  # of the masks
_MASK_SIZE = 128
_PLAUSIBLE = 0.05  # a query below this, for every thing and for objectness, can pass no threshold


@dataclass(frozen=True)
class QueryReader(Reader):
    graph: Graph  # as `LastLayer`

    def read(self, image: np.ndarray, scale: float = 1.0) -> QueryReading:
        return QueryReading(self, resize(image, self.config.size.fit_hw(image.shape, scale)))


@dataclass(frozen=True)
class TorchQueryReader(QueryReader, TorchReader):
    pass


class _Queries(NamedTuple):
    windows_xyxy: Tensor  # in cells of the whole image's grid
    mask_probs: Tensor
    class_logits: Tensor
    objectness: Tensor
    embeddings: Tensor


class QueryReading(Reading):
    """Windows add into one grid, and leave only their plausible objects behind."""

    @torch.no_grad()
    def __init__(self, reader: QueryReader, image: np.ndarray) -> None:
        self._things, self._is_open = len(reader.classes.things), reader.method == "dual-decision"
        (height, width), crop = image.shape[:2], reader.config.crop
        device = reader.device if isinstance(reader, TorchReader) else None
        padding = [(0, max(-side % SIZE_MULTIPLE, (crop or 0) - side)) for side in (height, width)]
        image, is_inside = (
            np.pad(image, [*padding, (0, 0)]),
            np.pad(np.ones((height, width), np.uint8), padding),
        )
        window_hw = (crop, crop) if crop else is_inside.shape
        grid_hw = [side // _STRIDE for side in is_inside.shape]
        scores = torch.zeros(
            len(reader.classes.stuff) + 1, *grid_hw, device=device
        )  # any thing, then the stuff
        visits, found = scores.new_zeros(grid_hw), []
        starts = (
            window_starts(side, window, reader.config.window_stride)
            for side, window in zip(is_inside.shape, window_hw, strict=True)
        )
        for top, left in itertools.product(*starts):
            window = slice(top, top + window_hw[0]), slice(left, left + window_hw[1])
            results = reader.graph(image[window].copy(), is_inside[window].copy())
            logits, mask_logits, objectness_logits, embeddings = (torch.as_tensor(r).float() for r in results)
            masks, probs = mask_logits.sigmoid(), logits.softmax(dim=1)
            channels = torch.cat(
                [probs[:, : self._things].sum(dim=1, keepdim=True), probs[:, self._things : -1]], 1
            )
            top, left = top // _STRIDE, left // _STRIDE
            rows, columns = slice(top, top + masks.shape[1]), slice(left, left + masks.shape[2])
            scores[:, rows, columns] += torch.einsum("qc,qhw->chw", channels, masks)
            visits[rows, columns] += 1
            found.append(self._plausible(logits, masks, objectness_logits.sigmoid(), embeddings, (left, top)))
        self._queries = _Queries(*map(torch.cat, zip(*found, strict=True)))
        self._shares = as_array(self._queries.windows_xyxy) * _STRIDE / np.array([width, height] * 2)
        extent_hw = (height / image.shape[0], width / image.shape[1])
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

    def _plausible(
        self, logits: Tensor, masks: Tensor, objectness: Tensor, embeddings: Tensor, corner: tuple[int, int]
    ) -> _Queries:
        objectness = objectness * (self._is_open and self._things > 0)
        claims = torch.cat([logits.softmax(dim=1)[:, : self._things], objectness[:, None]], dim=1).amax(dim=1)
        kept = (claims > _PLAUSIBLE) & (masks.flatten(1).amax(dim=1) >= 0.5)
        windows = masks_to_boxes(masks[kept] >= 0.5) + masks.new_tensor([-1, -1, 2, 2])  # a cell to spare
        # The edge is repeated, so that a mask does not fade where it meets the window's border.
        framed = functional.pad(masks, (1, 1, 1, 1), mode="replicate")[kept]
        return _Queries(
            windows + masks.new_tensor(corner * 2),
            pool_each(framed, windows + 1, 1, _MASK_SIZE),
            logits[kept],
            objectness[kept],
            functional.normalize(embeddings[kept], dim=1),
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
