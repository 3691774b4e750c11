"""What each baseline makes of void boxes."""

from torch import Tensor

from wildseg.methods import losses
from wildseg.methods.rois import NO_CLASS, Rois, Role
from wildseg.methods.supervision import Supervision


class ClosedSet(Supervision):
    trains_void = False


class VoidAsBackground(Supervision):
    def labels(self, rois: Rois) -> Tensor:
        return super().labels(rois).masked_fill(rois.have(Role.VOID), self.background)


class VoidAsClass(Supervision):
    def labels(self, rois: Rois) -> Tensor:
        return super().labels(rois).masked_fill(rois.have(Role.VOID), self.background + 1)


class SuppressedVoid(Supervision):
    def losses(self, class_logits: Tensor, objectness_logits: Tensor, rois: Rois) -> dict[str, Tensor]:
        is_unknown = rois.have(Role.FOREGROUND) & (rois.class_indices == NO_CLASS)
        void_logits = class_logits[rois.have(Role.VOID, Role.COMPONENT) | is_unknown]
        suppression = losses.suppression_loss(void_logits, self.background)
        return super().losses(class_logits, objectness_logits, rois) | {"suppression": suppression}
