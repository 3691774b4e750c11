"""What a method must supply. This half needs no torch; `Supervision` is the half that trains."""

import pkgutil
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np

from wildseg.methods import METHODS
from wildseg.methods.config import MethodConfig

if TYPE_CHECKING:
    from wildseg.methods.supervision import Supervision


class BoxScores(NamedTuple):
    """What a network says of N boxes."""

    known_probs: np.ndarray  # (N, C)
    other_probs: np.ndarray  # (N, 1 + extra): the background, then the method's own classes
    objectness: np.ndarray  # (N,)
    proposal_scores: np.ndarray  # (N,)


@dataclass(frozen=True)
class Method:
    config: MethodConfig

    supervised_by: ClassVar[str]  # its `Supervision`, as "module:name"
    finds_unknowns: ClassVar[bool] = True
    needs_rejection: ClassVar[bool] = True  # whether a known class's claim rules out an unknown object
    learns_objectness: ClassVar[bool] = False

    @property
    def extra_classes(self) -> int:
        """Outputs of the class head that follow the background."""
        return 0

    def unknown_scores(self, scores: BoxScores) -> np.ndarray:
        """(N,): what the second decision goes by."""
        return scores.proposal_scores

    def supervision(self, known_classes: int) -> Supervision:
        return pkgutil.resolve_name(self.supervised_by)(self.config, known_classes)


def open_method(config: MethodConfig) -> Method:
    return pkgutil.resolve_name(METHODS[config.name])(config)
