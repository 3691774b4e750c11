"""What the network should say for one image."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from wildseg.core.boxes import mirrored_boxes
from wildseg.core.classes import ClassTable
from wildseg.core.evidence import THING_CHANNEL
from wildseg.datasets.labels import IGNORED_ID, Labels
from wildseg.methods.losses import IGNORE
from wildseg.methods.rois import NO_CLASS
from wildseg.networks.box_coding import scaled
from wildseg.networks.config import SIZE_MULTIPLE
from wildseg.networks.inputs import padded

_BOX_CORE = 0.4  # of a box without a mask, the part that is taken to lie on the object


@dataclass(frozen=True)
class Targets:
    """Maps cover the padded image, at the network's label stride."""

    boxes_xyxy: Tensor  # (G, 4): objects that are not crowds
    class_indices: Tensor  # (G,), NO_CLASS for an unknown object
    has_mask: Tensor  # (G,) bool
    instances: Tensor  # (h, w) int16: the index of each pixel's object, or IGNORE
    semantic: Tensor  # (h, w) int16: a channel of PixelProbs, or IGNORE
    labels_background: bool  # if not, the void channel stands for all that is unlabelled
    ignored: Tensor | None = None  # (h, w) bool: where even objects may be missing from the labels

    def mirrored(self, width: int) -> Targets:
        boxes = mirrored_boxes(self.boxes_xyxy, width)
        ignored = None if self.ignored is None else self.ignored.flip(1)
        return replace(
            self,
            boxes_xyxy=boxes,
            instances=self.instances.flip(1),
            semantic=self.semantic.flip(1),
            ignored=ignored,
        )

    def to(self, device: torch.device) -> Targets:
        moved: dict[str, Any] = {k: v.to(device) for k, v in vars(self).items() if isinstance(v, Tensor)}
        return replace(self, **moved)


def make_targets(labels: Labels, classes: ClassTable, size_hw: tuple[int, int], stride: int) -> Targets:
    scene = labels.resized(size_hw).scene
    thing_indices = {category.name: index for index, category in enumerate(classes.things)}
    channels = {category.name: channel for channel, category in enumerate(classes.stuff, 1)}
    objects = [s for s in scene.segments if s.isthing and not s.iscrowd and s.area]
    object_indices = {segment.id: index for index, segment in enumerate(objects)}

    # Both tables are indexed by position, and position 0 is void.
    instance_of = [IGNORE, *(object_indices.get(segment.id, IGNORE) for segment in scene.segments)]
    void = len(channels) + 1
    channel_of = [void] + [
        IGNORE
        if segment.id in labels.boxed_ids
        else void
        if segment.is_unknown
        else channels.get(segment.name, THING_CHANNEL)
        for segment in scene.segments
    ]
    positions = scene.positions()[::stride, ::stride]
    instances, semantic = (
        torch.from_numpy(np.array(t, np.int16)[positions]) for t in (instance_of, channel_of)
    )

    ignored = torch.from_numpy(scene.ids[::stride, ::stride] == IGNORED_ID)
    semantic[ignored] = IGNORE

    boxes = torch.tensor([segment.xyxy for segment in objects], dtype=torch.float32).view(-1, 4)
    has_mask = torch.tensor([segment.id not in labels.boxed_ids for segment in objects], dtype=torch.bool)
    for left, top, right, bottom in (scaled(boxes[~has_mask], _BOX_CORE) / stride).round().long().tolist():
        semantic[top:bottom, left:right] = THING_CHANNEL
    return Targets(
        boxes,
        torch.tensor(
            [NO_CLASS if segment.is_unknown else thing_indices[segment.name] for segment in objects],
            dtype=torch.long,
        ),
        has_mask,
        padded(instances, SIZE_MULTIPLE // stride, IGNORE),
        padded(semantic, SIZE_MULTIPLE // stride, IGNORE),
        labels.labels_background,
        padded(ignored, SIZE_MULTIPLE // stride) if classes.things and ignored.any() else None,
    )
