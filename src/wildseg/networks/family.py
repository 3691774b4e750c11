"""What a family of networks must supply. This half needs no torch; `Network` is the half that trains."""

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from wildseg.methods.method import Method
from wildseg.networks import FAMILIES
from wildseg.networks.config import Blueprint, NetworkConfig
from wildseg.networks.reading import Reading
from wildseg.networks.sampling import Sampling
from wildseg.runtime.graph import Graph, Runners, Weights

if TYPE_CHECKING:
    from wildseg.networks.network import Network

TRUNK = "trunk"  # if a family has a graph of this name, its network trains on that graph's outputs


class Family(Blueprint, ABC):
    # If so, `backbone` is a DINOv2. Training then caches its features.
    has_frozen_trunk: ClassVar[bool] = False
    learns_from_boxes: ClassVar[bool] = True
    has_own_weights: ClassVar[bool] = True  # if not, it is all pretrained parts, and does not train

    @property
    def compiles(self) -> bool:
        """Whether a CPU runs it compiled."""
        return self.has_frozen_trunk

    def fit(self, photo: np.ndarray, zoom: float) -> np.ndarray:
        """At the size at which the network sees it."""
        return self.config.size.fit(photo, zoom)

    @classmethod
    def check(cls, config: NetworkConfig, method: Method, sampling: Sampling) -> None:
        """Raise `WildsegError` for settings that it cannot train with."""

    @abstractmethod
    def build(self, *, pretrained: bool) -> Network:
        """With untrained heads. `pretrained=False` spares loading weights that will be replaced."""

    @abstractmethod
    def graphs(self, trained: Weights) -> list[Graph]:
        """Each after any that feeds it. `trained` holds what `build` gives."""

    @abstractmethod
    def read(self, runners: Runners, images: Iterable[np.ndarray]) -> Iterator[Reading]:
        """Images are (h, w, 3) uint8 RGB, from `fit`."""

    def config_for_export(self) -> NetworkConfig:
        return self.config


def family_of(config: NetworkConfig) -> type[Family]:
    return pkgutil.resolve_name(FAMILIES[config.architecture])
