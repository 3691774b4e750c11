"""The paper's network: Panoptic FPN on a ResNet, trained end to end."""

import torch
from timm.utils import freeze
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import FeaturePyramidNetwork, roi_align
from torchvision.ops.feature_pyramid_network import LastLevelMaxPool

from wildseg.networks.box_coding import centred
from wildseg.networks.config import Blueprint
from wildseg.networks.fpn.network import BoxOutputs, Dense, PanopticFPN, VoidTest
from wildseg.networks.fpn.objective import FpnObjective
from wildseg.networks.fpn.proposals import ProposalField, ProposalLoss
from wildseg.networks.inputs import normalised, padded
from wildseg.networks.network import DataFacts, Features
from wildseg.networks.pretrained import load_timm_stages
from wildseg.networks.resnet.rpn import RPN, rpn_loss
from wildseg.networks.sampling import Sampling

_WIDTH = 256
_BOX_WIDTH = 1024
_SEMANTIC_WIDTH = 128
_LEVELS = ("p2", "p3", "p4", "p5")


class PixelTrunk(nn.Module):
    """Nothing is frozen ahead of this network: its features are the pixels."""

    def forward(self, image: Tensor) -> Features:
        return {"pixels": padded(normalised(image))}


class ResnetNetwork(PanopticFPN):
    mask_size = 28
    mask_margin = 1.0
    pixel_loss_stride = 1
    thing_stride = 4
    class_specific = ("classifier.", "semantic.")

    def __init__(self, blueprint: Blueprint, *, pretrained: bool) -> None:
        super().__init__(blueprint)
        self.backbone = load_timm_stages(blueprint.config.backbone, (1, 2, 3, 4), pretrained=pretrained)
        freeze(self.backbone)  # turns every BatchNorm into a fixed scale and shift
        for stage in (self.backbone.layer2, self.backbone.layer3, self.backbone.layer4):
            stage.requires_grad_(True)
        self.fpn = FeaturePyramidNetwork(self.backbone.feature_info.channels(), _WIDTH, LastLevelMaxPool())
        self.rpn = RPN(_WIDTH)
        self.box_head = nn.Sequential(
            nn.Flatten(),
            nn.Linear(_WIDTH * 7 * 7, _BOX_WIDTH),
            nn.ReLU(),
            nn.Linear(_BOX_WIDTH, _BOX_WIDTH),
            nn.ReLU(),
        )
        self.classifier = _started(nn.Linear(_BOX_WIDTH, self.class_outputs), std=0.01)
        self.objectness = _started(nn.Linear(_BOX_WIDTH, 1), std=0.01)
        self.deltas = _started(nn.Linear(_BOX_WIDTH, 4), std=0.001)
        self.mask_head = nn.Sequential(
            *(nn.Sequential(_started(nn.Conv2d(_WIDTH, _WIDTH, 3, padding=1)), nn.ReLU()) for _ in range(4)),
            _started(nn.ConvTranspose2d(_WIDTH, _WIDTH, 2, stride=2)),
            nn.ReLU(),
            _started(nn.Conv2d(_WIDTH, 1, 1), std=0.001),
        )
        self.semantic_paths = nn.ModuleList(_semantic_path(doublings) for doublings in range(len(_LEVELS)))
        self.semantic = _started(nn.Conv2d(_SEMANTIC_WIDTH, self.pixel_outputs, 1))
        self.thingness = _started(nn.Conv2d(_SEMANTIC_WIDTH, 1, 1), std=0.001)
        self.to(memory_format=torch.channels_last)

    def objective(self, sampling: Sampling, data: DataFacts) -> FpnObjective:
        uses_dice = not self.blueprint.classes.things  # the paper has none
        return FpnObjective(self, sampling, data, uses_dice=uses_dice)

    def dense(self, features: Features) -> Dense:
        levels = self.fpn(dict(zip(_LEVELS, self.backbone(features["pixels"]), strict=True)))
        summed = sum(path(levels[name]) for path, name in zip(self.semantic_paths, _LEVELS, strict=True))
        thing_logits = self.thingness(summed)[0, 0].float()
        return Dense(levels, self.semantic(summed)[0], thing_logits, self.rpn(list(levels.values())))

    def proposal_loss(self, field: ProposalField, truth_xyxy: Tensor, is_void: VoidTest) -> ProposalLoss:
        return rpn_loss(field, truth_xyxy, is_void)

    def box_features(self, maps: list[Features], boxes_xyxy: list[Tensor]) -> Tensor:
        return self.box_head(_align(maps, boxes_xyxy, 7))

    def box_outputs(self, features: Tensor, class_bias: Tensor | float = 0.0) -> BoxOutputs:
        class_logits = self.classifier(features).float()
        objectness = self.objectness(features).float()
        return BoxOutputs(
            class_logits + class_bias, objectness[:, 0], self.deltas(features).float(), features.float()
        )

    def mask_logits(self, maps: list[Features], windows_xyxy: list[Tensor]) -> Tensor:
        return self.mask_head(_align(maps, windows_xyxy, self.mask_size // 2))[:, 0].float()


def _align(maps: list[Features], boxes_xyxy: list[Tensor], bins: int) -> Tensor:
    """Half-pixel aligned RoIAlign, each box from the level that suits its size."""
    pooled = []
    for image, boxes in zip(maps, boxes_xyxy, strict=True):
        levels = (4 + (centred(boxes)[1].prod(dim=1).sqrt() / 224 + 1e-8).log2()).floor().clamp(2, 5)
        grids = boxes.new_zeros(())
        for level, name in enumerate(_LEVELS, 2):
            # Other levels' boxes are made empty and not left out, so that no shape depends on the data.
            here = (levels == level)[:, None]
            rois = functional.pad(torch.where(here, boxes, 0), (1, 0))
            aligned = roi_align(image[name].float(), rois, bins, 2.0**-level, sampling_ratio=0, aligned=True)
            grids = torch.where(here[..., None, None], aligned, grids)
        pooled.append(grids)
    return torch.cat(pooled)


def _semantic_path(doublings: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for block in range(max(doublings, 1)):
        conv = nn.Conv2d(_SEMANTIC_WIDTH if block else _WIDTH, _SEMANTIC_WIDTH, 3, padding=1, bias=False)
        layers += [_started(conv), nn.GroupNorm(32, _SEMANTIC_WIDTH), nn.ReLU()]
        if doublings:
            layers.append(nn.Upsample(scale_factor=2, mode="bilinear"))
    return nn.Sequential(*layers)


def _started(layer: nn.Linear | nn.Conv2d | nn.ConvTranspose2d, std: float | None = None) -> nn.Module:
    if std is None:
        nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")
    else:
        nn.init.normal_(layer.weight, std=std)
    if layer.bias is not None:
        nn.init.zeros_(layer.bias)
    return layer
