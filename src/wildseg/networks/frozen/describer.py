"""What an object looks like, apart from its surroundings: DINOv2's class token for its crop."""

from torch import Tensor, nn
from torch.nn import functional

from wildseg.networks.inputs import normalised
from wildseg.networks.pretrained import frozen, load_transformers, unmasked


class Describer(nn.Module):
    def __init__(self, backbone: str) -> None:
        super().__init__()
        self.dino = frozen(unmasked(load_transformers("Dinov2Model", backbone)))

    def forward(self, crops: Tensor) -> dict[str, Tensor]:
        """(N, s, s, 3) uint8 -> (N, D), unit length."""
        return {"embeddings": functional.normalize(self.dino(normalised(crops)).pooler_output.float(), dim=1)}
