"""Where networks run, and the form of their input."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from wildseg.errors import WildsegError, reason
from wildseg.media.resizing import resize
from wildseg.networks.config import SIZE_MULTIPLE

_MEAN = torch.tensor([123.675, 116.28, 103.53])
_STD = torch.tensor([58.395, 57.12, 57.375])
_FULL_PRECISION = ContextVar("full_precision", default=False)


def choose_device(name: str | None = None) -> torch.device:
    try:
        return torch.empty(0, device=name or ("cuda" if torch.cuda.is_available() else "cpu")).device
    except (RuntimeError, AssertionError) as error:
        raise WildsegError(f"cannot use the device {name!r} ({reason(error)})") from error


def compute_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the processor has instructions for it; emulated, it is slower than float32."""
    if _FULL_PRECISION.get():
        native = False
    elif device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


@contextmanager
def full_precision() -> Iterator[None]:
    """Networks that are built and run within it keep float32 throughout, as export needs."""
    token = _FULL_PRECISION.set(True)
    try:
        yield
    finally:
        _FULL_PRECISION.reset(token)


def autocast(device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=compute_dtype(device) == torch.bfloat16)


def resized(image: np.ndarray, size_hw: tuple[int, int]) -> Tensor:
    """(h, w, 3) uint8."""
    return torch.from_numpy(resize(image, size_hw))


def normalised(image: Tensor) -> Tensor:
    """(h, w, 3) or (N, h, w, 3) uint8 -> (N, 3, h, w) float32, channels last in memory."""
    batch = image[None] if image.ndim == 3 else image
    return ((batch.float() - _MEAN.to(image.device)) / _STD.to(image.device)).permute(0, 3, 1, 2)


def padded(maps: Tensor, multiple: int = SIZE_MULTIPLE, value: float = 0) -> Tensor:
    """Pad the last two axes, at their ends, to a multiple."""
    down, across = ((side + multiple - 1) // multiple * multiple - side for side in maps.shape[-2:])
    return functional.pad(maps, (0, across, 0, down), value=value)
