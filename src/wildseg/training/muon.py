"""Muon for the hidden layers, and AdamW for the rest.

The Muons of torch and timm always orthogonalise in bfloat16. Where that is emulated, it takes seconds a step.
"""

import math
from typing import Any

import torch
from timm.optim.muon import zeropower_via_newtonschulz

from wildseg.runtime.devices import has_bfloat16

_MOMENTUM = 0.9
# Of Newton-Schulz's steps, from modded-nanogpt.
_COEFFICIENTS = [
    (4.0848, -6.8946, 2.9270),
    (3.9505, -6.3029, 2.6377),
    (3.7418, -5.5913, 2.3037),
    (2.8769, -3.1427, 1.2046),
]
_ADAMW_RMS = 0.2  # of an update, so that both take the same learning rate


class Muon(torch.optim.AdamW):
    """The groups that are marked `is_hidden` get Muon's update."""

    def __init__(self, groups: list[dict[str, Any]]) -> None:
        super().__init__(groups, betas=(0.9, 0.98))

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"] if group["is_hidden"] else ():
                if weight.grad is not None:
                    weight.mul_(1 - group["lr"] * group["weight_decay"])
                    weight.sub_(self._update(weight, weight.grad), alpha=group["lr"])
                    weight.grad = None  # so that AdamW passes it over
        super().step()

    def _update(self, weight: torch.Tensor, gradient: torch.Tensor) -> torch.Tensor:
        state = self.state[weight]
        if not state:
            state |= {"step": torch.zeros(()), "momentum": torch.zeros_like(weight)}
        momentum = state["momentum"].lerp_(gradient, 1 - _MOMENTUM)
        matrix = gradient.lerp(momentum, _MOMENTUM).flatten(1)  # Nesterov's
        dtype = torch.bfloat16 if has_bfloat16(weight.device) else torch.float32
        orthogonal = zeropower_via_newtonschulz(matrix, len(_COEFFICIENTS), _COEFFICIENTS, dtype=dtype)
        return orthogonal.reshape(weight.shape) * (_ADAMW_RMS * math.sqrt(max(matrix.shape)))
