"""What every network offers, whether it finds objects by boxes or by queries."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from wildseg.classes import ClassTable
from wildseg.evidence import Objects, PixelProbs
from wildseg.networks.config import NetworkConfig
from wildseg.openset.config import MethodName
from wildseg.openset.decision import Candidates, Thresholds


class Reading(ABC):
    """One image's pass. Objects can then be decided at any thresholds, and only they get masks."""

    pixels: PixelProbs

    @abstractmethod
    def candidates(self, forgotten: Sequence[int] = ()) -> Candidates:
        """`forgotten` lists things to treat as never taught, so that they can stand in for unknown ones."""

    @abstractmethod
    def objects(self, candidates: Candidates, thresholds: Thresholds) -> Objects: ...


@dataclass(frozen=True)
class Reader(ABC):
    """A network with all that is needed to run it."""

    config: NetworkConfig
    method: MethodName
    classes: ClassTable

    @abstractmethod
    def read(self, image: np.ndarray, scale: float = 1.0) -> Reading:
        """`image` is (H, W, 3) uint8 RGB; `scale` multiplies the size at which the network sees it."""

    @property
    def batch_size(self) -> int:
        """How many images `read_batch` does best with."""
        return 1

    def read_batch(self, images: Sequence[np.ndarray]) -> Iterator[Reading]:
        return map(self.read, images)
