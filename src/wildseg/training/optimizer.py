"""The optimiser and its learning rate over time."""

from collections.abc import Collection

import torch
from torch import nn

from wildseg.networks.network import Network
from wildseg.training.muon import Muon
from wildseg.training.recipe import Schedule

_INHERITED_RATE = 0.3  # weights that start from a trained model move more slowly, so as not to forget
_MIN_HIDDEN_WIDTH = 32


def build_optimizer(
    network: Network, schedule: Schedule, inherited: Collection[str]
) -> torch.optim.Optimizer:
    groups: dict[tuple[float, float, bool], list[nn.Parameter]] = {}
    for module_name, module in network.named_modules():
        for name, parameter in module.named_parameters(module_name, recurse=False):
            if parameter.requires_grad:
                rate = schedule.learning_rate * (_INHERITED_RATE if name in inherited else 1)
                rate *= schedule.layer_decay ** network.layers_below_top(name)
                is_spared = isinstance(module, nn.GroupNorm | nn.LayerNorm) or (
                    parameter.ndim == 1 and not schedule.decay_biases
                )
                decay = 0.0 if is_spared else schedule.weight_decay
                is_matrix = parameter.ndim > 1 and len(parameter) >= _MIN_HIDDEN_WIDTH
                is_hidden = is_matrix and not name.startswith(network.class_specific)
                groups.setdefault((rate, decay, is_hidden), []).append(parameter)
    listed = [
        {"params": members, "lr": rate, "peak_lr": rate, "weight_decay": decay, "is_hidden": is_hidden}
        for (rate, decay, is_hidden), members in groups.items()
    ]
    if schedule.optimizer == "sgd":
        return torch.optim.SGD(listed, momentum=0.9)
    if schedule.optimizer == "adamw":
        return torch.optim.AdamW(listed, betas=(0.9, 0.999), fused=True)
    return Muon(listed)


def rate_factor(schedule: Schedule, step: int, progress: float) -> float:
    """The share of the peak rate, at `progress` from 0 to 1."""
    warmup = min(0.001 + 0.999 * step / schedule.warmup_steps, 1.0) if schedule.warmup_steps else 1.0
    if schedule.drops:
        return warmup * 0.1 ** sum(progress >= drop for drop in schedule.drops)
    return warmup * min((1 - progress) / max(1 - schedule.hold, 1e-9), 1.0)
