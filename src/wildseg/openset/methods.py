"""The open-set methods: each is a way to treat void boxes, over the same network."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from wildseg.networks.panoptic_fpn import BoxOutputs
from wildseg.openset import losses
from wildseg.openset.config import MethodConfig
from wildseg.openset.void import Rois, Role, VoidMap


@dataclass(frozen=True)
class View:
    """Which sample an image of the batch shows, and how."""

    sample: int
    mirrored: bool
    size_hw: tuple[int, int]


class Method:
    """Void-ignorance, which the others build on: void boxes take no part in any loss."""

    trains_void = True  # as a semantic class, and by sparing proposals on it
    class_bias: Tensor | float = 0.0
    ready = True  # whether the network, as it is now, can be this method's result

    def __init__(self, config: MethodConfig, known_classes: int) -> None:
        self.config, self.background = config, known_classes

    def losses(self, outputs: BoxOutputs, rois: Rois) -> dict[str, Tensor]:
        labels = self.labels(rois)
        return {"class": losses.class_loss(outputs.class_logits[labels >= 0], labels[labels >= 0])}

    def labels(self, rois: Rois) -> Tensor:
        """(R,): each box's class, or a negative number to leave it out."""
        return rois.class_indices.masked_fill(rois.have(Role.BACKGROUND), self.background)

    def extra_truth(self, view: View, device: torch.device) -> list[Rois]:
        """Boxes that join the labelled ones when proposals are matched."""
        return []

    def extra_rois(self, view: View, void: VoidMap) -> list[Rois]:
        """Boxes that join the sampled ones."""
        return []

    def begin_step(self, progress: float, device: torch.device) -> None:
        pass

    def extra_samples(self) -> list[int]:
        """Samples to add to the next pass."""
        return []

    def observe(self, views: list[View], rois: list[Rois], embeddings: tuple[Tensor, ...]) -> None:
        """See one pass, image by image."""

    def end_step(self) -> None:
        pass

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        pass


class Supervised(Method):
    trains_void = False


class VoidBackground(Method):
    def labels(self, rois: Rois) -> Tensor:
        return super().labels(rois).masked_fill(rois.have(Role.VOID), self.background)


class VoidTrain(Method):
    def labels(self, rois: Rois) -> Tensor:
        return super().labels(rois).masked_fill(rois.have(Role.VOID), self.background + 1)


class VoidSuppression(Method):
    def losses(self, outputs: BoxOutputs, rois: Rois) -> dict[str, Tensor]:
        void_logits = outputs.class_logits[rois.have(Role.VOID, Role.COMPONENT)]
        suppression = losses.suppression_loss(void_logits, self.background)
        return super().losses(outputs, rois) | {"suppression": suppression}


class DualDecision(VoidSuppression):
    def extra_rois(self, view: View, void: VoidMap) -> list[Rois]:
        return [Rois.of(void.component_boxes(self.config.min_component_side), Role.COMPONENT)]

    def losses(self, outputs: BoxOutputs, rois: Rois) -> dict[str, Tensor]:
        logits, void = outputs.objectness_logits, rois.have(Role.VOID, Role.COMPONENT)
        deltas = torch.where(rois.have(Role.COMPONENT), self.config.component_delta, self.config.delta)
        accepted = logits[void & (logits.detach().sigmoid() >= deltas) & self.config.pseudo_labels]
        foreground, background = logits[rois.have(Role.FOREGROUND)], logits[rois.have(Role.BACKGROUND)]
        if self.config.objectness_loss == "fused":
            own = {"objectness": losses.fused_objectness_loss(foreground, background, accepted)}
        else:
            own = {
                "objectness": losses.objectness_loss(foreground, background),
                "pseudo_label": losses.pseudo_label_loss(accepted, int(void.sum())),
            }
        return super().losses(outputs, rois) | own
