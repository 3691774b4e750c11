"""A Panoptic FPN's graphs."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from typing import ClassVar

import numpy as np

from wildseg.methods.method import Method
from wildseg.networks.config import NetworkConfig
from wildseg.networks.family import TRUNK, Family
from wildseg.networks.fpn.reading import FpnReading, class_outputs
from wildseg.networks.sampling import Sampling
from wildseg.runtime.graph import Graph, Input, Runners, Weights
from wildseg.support.errors import WildsegError

_BOXES = Input((0,), np.array([[4, 6, 60, 70], [20, 10, 140, 80], [30, 30, 50, 44]], np.float32))


class FpnFamily(Family):
    features: ClassVar[dict[str, Input]]  # what the trunk gives the heads
    maps: ClassVar[dict[str, Input]]  # what those give the per-box heads

    @classmethod
    def check(cls, config: NetworkConfig, method: Method, sampling: Sampling) -> None:
        if config.crop:
            raise WildsegError("network.crop is for Mask2Former; this network takes sampling.crop")

    @abstractmethod
    def trunk(self) -> Graph: ...

    def graphs(self, trained: Weights) -> list[Graph]:
        dense = ("pixel_probs", "proposals_xyxy", "proposal_scores", "proposal_groups", "thing_probs")
        bias = Input(example=np.zeros(class_outputs(self), np.float32))
        return [
            self.trunk(),
            Graph(
                "heads", trained, self.features, (*dense, *self.maps), "run_heads", features=tuple(self.maps)
            ),
            Graph(
                "boxes",
                trained,
                {"boxes_xyxy": _BOXES, "class_bias": bias, "thing_probs": Input((0, 1)), **self.maps},
                ("refined_xyxy", "class_probs", "objectness", "thingness"),
                "run_boxes",
                is_rarely_run=bool(self.config.detector),
            ),
            Graph(
                "masks",
                trained,
                {"boxes_xyxy": _BOXES, **self.maps},
                ("windows_xyxy", "mask_probs", "embeddings"),
                "run_masks",
            ),
        ]

    def read(self, runners: Runners, images: Iterable[np.ndarray]) -> Iterator[FpnReading]:
        listed = list(images)
        return map(
            lambda image, features: FpnReading(self, runners, features, image.shape[:2]),
            listed,
            runners[TRUNK].each(listed),
            strict=True,
        )
