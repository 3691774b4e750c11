"""The architecture of a network, as recipes and model folders state it."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

from wildseg.settings import Positive, Range

SIZE_MULTIPLE = 32

Side = Annotated[int, Range(SIZE_MULTIPLE, 8192)]


@dataclass(frozen=True)
class ImageSize:
    """An image is scaled, in proportion, to the largest size that keeps within every bound."""

    short_side: Side = 640
    long_side: Side = 1600
    pixels: Positive | None = 640 * 480

    def fit_hw(self, height: int, width: int) -> tuple[int, int]:
        longer = max(height, width)
        scale = min(self.short_side / min(height, width), self.long_side / longer)
        if self.pixels:
            # Snapped, so that the pixels go to the image and not to its padding.
            fitted = min(scale, math.sqrt(self.pixels / (height * width))) * longer
            scale = max(round(fitted / SIZE_MULTIPLE), 1) * SIZE_MULTIPLE / longer
        return max(round(height * scale), 1), max(round(width * scale), 1)


@dataclass(frozen=True)
class NetworkConfig:
    """Pretrained parts are Hub ids or folders."""

    architecture: Literal["quick", "resnet"] = "quick"
    backbone: str = "facebook/dinov2-small"
    detail: str | None = "timm/resnet18.a1_in1k"  # quick: its first two stages give the fine detail
    size: ImageSize = ImageSize()
    proposals: Positive = 300  # for each image
    thingness: bool = True  # a map of objects against background; see docs/open-set.md
    detector: str | None = None  # a DETR that supplies the known objects in place of the class head
    detector_size: ImageSize = ImageSize(800, 1333, None)
