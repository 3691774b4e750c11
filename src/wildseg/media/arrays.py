"""Images as other libraries hold them: torch's tensors, OpenCV's BGR frames, and batches."""

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from wildseg.media.images import ImageSource, read_image
from wildseg.support.errors import WildsegError

if TYPE_CHECKING:
    from torch import Tensor

type AnyImage = ImageSource | Tensor

_CHANNEL_COUNTS = (1, 3, 4)
_OVERSHOOT = 0.25  # bicubic resizing leaves values a little outside 0 to 1


def is_batch(given: Any) -> bool:
    if hasattr(given, "ndim"):
        return given.ndim == 4
    return isinstance(given, Iterable) and not isinstance(given, str | bytes | os.PathLike)


def as_photo(image: Any, *, bgr: bool = False) -> np.ndarray:
    """(H, W, 3) uint8 RGB. `bgr` is about arrays and tensors: a file knows its own colours."""
    if hasattr(image, "detach"):  # asking torch would import it
        image = _from_tensor(image.detach().cpu())
    if bgr and isinstance(image, np.ndarray) and image.shape[2:] in ((3,), (4,)):
        image = image.take([2, 1, 0, 3][: image.shape[2]], axis=2)
    return read_image(image)


def _from_tensor(tensor: Tensor) -> np.ndarray:
    if tensor.ndim == 3 and tensor.shape[0] in _CHANNEL_COUNTS:
        tensor = tensor.permute(1, 2, 0).squeeze(2)
    if tensor.is_floating_point():
        if not ((tensor >= -_OVERSHOOT) & (tensor <= 1 + _OVERSHOOT)).all():
            raise WildsegError(
                "a float image must have values from 0 to 1; scale it, and do not normalise it"
            )
        tensor = (tensor.float().clamp(0, 1) * 255).round().byte()
    return tensor.numpy()
