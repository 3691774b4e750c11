"""The frozen part of the quick network: DINOv2 for meaning, a ResNet's first stages for detail."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from wildseg.networks.inputs import normalised, padded
from wildseg.networks.network import Features
from wildseg.networks.pretrained import frozen, load_timm_stages, load_transformers, unmasked
from wildseg.support.files import read_json
from wildseg.support.hub import CONFIG_FILE, fetch

TOKEN_STRIDE = 16
TAPPED_LAYERS = 3
_DETAIL_STAGES = (1, 2)


def trunk_widths(backbone: str, detail: str) -> tuple[int, list[int]]:
    """Of one layer's tokens, and of the detail at strides 4 and 8, without loading their weights."""
    token_width = read_json(fetch(backbone, [CONFIG_FILE]) / CONFIG_FILE)["hidden_size"]
    return token_width, load_timm_stages(detail, _DETAIL_STAGES, pretrained=False).feature_info.channels()


class FrozenTrunk(nn.Module):
    def __init__(self, backbone: str, detail: str) -> None:
        super().__init__()
        self.dino = unmasked(load_transformers("Dinov2Model", backbone))
        self.detail = load_timm_stages(detail, _DETAIL_STAGES).to(memory_format=torch.channels_last)
        depth = self.dino.config.num_hidden_layers
        self.taps = [max(round(depth * share), 1) for share in (7 / 12, 10 / 12, 1)]
        frozen(self)

    def forward(self, image: Tensor) -> Features:
        """(h, w, 3) uint8 -> "tokens", "detail8" and "detail4", each (rows, columns, C); or batches."""
        pixels = padded(normalised(image))
        rows, columns = (side // TOKEN_STRIDE for side in pixels.shape[2:])
        patch = self.dino.config.patch_size
        # Scaled so that one 14-pixel patch covers 16 pixels of the image.
        scaled = functional.interpolate(pixels, (rows * patch, columns * patch), mode="bilinear")
        layers = self.dino(scaled, output_hidden_states=True).hidden_states
        tokens = torch.cat([self.dino.layernorm(layers[tap][:, 1:]) for tap in self.taps], dim=2)
        detail4, detail8 = (maps.permute(0, 2, 3, 1) for maps in self.detail(pixels))
        features = {
            "tokens": tokens.view(-1, rows, columns, tokens.shape[2]),
            "detail8": detail8,
            "detail4": detail4,
        }
        return {name: (maps[0] if image.ndim == 3 else maps).contiguous() for name, maps in features.items()}
