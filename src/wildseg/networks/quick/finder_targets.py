"""What the finder should find in one image: the labelled objects, and the regions that nobody labelled."""

from dataclasses import dataclass
from enum import IntEnum

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from wildseg.core.evidence import THING_CHANNEL
from wildseg.methods.losses import IGNORE
from wildseg.networks.box_coding import cell_centres
from wildseg.networks.quick.finder import MASK_STRIDE, SEED_STRIDE
from wildseg.networks.targets import Targets

_LEAST_REGION_CELLS = 64  # at the labels' stride; smaller ones are mostly gaps between outlines
_CENTRE_FALLOFF = 12.0  # of the heat, with the squared distance from an object's middle as a share of its box


class Kind(IntEnum):
    BACKGROUND = 0
    KNOWN = 1
    CLASSLESS = 2  # void, or labelled unknown
    UNCOUNTED = 3


@dataclass(frozen=True)
class FinderTargets:
    """Object 0 stands for none."""

    objects: Tensor  # (h, w) at the masks' stride: the number of each cell's object
    kinds: Tensor  # (h, w): each cell's `Kind`
    boxes_xyxy: Tensor  # (G, 4)
    areas: Tensor  # (G,), in cells
    heat: Tensor  # (h', w') at the seeds' stride: 1 in the middle of each object
    owners: Tensor  # (h', w'): the object that each cell's heat is from

    @classmethod
    def of(cls, targets: Targets, void: Tensor, label_stride: int) -> FinderTargets:
        """`void` is (h, w) bool, at the labels' stride."""
        has_mask = functional.pad(targets.has_mask, (1, 0))
        objects = targets.instances.long() + 1
        objects = objects * has_mask[objects]
        count = len(has_mask)
        if targets.labels_background:  # then a region of void is often an object of no class
            regions, found = _regions(void & (targets.instances < 0))
            objects = torch.where(regions > 0, regions + count - 1, objects)
            count += found
        kinds = torch.where(targets.semantic == THING_CHANNEL, Kind.KNOWN, Kind.BACKGROUND)
        kinds = kinds.masked_fill(void, Kind.CLASSLESS)
        kinds = kinds.masked_fill(targets.semantic == IGNORE, Kind.UNCOUNTED)
        step = MASK_STRIDE // label_stride
        cells = slice(step // 2, None, step)
        return cls._measured(objects[cells, cells], kinds[cells, cells], count)

    @classmethod
    def _measured(cls, objects: Tensor, kinds: Tensor, count: int) -> FinderTargets:
        numbers = objects.flatten()
        places = cell_centres(objects, MASK_STRIDE)

        def by_object(values: Tensor, reduction: str) -> Tensor:
            index = numbers[:, None].expand_as(values)
            empty = values.new_zeros(count, values.shape[1])
            return empty.scatter_reduce(0, index, values, reduction, include_self=False)

        starts = by_object(places, "amin") - MASK_STRIDE / 2
        ends = by_object(places, "amax") + MASK_STRIDE / 2
        offsets = (places - by_object(places, "mean")[numbers]) / (ends - starts)[numbers]
        heat = (-_CENTRE_FALLOFF * offsets.square().sum(dim=1)).exp() * (1 - _edges(objects).flatten() / 2)
        # The middle of a ring is not on it, so each object's best cell counts as its middle.
        heat = heat / by_object(heat[:, None], "amax")[numbers, 0] * (numbers > 0)
        heat, cells = functional.max_pool2d(
            heat.view(1, *objects.shape), SEED_STRIDE // MASK_STRIDE, return_indices=True
        )
        areas = by_object(torch.ones_like(places), "sum")[:, 0]
        return cls(objects, kinds, torch.cat([starts, ends], dim=1), areas, heat[0], numbers[cells[0]])


def _regions(void: Tensor) -> tuple[Tensor, int]:
    """The connected regions of (h, w) bool, numbered from 1, and their count."""
    # Slivers along outlines would join all regions into one.
    opened = cv2.morphologyEx(void.cpu().numpy().view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    _, labels, stats, _ = cv2.connectedComponentsWithStats(opened, connectivity=4)
    areas = stats[:, cv2.CC_STAT_AREA]
    is_kept = (areas >= _LEAST_REGION_CELLS) & (areas < opened.size / 2)
    is_kept[0] = False
    return torch.from_numpy(np.take(is_kept.cumsum() * is_kept, labels.astype(int))).to(void.device), int(
        is_kept.sum()
    )


def _edges(objects: Tensor) -> Tensor:
    numbers = objects[None].float()
    return (functional.max_pool2d(numbers, 3, 1, 1) != -functional.max_pool2d(-numbers, 3, 1, 1))[0].float()
