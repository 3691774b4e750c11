"""The form of a network's input."""

import torch
from timm.data.constants import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor
from torch.nn import functional

from wildseg.networks.config import SIZE_MULTIPLE

_MEAN = 255 * torch.tensor(IMAGENET_DEFAULT_MEAN)
_STD = 255 * torch.tensor(IMAGENET_DEFAULT_STD)


def normalised(image: Tensor) -> Tensor:
    """(h, w, 3) or (N, h, w, 3) uint8 -> (N, 3, h, w) float32, channels last in memory."""
    batch = image[None] if image.ndim == 3 else image
    return ((batch.float() - _MEAN.to(image.device)) / _STD.to(image.device)).permute(0, 3, 1, 2)


def padded(maps: Tensor, multiple: int = SIZE_MULTIPLE, value: float = 0) -> Tensor:
    """Pad the last two axes, at their ends, to a multiple."""
    down, across = ((side + multiple - 1) // multiple * multiple - side for side in maps.shape[-2:])
    return functional.pad(maps, (0, across, 0, down), value=value)
