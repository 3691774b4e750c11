"""One image's pass through Mask2Former, whole or in sliding windows."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import masks_to_boxes

from wildseg.core.evidence import PixelProbs
from wildseg.networks.config import SIZE_MULTIPLE, Blueprint, NetworkConfig
from wildseg.networks.pooling import pool_each
from wildseg.networks.reading import FinderCandidates, KnownCandidates, Masks, Reading
from wildseg.runtime.graph import Runner

_STRIDE = 4  # of the masks
_MASK_SIZE = 128
_PLAUSIBLE = 0.05  # a query below this, for every thing and for objectness, can pass no threshold


class _Queries(NamedTuple):
    windows_xyxy: Tensor  # in cells of the whole image's grid
    mask_probs: Tensor
    class_logits: Tensor
    objectness: Tensor
    embeddings: Tensor


class QueryReading(Reading):
    """Windows add into one grid, and leave only their plausible objects behind."""

    @torch.no_grad()
    def __init__(self, blueprint: Blueprint, runner: Runner, image: np.ndarray) -> None:
        self._things = len(blueprint.classes.things)
        self._is_open = blueprint.method.finds_unknowns
        config = blueprint.config
        height, width = image.shape[:2]
        padding = [(0, max(-side % SIZE_MULTIPLE, (config.crop or 0) - side)) for side in (height, width)]
        image = np.pad(image, [*padding, (0, 0)])
        is_inside = np.pad(np.ones((height, width), np.uint8), padding)
        grid_hw = [side // _STRIDE for side in is_inside.shape]
        scores = visits = None
        found = []
        for window in _windows(is_inside.shape, config):
            outputs = runner({"image": image[window].copy(), "is_inside": is_inside[window].copy()})
            logits, mask_logits, objectness_logits, embeddings = (
                torch.as_tensor(o).float() for o in outputs.values()
            )
            masks = mask_logits.sigmoid()
            things, stuff = logits.softmax(dim=1)[:, :-1].tensor_split([self._things], dim=1)
            channels = torch.cat([things.sum(dim=1, keepdim=True), stuff], dim=1)
            if scores is None or visits is None:  # only now is the device known
                scores = masks.new_zeros(channels.shape[1], *grid_hw)
                visits = masks.new_zeros(grid_hw)
            rows, columns = (slice(side.start // _STRIDE, side.stop // _STRIDE) for side in window)
            scores[:, rows, columns] += torch.einsum("qc,qhw->chw", channels, masks)
            visits[rows, columns] += 1
            corner = columns.start, rows.start
            found.append(self._plausible(logits, masks, objectness_logits.sigmoid(), embeddings, corner))
        assert scores is not None and visits is not None
        probs = class_probs(scores / visits, with_void=self._is_open)
        self.pixels = PixelProbs(probs.cpu().numpy(), (height / image.shape[0], width / image.shape[1]))
        self._queries = _Queries(*(torch.cat(column).cpu() for column in zip(*found, strict=True)))
        self._windows_xyxy = self._queries.windows_xyxy.numpy() * _STRIDE / np.array([width, height] * 2)

    def known(self) -> KnownCandidates:
        things, stuff = np.hsplit(self._queries.class_logits.softmax(dim=1)[:, :-1].numpy(), [self._things])
        return KnownCandidates(self._windows_xyxy, things, self._masks, stuff.max(axis=1, initial=0))

    def found(self) -> FinderCandidates:
        return FinderCandidates(self._windows_xyxy, self._queries.objectness.numpy(), self._masks)

    def _masks(self, rows: np.ndarray) -> Masks:
        queries = self._queries
        return Masks(
            self._windows_xyxy[rows], queries.mask_probs.numpy()[rows], queries.embeddings.numpy()[rows]
        )

    def _plausible(
        self, logits: Tensor, masks: Tensor, objectness: Tensor, embeddings: Tensor, corner: tuple[int, int]
    ) -> _Queries:
        if not (self._is_open and self._things):
            objectness = torch.zeros_like(objectness)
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


def _windows(size_hw: tuple[int, ...], config: NetworkConfig) -> Iterator[tuple[slice, ...]]:
    """With no crop, the whole image."""

    def along(size: int) -> list[slice]:
        window = config.crop or size
        return [
            slice(start, start + window)
            for start in window_starts(size, window, config.stride or 2 * window // 3)
        ]

    return itertools.product(*map(along, size_hw))


def window_starts(size: int, window: int, stride: int) -> list[int]:
    """The last window is moved back to end at the border. Starts fall on cells of the mask grid."""
    count = math.ceil(max(size - window, 0) / stride) + 1
    return [min(place * stride, size - window) // _STRIDE * _STRIDE for place in range(count)]
