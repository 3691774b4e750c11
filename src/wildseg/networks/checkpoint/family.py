"""Checkpoints as known sources. Each kind sees and reads an image as transformers' processor for it does."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import ClassVar, Never

import numpy as np
from PIL import Image

from wildseg.methods.method import Method
from wildseg.networks.checkpoint.reading import (
    MapReading,
    panoptic_reading,
    query_scores,
    semantic_reading,
    softmax_scores,
)
from wildseg.networks.config import SIZE_MULTIPLE, ImageSize, NetworkConfig
from wildseg.networks.family import Family
from wildseg.networks.sampling import Sampling
from wildseg.runtime.graph import Graph, Input, Runner, Runners, Weights, later
from wildseg.support.errors import WildsegError

_GRAPH = "checkpoint"
_QUERY_OUTPUTS = ("class_probs", "mask_logits", "embeddings")
_LEAST_GRID = 256  # cells along the longer side, on which segments are drawn


class Checkpoint(Family):
    """A size whose pixels are its short side times its long side is exact: a height and a width."""

    has_own_weights = False

    @classmethod
    def check(cls, config: NetworkConfig, method: Method, sampling: Sampling) -> Never:
        raise WildsegError(f"{config.architecture} does not train; add classes to a checkpoint with --model")

    def build(self, *, pretrained: bool) -> Never:
        raise NotImplementedError

    @property
    def compiles(self) -> bool:
        """Mask2Former's decoders export at one size only."""
        return bool(self.config.size.pixels or self.config.crop)

    def fit(self, photo: np.ndarray, zoom: float) -> np.ndarray:
        height, width = self._fit_hw(photo.shape, zoom)
        return np.array(Image.fromarray(photo).resize((width, height), Image.Resampling.BILINEAR))

    def read(self, runners: Runners, images: Iterable[np.ndarray]) -> Iterator[MapReading]:
        return (self._reading(runners[_GRAPH], image) for image in images)

    def config_for_export(self) -> NetworkConfig:
        if self.compiles:
            return self.config
        side = self.config.size.short_side + -self.config.size.short_side % SIZE_MULTIPLE
        return replace(self.config, size=ImageSize(side, side, side * side))

    def _fit_hw(self, shape: tuple[int, ...], zoom: float) -> tuple[int, int]:
        size = self.config.size
        if size.pixels:
            return size.short_side, size.long_side
        height, width = (side + -side % SIZE_MULTIPLE for side in size.fit_hw(shape, zoom))
        return height, width

    def _weights(self, module: str) -> Weights:
        name = self.config.backbone
        return Weights(later(f"wildseg.networks.checkpoint.{module}", name), (name,), self.config.size)

    @property
    def _exact_image(self) -> dict[str, Input]:
        size = self.config_for_export().size
        return {"image": Input(example=np.zeros((size.short_side, size.long_side, 3), np.uint8))}

    @abstractmethod
    def _reading(self, runner: Runner, image: np.ndarray) -> MapReading: ...


class Segformer(Checkpoint):
    def graphs(self, trained: Weights) -> list[Graph]:
        weights = self._weights("modules:PixelClassifier")
        return [Graph(_GRAPH, weights, self._exact_image, ("logits",), precision="bfloat16")]

    def _reading(self, runner: Runner, image: np.ndarray) -> MapReading:
        scores = softmax_scores(runner({"image": image})["logits"], _grid_hw(image))
        return semantic_reading(scores, self.classes)


class Mask2FormerPanoptic(Checkpoint):
    least_score: ClassVar = 0.5

    def graphs(self, trained: Weights) -> list[Graph]:
        # OpenVINO fails as it fuses the queries' self-attention.
        weights = self._weights("modules:Mask2FormerQueries")
        return [Graph(_GRAPH, weights, self._exact_image, _QUERY_OUTPUTS, fuses_attention=False)]

    def _reading(self, runner: Runner, image: np.ndarray) -> MapReading:
        outputs = runner({"image": image})
        return panoptic_reading(outputs, self.classes, _grid_hw(image), self.least_score, fills_gaps=True)


class Mask2FormerSemantic(Mask2FormerPanoptic):
    def _reading(self, runner: Runner, image: np.ndarray) -> MapReading:
        return semantic_reading(query_scores(runner({"image": image}), _grid_hw(image)), self.classes)


class EomtPanoptic(Checkpoint):
    """It takes a square of `crop` pixels, whose rest is padding."""

    least_score: ClassVar = 0.8

    def graphs(self, trained: Weights) -> list[Graph]:
        side = self.config.crop or 0
        image = Input((0, 1), np.zeros((side * 5 // 8 + 1, side * 3 // 4 + 1, 3), np.uint8))
        weights = self._weights("eomt:EomtQueries")
        outputs = (*_QUERY_OUTPUTS, "extent_hw")
        return [Graph(_GRAPH, weights, {"image": image}, outputs, precision="bfloat16")]

    def _fit_hw(self, shape: tuple[int, ...], zoom: float) -> tuple[int, int]:
        return self.config.size.fit_hw(shape, min(zoom, 1))

    def _reading(self, runner: Runner, image: np.ndarray) -> MapReading:
        outputs = runner({"image": image})
        return panoptic_reading(outputs, self.classes, _grid_hw(image), self.least_score, fills_gaps=False)


class EomtSemantic(EomtPanoptic):
    def _reading(self, runner: Runner, image: np.ndarray) -> MapReading:
        """In evenly spaced windows along the longer side."""
        axis = int(np.argmax(image.shape[:2]))
        length = image.shape[axis]
        side = min(self.config.crop or 0, length)
        grid_hw = _grid_hw(image)
        scores = np.zeros((len(self.classes.known), *grid_hw), np.float32)
        for start in np.linspace(0, length - side, math.ceil(length / side)).astype(int):
            outputs = runner({"image": image.take(range(start, start + side), axis)})
            first, last = (round(edge * grid_hw[axis] / length) for edge in (start, start + side))
            window = scores[:, :, first:last] if axis else scores[:, first:last]
            window += query_scores(outputs, window.shape[1:])
        return semantic_reading(scores, self.classes)


def _grid_hw(image: np.ndarray) -> tuple[int, ...]:
    """Twice as fine as the networks' masks, or more for a small image."""
    scale = max(0.5, _LEAST_GRID / max(image.shape[:2]))
    return tuple(math.ceil(scale * side) for side in image.shape[:2])
