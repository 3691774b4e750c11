"""A pretrained DETR as the source of known objects."""

import torch
from torch import Tensor, nn
from torchvision.ops import box_convert

from wildseg.networks.inputs import normalised
from wildseg.networks.pretrained import frozen, load_transformers, unmasked
from wildseg.support.errors import WildsegError


class Detector(nn.Module):
    def __init__(self, name: str, things: list[str]) -> None:
        super().__init__()
        self.detr = unmasked(load_transformers("DetrForObjectDetection", name))
        # By name from our side: DETR's spare slots have plausible names, but were never trained.
        slots = {label: int(slot) for slot, label in self.detr.config.id2label.items()}
        for thing in things:
            if thing not in slots:
                raise WildsegError(f"the detector {name} has no class {thing!r}")
        self.slots = [slots[thing] for thing in things]
        frozen(self).to(memory_format=torch.channels_last)

    def forward(self, image: Tensor) -> dict[str, Tensor]:
        """(h, w, 3) uint8 -> (Q, 4) corners as shares of the image, and (Q, C) class probabilities.

        A batch of images gives a batch of each.
        """
        hidden = self.detr.model(pixel_values=normalised(image)).last_hidden_state.float()
        hidden = hidden[0] if image.ndim == 3 else hidden
        with torch.autocast(image.device.type, enabled=False):
            probs = self.detr.class_labels_classifier(hidden).softmax(dim=-1)[..., self.slots]
            boxes = box_convert(self.detr.bbox_predictor(hidden).sigmoid(), "cxcywh", "xyxy")
        return {"boxes_xyxy": boxes.clamp(0, 1), "class_probs": probs}
