"""The checkpoints' networks as graphs. Each takes an (h, w, 3) uint8 image."""

import torch
from timm.data.constants import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn

from wildseg.networks.preprocessing import processor_settings
from wildseg.networks.pretrained import frozen, load_transformers


class Pretrained(nn.Module):
    def __init__(self, name: str, class_name: str) -> None:
        super().__init__()
        settings = processor_settings(name)
        self.model = frozen(load_transformers(class_name, name).float())
        mean = settings.get("image_mean", IMAGENET_DEFAULT_MEAN)
        std = settings.get("image_std", IMAGENET_DEFAULT_STD)
        if not settings.get("do_normalize", True):
            mean, std = 0.0, 1.0
        self.mean = nn.Buffer(255 * torch.tensor(mean))
        self.std = nn.Buffer(255 * torch.tensor(std))

    def normalised(self, image: Tensor) -> Tensor:
        """(1, 3, h, w)."""
        return ((image.float() - self.mean) / self.std).permute(2, 0, 1)[None]


class PixelClassifier(Pretrained):
    def __init__(self, name: str) -> None:
        super().__init__(name, "SegformerForSemanticSegmentation")

    def forward(self, image: Tensor) -> dict[str, Tensor]:
        return {"logits": self.model(self.normalised(image)).logits[0]}


class Mask2FormerQueries(Pretrained):
    def __init__(self, name: str) -> None:
        super().__init__(name, "Mask2FormerForUniversalSegmentation")

    def forward(self, image: Tensor) -> dict[str, Tensor]:
        outputs = self.model(self.normalised(image))
        return {
            "class_probs": outputs.class_queries_logits[0].float().softmax(dim=1),
            "mask_logits": outputs.masks_queries_logits[0],
            "embeddings": outputs.transformer_decoder_last_hidden_state[0],
        }
