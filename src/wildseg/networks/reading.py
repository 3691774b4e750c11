"""What a network makes of one image, before anything is decided. Boxes are shares of the image's sides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from wildseg.core.evidence import PixelProbs


class Masks(NamedTuple):
    """As in `Objects`."""

    windows_xyxy: np.ndarray
    mask_probs: np.ndarray
    embeddings: np.ndarray


# Masks are dear, so they are made only for the rows of candidates that are asked for.
type MaskMaker = Callable[[np.ndarray], Masks]


@dataclass(frozen=True, eq=False)
class KnownCandidates:
    """From a known source: which class claims what."""

    boxes_xyxy: np.ndarray  # (N, 4)
    class_probs: np.ndarray  # (N, C), without the background
    masks: MaskMaker
    stuff_probs: np.ndarray | float = 0.0  # (N,): the best claim of a stuff class, if those compete

    @property
    def claims(self) -> np.ndarray:
        return np.maximum(self.class_probs.max(axis=1, initial=0), self.stuff_probs)

    def without(self, class_indices: Sequence[int]) -> KnownCandidates:
        """As if the source had never learnt these classes."""
        probs = self.class_probs.copy()
        probs[:, list(class_indices)] = 0
        return replace(self, class_probs=probs)


@dataclass(frozen=True, eq=False)
class FinderCandidates:
    """From the finder, which knows no classes: what is an object at all."""

    boxes_xyxy: np.ndarray  # (N, 4)
    objectness: np.ndarray  # (N,)
    masks: MaskMaker
    # (N,): how much each looks like one of the classes beside which the finder learnt
    familiarity: np.ndarray | float = 0.0


class Reading(ABC):
    """Where one head judges boxes for both, `known` and `found` give the very same array of boxes."""

    pixels: PixelProbs

    @abstractmethod
    def known(self) -> KnownCandidates: ...

    @abstractmethod
    def found(self) -> FinderCandidates: ...

    def masks_in(self, boxes_xyxy: np.ndarray) -> MaskMaker:
        """For a detector's boxes. A family that cannot draw them refuses a detector in `check`."""
        raise NotImplementedError
