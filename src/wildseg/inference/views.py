"""One network's opinion of an image, from one view of it or several."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from wildseg.evidence import Evidence
from wildseg.fusion.opinions import fuse, mirrored
from wildseg.openset.decision import Thresholds
from wildseg.settings import Zoom

if TYPE_CHECKING:
    from wildseg.inference.reader import Reader, Reading


@dataclass(frozen=True)
class ImageView:
    scale: Zoom = 1.0
    is_mirrored: bool = False

    def of(self, image: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(image[:, ::-1]) if self.is_mirrored else image


PLAIN_VIEWS = (ImageView(),)
# The plain size comes first, because the first view sets the resolution.
TTA_VIEWS = tuple(
    ImageView(side / 896, flip)
    for side in (896, 512, 640, 768, 1024, 1152, 1280, 1408)
    for flip in (False, True)
)


def fused_views(
    reader: Reader,
    read: Callable[[ImageView], Reading],
    views: Sequence[ImageView],
    thresholds: Thresholds,
) -> Evidence:
    def evidence(view: ImageView) -> Evidence:
        reading = read(view)
        objects = reading.objects(reading.candidates(), thresholds)
        finds_unknowns = reader.method != "supervised" and bool(reader.classes.things)
        seen = Evidence(reading.pixels, objects, reader.classes, finds_unknowns)
        return mirrored(seen) if view.is_mirrored else seen

    return evidence(views[0]) if len(views) == 1 else fuse(map(evidence, views), reader.classes)
