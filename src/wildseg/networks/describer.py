"""What an object looks like, apart from its surroundings: DINOv2's class token for its crop."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from wildseg.networks.inputs import compute_dtype, normalised
from wildseg.networks.pretrained import frozen, load_transformers

_BATCH = 32


class Describer(nn.Module):
    def __init__(self, backbone: str, device: torch.device, loaded: Any = None) -> None:
        """`loaded` is that backbone, if a trunk has it already."""
        super().__init__()
        self.device, self.dtype = device, compute_dtype(device)
        self.dino = loaded or frozen(load_transformers("Dinov2Model", backbone)).to(device, self.dtype)

    def forward(self, crops: Tensor) -> Tensor:
        """(N, s, s, 3) uint8 -> (N, D), unit length."""
        return functional.normalize(self.dino(normalised(crops).to(self.dtype)).pooler_output.float(), dim=1)

    @torch.no_grad()
    def describe(self, crops: np.ndarray) -> np.ndarray:
        batches = [
            self(batch.to(self.device)).cpu() for batch in torch.from_numpy(crops).split(_BATCH) if len(batch)
        ]
        return torch.cat([torch.zeros(0, self.dino.config.hidden_size), *batches]).numpy()
