"""The frozen part of the quick network: DINOv2 for meaning, a ResNet's first stages for detail."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from wildseg.errors import WildsegError
from wildseg.networks.config import NetworkConfig
from wildseg.networks.inputs import compute_dtype, normalised, padded
from wildseg.networks.panoptic_fpn import Features
from wildseg.networks.pretrained import frozen, load_timm_stages, load_transformers

TOKEN_STRIDE = 16
TAPPED_LAYERS = 3


class FrozenTrunk(nn.Module):
    def __init__(self, config: NetworkConfig, device: torch.device) -> None:
        super().__init__()
        if config.detail is None:
            raise WildsegError("the quick network needs network.detail")
        self.dino = load_transformers("Dinov2Model", config.backbone)
        self.detail = load_timm_stages(config.detail, (1, 2)).to(memory_format=torch.channels_last)
        self.device, self.dtype = device, compute_dtype(device)
        self.token_width: int = self.dino.config.hidden_size
        self.detail_widths: list[int] = self.detail.feature_info.channels()
        depth = self.dino.config.num_hidden_layers
        self.taps = [max(round(depth * share), 1) for share in (7 / 12, 10 / 12, 1)]
        frozen(self).to(device, self.dtype)

    @torch.no_grad()
    def forward(self, image: Tensor) -> Features:
        """(h, w, 3) uint8 -> "tokens", "detail8" and "detail4", each (rows, columns, C); or batches."""
        pixels = padded(normalised(image.to(self.device)))
        rows, columns = (side // TOKEN_STRIDE for side in pixels.shape[2:])
        patch = self.dino.config.patch_size
        # Scaled so that one 14-pixel patch covers 16 pixels of the image.
        scaled = functional.interpolate(pixels, (rows * patch, columns * patch), mode="bilinear")
        with torch.autocast(self.device.type, enabled=False):
            layers = self.dino(scaled.to(self.dtype), output_hidden_states=True).hidden_states
            tokens = torch.cat([self.dino.layernorm(layers[tap][:, 1:]) for tap in self.taps], dim=2)
            detail4, detail8 = (maps.permute(0, 2, 3, 1) for maps in self.detail(pixels.to(self.dtype)))
        features = {
            "tokens": tokens.view(-1, rows, columns, TAPPED_LAYERS * self.token_width),
            "detail8": detail8,
            "detail4": detail4,
        }
        return {name: (maps[0] if image.ndim == 3 else maps).contiguous() for name, maps in features.items()}


def mirrored(features: Features) -> Features:
    """Nearly the features of the mirrored (padded) image, without another pass."""
    flipped = {name: maps.flip(1) for name, maps in features.items()}
    # A strided convolution centres each cell on its first pixel, so mirroring moves it by one cell.
    for name in ("detail4", "detail8"):
        flipped[name] = torch.cat([flipped[name][:, :1], flipped[name][:, :-1]], dim=1)
    return flipped
