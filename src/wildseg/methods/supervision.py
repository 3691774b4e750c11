"""How a method trains the per-box heads."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from wildseg.methods import losses
from wildseg.methods.config import MethodConfig
from wildseg.methods.rois import Rois, Role, VoidMap
from wildseg.support.processes import Team


@dataclass(frozen=True)
class SampleView:
    """Which sample an image of the batch shows, and how."""

    sample: int
    mirrored: bool
    size_hw: tuple[int, int]


class Supervision:
    """Void-ignorance, which the others build on: void boxes take no part in any loss."""

    trains_void = True  # as a semantic class, and by sparing proposals on it
    class_bias: Tensor | float = 0.0
    class_weights: Tensor | None = None
    ready = True  # whether the network, as it is now, can be this method's result

    def __init__(self, config: MethodConfig, known_classes: int) -> None:
        self.config = config
        self.background = known_classes

    def losses(self, class_logits: Tensor, objectness_logits: Tensor, rois: Rois) -> dict[str, Tensor]:
        labels = self.labels(rois)
        return {
            "class": losses.class_loss(class_logits[labels >= 0], labels[labels >= 0], self.class_weights)
        }

    def labels(self, rois: Rois) -> Tensor:
        """(R,): each box's class, or a negative number to leave it out."""
        return rois.class_indices.masked_fill(rois.have(Role.BACKGROUND), self.background)

    def extra_truth(self, view: SampleView, device: torch.device) -> list[Rois]:
        """Boxes that join the labelled ones when proposals are matched."""
        return []

    def extra_rois(self, view: SampleView, void: VoidMap) -> list[Rois]:
        """Boxes that join the sampled ones."""
        return []

    def begin_step(self, progress: float, device: torch.device) -> None:
        pass

    def extra_samples(self) -> list[int]:
        """Samples to add to the next pass."""
        return []

    def observe(self, views: list[SampleView], rois: list[Rois], embeddings: tuple[Tensor, ...]) -> None:
        """See one pass, image by image."""

    def end_step(self, team: Team) -> None:
        pass

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        pass
