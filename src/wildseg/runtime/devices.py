"""Where torch runs, and at what precision."""

import torch

from wildseg.support.errors import WildsegError, reason
from wildseg.support.processes import own_gpu


def choose_device(name: str | None = None) -> torch.device:
    """Under torchrun, "cuda" is the process's own GPU, on whichever thread it is asked for."""
    if name in (None, "cuda") and torch.cuda.is_available():
        return torch.device("cuda", own_gpu(torch.cuda.device_count()))
    try:
        return torch.empty(0, device=name or "cpu").device
    except (RuntimeError, AssertionError) as error:
        raise WildsegError(f"cannot use the device {name!r} ({reason(error)})") from error


def has_bfloat16(device: torch.device) -> bool:
    """Instructions for it, that is; emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def autocast(device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device))
