"""A pretrained classifier of crops."""

import torch
from torch import Tensor, nn

from wildseg.networks.pretrained import frozen, load_timm


class Classifier(nn.Module):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.network = frozen(load_timm(name))
        self.mean, self.std = (
            nn.Buffer(255 * torch.tensor(self.network.pretrained_cfg[key])) for key in ("mean", "std")
        )

    def forward(self, crops: Tensor) -> dict[str, Tensor]:
        """(N, s, s, 3) uint8 -> (N, K)."""
        pixels = ((crops.float() - self.mean) / self.std).permute(0, 3, 1, 2)
        return {"probs": self.network(pixels).float().softmax(dim=1)}
