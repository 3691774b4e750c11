"""SigLIP's two halves, which embed crops and texts in one space."""

from torch import Tensor, nn
from torch.nn import functional

from wildseg.networks.pretrained import frozen, load_transformers, unmasked


class CropEncoder(nn.Module):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.network = frozen(unmasked(load_transformers("SiglipVisionModel", name)))

    def forward(self, crops: Tensor) -> dict[str, Tensor]:
        """(N, s, s, 3) uint8 -> (N, D), unit length."""
        pixels = (crops.float() / 127.5 - 1).permute(0, 3, 1, 2)
        return {"embeddings": functional.normalize(self.network(pixels).pooler_output.float(), dim=1)}


class TextEncoder(nn.Module):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.network = frozen(unmasked(load_transformers("SiglipTextModel", name)))

    def forward(self, tokens: Tensor) -> dict[str, Tensor]:
        """(N, T) int64 -> (N, D), unit length. It was trained to attend to the padding too."""
        return {"embeddings": functional.normalize(self.network(tokens).pooler_output.float(), dim=1)}
