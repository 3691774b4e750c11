"""What an object or a stuff segment needs in order to be reported."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from wildseg.core.evidence import UNKNOWN_INDEX
from wildseg.support.settings import Amount, Count, Range, Share


@dataclass(frozen=True)
class Thresholds:
    """Defaults are the paper's."""

    known: Share = 0.5  # the class probability of a known object
    reject: Share | None = 0.05  # only a candidate with no class above this may be unknown; with none, any
    objectness: Share = 0.45  # and is unknown above this
    familiar_share: Share = 0.0  # of the image: a familiar object this small loses half of its unknown score
    stuff_score: Share = 0.0  # the mean probability of a stuff segment
    stuff_pixels: Count = 4096  # its area, in pixels of the original image
    stuff_share: Share = 0.0  # and as a share of the image
    stuff_odds: Annotated[float, Range(1)] = 1.0  # above 1, stuff is painted last, and favoured so
    small_first: Amount = 0.0  # in the merge's order, the score that an object loses for each e-fold of area
    mask_weight: Amount = 0.0  # how much a crisp mask adds to an object's log-odds, and a hazy one takes

    def accepts(self, class_indices: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return np.where(class_indices == UNKNOWN_INDEX, scores > self.objectness, scores >= self.known)

    def accepts_stuff(self, score: float, area: float, image_area: int) -> bool:
        return score >= self.stuff_score and area >= max(self.stuff_pixels, self.stuff_share * image_area)

    def for_doubtful(self) -> Thresholds:
        """Lower, for objects whose doubt may yet be settled. The same candidates count as rejected."""
        known = (
            self.known / 2
            if self.reject is None
            else min(max(self.known / 2, self.reject + 1e-3), self.known)
        )
        return replace(self, known=known, objectness=0.7 * self.objectness if self.objectness < 1 else 1.0)

    def without_unknowns(self) -> Thresholds:
        return replace(self, objectness=1.0)

    def keeping_all_stuff(self) -> Thresholds:
        return replace(self, stuff_score=0, stuff_pixels=0, stuff_share=0, stuff_odds=1)
