"""Void boxes that the objectness head believes in become its positives."""

import torch
from torch import Tensor

from wildseg.methods import losses
from wildseg.methods.baselines.supervision import SuppressedVoid
from wildseg.methods.rois import Rois, Role, VoidMap
from wildseg.methods.supervision import SampleView


class PseudoLabelledVoid(SuppressedVoid):
    def extra_rois(self, view: SampleView, void: VoidMap) -> list[Rois]:
        return [Rois.of(void.component_boxes(self.config.min_component_side), Role.COMPONENT)]

    def losses(self, class_logits: Tensor, objectness_logits: Tensor, rois: Rois) -> dict[str, Tensor]:
        logits = objectness_logits
        void = rois.have(Role.VOID, Role.COMPONENT)
        deltas = torch.where(rois.have(Role.COMPONENT), self.config.component_delta, self.config.delta)
        accepted = logits[void & (logits.detach().sigmoid() >= deltas) & self.config.pseudo_labels]
        foreground = logits[rois.have(Role.FOREGROUND)]
        background = logits[rois.have(Role.BACKGROUND)]
        if self.config.objectness_loss == "fused":
            own = {"objectness": losses.fused_objectness_loss(foreground, background, accepted)}
        else:
            own = {
                "objectness": losses.objectness_loss(foreground, background),
                "pseudo_label": losses.pseudo_label_loss(accepted, int(void.sum())),
            }
        return super().losses(class_logits, objectness_logits, rois) | own
