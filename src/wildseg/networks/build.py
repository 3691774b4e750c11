"""From a configuration to modules."""

import torch
from torch import nn

from wildseg.classes import ClassTable
from wildseg.networks.config import NetworkConfig
from wildseg.networks.panoptic_fpn import PanopticFPN
from wildseg.networks.quick.network import QuickNetwork
from wildseg.networks.quick.trunk import FrozenTrunk
from wildseg.networks.resnet.network import PixelTrunk, ResnetNetwork


def build_network(
    config: NetworkConfig,
    classes: ClassTable,
    class_outputs: int,
    device: torch.device,
    *,
    has_scout: bool = False,
) -> tuple[nn.Module, PanopticFPN]:
    """The frozen trunk (image -> features), and the Panoptic FPN whose weights a model folder stores."""
    background, pixel_outputs = len(classes.things), len(classes.stuff) + 2
    if config.architecture == "resnet":
        return PixelTrunk(device), ResnetNetwork(config.backbone, class_outputs, pixel_outputs).to(device)
    trunk = FrozenTrunk(config, device)
    return trunk, QuickNetwork(trunk, class_outputs, pixel_outputs, background, has_scout).to(device)
