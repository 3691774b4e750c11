"""The architecture of a network, as recipes and model folders state it."""

import math
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from wildseg.core.classes import ClassTable
from wildseg.media.resizing import resize
from wildseg.methods.method import Method
from wildseg.networks import FAMILIES
from wildseg.support.errors import unknown_name
from wildseg.support.hub import pinned
from wildseg.support.settings import Positive, Range, Share

SIZE_MULTIPLE = 32

Side = Annotated[int, Range(SIZE_MULTIPLE, 8192)]


def padded_extent(shape: tuple[int, ...]) -> tuple[float, float]:
    """The share of its padded height and width that an image covers. `shape` starts with its own."""
    height, width = (side / (side + -side % SIZE_MULTIPLE) for side in shape[:2])
    return height, width


@dataclass(frozen=True)
class ImageSize:
    """An image is scaled, in proportion, to the largest size that keeps within every bound."""

    short_side: Side = 640
    long_side: Side = 1600
    pixels: Positive | None = 640 * 480

    def fit(self, image: np.ndarray, zoom: float = 1.0) -> np.ndarray:
        return resize(image, self.fit_hw(image.shape, zoom))

    def fit_hw(self, shape: tuple[int, ...], zoom: float = 1.0) -> tuple[int, int]:
        """`shape` starts with the height and width. `zoom` multiplies the result."""
        height, width = shape[:2]
        longer = max(height, width)
        scale = min(self.short_side / min(height, width), self.long_side / longer)
        if self.pixels:
            # Snapped, so that the pixels go to the image and not to its padding.
            fitted = min(scale, math.sqrt(self.pixels / (height * width))) * longer
            scale = max(round(fitted / SIZE_MULTIPLE), 1) * SIZE_MULTIPLE / longer
        return max(round(height * scale * zoom), 1), max(round(width * scale * zoom), 1)


@dataclass(frozen=True)
class QueryHeadConfig:
    width: Positive = 256
    heads: Positive = 8
    queries: Positive = 100
    pixel_layers: Positive = 6
    pixel_ffn: Positive = 1024
    query_layers: Positive = 9
    query_ffn: Positive = 2048


@dataclass(frozen=True)
class NetworkConfig:
    """Pretrained parts are folders or Hub ids; a stored model's name their commits, as `id@commit`."""

    architecture: str = "quick"
    backbone: str = "facebook/dinov2-small"
    detail: str | None = "timm/resnet18.a1_in1k"  # quick: its first two stages give the fine detail
    size: ImageSize = ImageSize()
    proposals: Positive = 300  # for each image
    thingness: bool = True  # a map of objects against background; see docs/open-set.md
    presence: bool = False  # quick: each stuff class is also judged as a whole region
    # quick: of the finder's queries. With none, unknown objects come from the box head.
    finder_width: Positive | None = None
    scout_steps: Positive | None = None  # only in stored models that have a scout in its place
    detector: str | None = None  # a DETR that supplies the known objects in place of the class head
    detector_size: ImageSize = ImageSize(800, 1333, None)
    # The rest is for Mask2Former.
    crop: Side | None = None  # the side of training crops and of sliding windows; with none, whole images
    stride: Positive | None = None  # between windows; by default two thirds of the crop
    drop_path: Share = 0.0
    head: QueryHeadConfig = QueryHeadConfig()

    def __post_init__(self) -> None:
        if self.architecture not in FAMILIES:
            raise unknown_name("network.architecture", self.architecture, FAMILIES)

    def pinned(self) -> NetworkConfig:
        return replace(
            self,
            backbone=pinned(self.backbone),
            detail=self.detail and pinned(self.detail),
            detector=self.detector and pinned(self.detector),
        )


@dataclass(frozen=True)
class Blueprint:
    """All that a network is built from."""

    config: NetworkConfig
    method: Method
    classes: ClassTable
