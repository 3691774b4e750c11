"""Mask2Former: transformers' pixel and query decoders, on any of our backbones."""

from collections.abc import Collection
from typing import Any

import torch
from timm.data.constants import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn

from wildseg.core.classes import ClassTable
from wildseg.networks.config import Blueprint, NetworkConfig, QueryHeadConfig
from wildseg.networks.mask2former.backbones import BeitTrunk, PlainBeit, Swin, TransformersBackbone
from wildseg.networks.mask2former.objective import QueryObjective, QueryOutputs
from wildseg.networks.mask2former.vit_adapter import VitAdapter
from wildseg.networks.network import DataFacts, Network
from wildseg.networks.pretrained import load_timm, load_transformers, quiet_transformers
from wildseg.networks.sampling import Sampling

_IMAGENET = {"mean": IMAGENET_DEFAULT_MEAN, "std": IMAGENET_DEFAULT_STD}


class QueryNetwork(Network):
    class_specific = ("classifier.",)
    mean: Tensor
    std: Tensor

    def __init__(self, blueprint: Blueprint, *, pretrained: bool) -> None:
        super().__init__(blueprint)
        config = blueprint.config
        names = _row_names(blueprint.classes)
        if config.architecture == "transformers":
            whole = load_transformers("Mask2FormerForUniversalSegmentation", config.backbone)
            self.backbone: Any = TransformersBackbone(whole.model.pixel_level_module.encoder)
            colours = _IMAGENET
        else:
            self.backbone, colours = _timm_backbone(config, pretrained)
            whole = _untrained_decoders(config.head, self.backbone.channels)
        self.pixel_decoder = whole.model.pixel_level_module.decoder
        self.query_decoder = whole.model.transformer_module
        self.classifier = nn.Linear(whole.config.hidden_dim, len(names) + 1)
        self.objectness = nn.Linear(whole.config.hidden_dim, 1)
        if config.architecture == "transformers":
            their_names = [whole.config.id2label[row].strip() for row in range(whole.config.num_labels)]
            self.copy_classes(names, whole.class_predictor.state_dict(), their_names)
        for name in ("mean", "std"):
            self.register_buffer(name, 255 * torch.tensor(colours[name]), persistent=False)

    def normalised(self, image: Tensor) -> Tensor:
        """(h, w, 3) uint8 -> (3, h, w)."""
        return ((image - self.mean) / self.std).permute(2, 0, 1)

    def forward(self, pixels: Tensor) -> list[QueryOutputs]:
        """(B, 3, H, W) -> the outputs of the initial queries, and of each layer."""
        decoded = self.pixel_decoder(self.backbone(pixels))
        layers = self.query_decoder(decoded.multi_scale_features, decoded.mask_features)
        # These states have passed the final norm; `last_hidden_state` has not.
        states = (hidden.transpose(0, 1) for hidden in layers.intermediate_hidden_states)
        return [
            QueryOutputs(
                self.classifier(hidden).float(), masks, self.objectness(hidden)[..., 0].float(), hidden
            )
            for hidden, masks in zip(states, layers.masks_queries_logits, strict=True)
        ]

    def run_queries(self, image: Tensor, is_inside: Tensor) -> dict[str, Tensor]:
        """(H, W, 3) uint8 and (H, W) uint8, which is 0 on padding -> the last layer's `QueryOutputs`."""
        pixels = self.normalised(image.float()) * is_inside.float()
        return {name: batch[0] for name, batch in vars(self(pixels[None])[-1]).items()}

    def objective(self, sampling: Sampling, data: DataFacts) -> QueryObjective:
        return QueryObjective(self, sampling)

    def inherit(self, weights: dict[str, Tensor], classes: ClassTable) -> Collection[str]:
        """A later stage of one training: shared classes keep their rows, and nothing is slowed."""
        super().inherit(weights, classes)
        theirs = {name: weights[f"classifier.{name}"] for name in ("weight", "bias")}
        self.copy_classes(_row_names(self.blueprint.classes), theirs, _row_names(classes))
        return ()

    def layers_below_top(self, name: str) -> int:
        is_beit = isinstance(self.backbone, BeitTrunk)
        return self.backbone.layers_below_top(name.removeprefix("backbone.")) if is_beit else 0

    @torch.no_grad()
    def copy_classes(self, names: list[str], theirs: dict[str, Tensor], their_names: list[str]) -> None:
        """Take another class layer's rows for the classes that both have, and for no object."""
        places = {name: row for row, name in enumerate(their_names)}
        pairs = [(row, places[name]) for row, name in enumerate(names) if name in places] + [(-1, -1)]
        own_rows, their_rows = map(list, zip(*pairs, strict=True))
        for name, parameter in self.classifier.named_parameters():
            parameter[own_rows] = theirs[name][their_rows].to(parameter)


def _row_names(classes: ClassTable) -> list[str]:
    return [category.name for category in (*classes.things, *classes.stuff)]


def _timm_backbone(config: NetworkConfig, pretrained: bool) -> tuple[nn.Module, dict[str, Any]]:
    options: dict[str, Any] = {"pretrained": pretrained, "drop_path_rate": config.drop_path}
    if config.architecture == "swin":
        stages = load_timm(config.backbone, features_only=True, strict_img_size=False, **options)
        return Swin(stages), stages.pretrained_cfg
    vit = load_timm(config.backbone, img_size=config.crop, num_classes=0, **options)
    if config.architecture == "beit":
        return PlainBeit(vit), vit.pretrained_cfg
    return VitAdapter(vit, vit.blocks[0].attn.num_heads, config.drop_path), vit.pretrained_cfg


@quiet_transformers()
def _untrained_decoders(head: QueryHeadConfig, channels: list[int]) -> Any:
    """transformers builds and initialises decoders only within a whole model; its backbone is thrown away."""
    from transformers import Mask2FormerConfig, Mask2FormerForUniversalSegmentation, ResNetConfig

    stand_in = ResNetConfig(embedding_size=8, hidden_sizes=channels, depths=[1] * 4, out_indices=[1, 2, 3, 4])
    config = Mask2FormerConfig(
        backbone_config=stand_in,
        feature_size=head.width,
        mask_feature_size=head.width,
        hidden_dim=head.width,
        num_attention_heads=head.heads,
        num_queries=head.queries,
        encoder_layers=head.pixel_layers,
        decoder_layers=head.query_layers + 1,  # it counts the initial queries
        encoder_feedforward_dim=head.pixel_ffn,
        dim_feedforward=head.query_ffn,
    )
    return Mask2FormerForUniversalSegmentation(config)
