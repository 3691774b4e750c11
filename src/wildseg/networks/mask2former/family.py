"""Mask2Former, on any of its backbones."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from wildseg.methods.method import Method
from wildseg.networks.config import SIZE_MULTIPLE, NetworkConfig
from wildseg.networks.family import Family
from wildseg.networks.reading import Reading
from wildseg.networks.sampling import Sampling
from wildseg.runtime.graph import Graph, Input, Runners, Weights
from wildseg.support.errors import WildsegError

if TYPE_CHECKING:
    from wildseg.networks.network import Network


class Mask2Former(Family):
    learns_from_boxes = False

    @classmethod
    def check(cls, config: NetworkConfig, method: Method, sampling: Sampling) -> None:
        if method.finds_unknowns and not method.learns_objectness:
            raise WildsegError("Mask2Former trains as supervised or dual-decision only")
        if config.detector:
            raise WildsegError("Mask2Former cannot draw masks for network.detector")
        if config.architecture in ("vit-adapter", "beit") and not config.crop:
            raise WildsegError("BEiT takes one size only, so network.crop must be set")
        if config.crop and sampling.crop:
            raise WildsegError("network.crop takes the place of sampling.crop")
        if config.crop and (config.crop % SIZE_MULTIPLE or (config.stride or 0) > config.crop):
            raise WildsegError(
                f"network.crop must be a multiple of {SIZE_MULTIPLE}, and no less than the stride"
            )
        if config.head.width % 32 or config.head.width % config.head.heads:
            raise WildsegError("network.head.width must be a multiple of 32 and of network.head.heads")

    def build(self, *, pretrained: bool) -> Network:
        from wildseg.networks.mask2former.network import QueryNetwork

        return QueryNetwork(self, pretrained=pretrained)

    def graphs(self, trained: Weights) -> list[Graph]:
        window = np.ones((self.config_for_export().crop or 0,) * 2, np.uint8)
        inputs = {"image": Input(example=np.dstack([window] * 3)), "is_inside": Input(example=window)}
        outputs = ("class_logits", "mask_logits", "objectness_logits", "embeddings")
        # OpenVINO fails as it fuses the queries' self-attention.
        return [
            Graph("queries", trained, inputs, outputs, "run_queries", features=outputs, fuses_attention=False)
        ]

    def read(self, runners: Runners, images: Iterable[np.ndarray]) -> Iterator[Reading]:
        from wildseg.networks.mask2former.reading import QueryReading

        return (QueryReading(self, runners["queries"], image) for image in images)

    def config_for_export(self) -> NetworkConfig:
        """An export fixes the decoders' size, so it must slide."""
        short_side = self.config.size.short_side
        return replace(self.config, crop=self.config.crop or short_side + -short_side % SIZE_MULTIPLE)
