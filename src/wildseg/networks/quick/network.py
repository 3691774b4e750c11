"""The quick network: the trainable heads on a frozen trunk."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from wildseg.networks.box_coding import scaled
from wildseg.networks.panoptic_fpn import BoxOutputs, Dense, Features, PanopticFPN, VoidTest
from wildseg.networks.pooling import pool_mean
from wildseg.networks.proposals import ProposalField, ProposalLoss
from wildseg.networks.quick.discriminant import Discriminant
from wildseg.networks.quick.finder import SHAPE_WIDTH, Finder
from wildseg.networks.quick.fine_pixels import FinePixels
from wildseg.networks.quick.likeness import shared_by_likeness
from wildseg.networks.quick.mask_head import MASK_SIZE, MaskHead
from wildseg.networks.quick.proposer import proposer_loss
from wildseg.networks.quick.pyramid import FINE_WIDTH, as_maps, doubled
from wildseg.networks.quick.scout import Scout
from wildseg.networks.quick.trunk import TAPPED_LAYERS, TOKEN_STRIDE, FrozenTrunk

CLASS_SPECIFIC = (
    "classifier.",
    "stuff.",
    "stuff_detail.",
    "discriminant.",
    "fine_pixels.output.",
)  # every other weight serves any classes

_CORE = 0.6  # the middle of a box is the part likeliest to lie on its object
TOKEN_SCALE = 0.25  # brings DINOv2's tokens to about unit variance
_CHANNEL_DROPOUT = 0.15


class QuickNetwork(PanopticFPN):
    mask_size = MASK_SIZE
    mask_margin = 1.25
    label_stride = 2
    thing_stride = TOKEN_STRIDE
    feature_names = ("tokens", "detail8", "detail4")
    map_names = ("tokens", "fine", "detail8", "detail4")

    def __init__(
        self, trunk: FrozenTrunk, class_outputs: int, pixel_outputs: int, background: int, has_scout: bool
    ) -> None:
        super().__init__()
        self.class_outputs = class_outputs
        self.background, self.layer_width = background, trunk.token_width
        token_width = TAPPED_LAYERS * trunk.token_width
        self.finder = Finder(token_width, trunk.detail_widths[1])
        self.scout = Scout(self.finder) if has_scout else None
        self.classifier = nn.Linear(SHAPE_WIDTH + token_width + trunk.token_width, class_outputs)
        self.masks = MaskHead(token_width, trunk.detail_widths)
        self.stuff = nn.Linear(token_width, pixel_outputs)
        self.stuff_detail = nn.Conv2d(FINE_WIDTH, pixel_outputs, 1)
        # With no things, the time that their heads would take goes to sharper pixels.
        self.fine_pixels = None if background else FinePixels(trunk.detail_widths[0], pixel_outputs)
        stuff_classes = pixel_outputs - 2
        self.discriminant = (
            Discriminant(token_width, stuff_classes) if background and stuff_classes > 1 else None
        )
        self.pixel_loss_stride = 8 if background else 4
        for output in (self.classifier, self.stuff, self.stuff_detail):
            nn.init.normal_(output.weight, std=0.001)
        self.to(memory_format=torch.channels_last)

    def dense(self, features: Features) -> Dense:
        tokens, detail8, detail4 = self._typed(features)
        looks = tokens[..., -self.layer_width :]
        gains = functional.dropout(
            torch.full_like(tokens[0, 0], TOKEN_SCALE), _CHANNEL_DROPOUT, self.training
        )
        tokens = tokens * gains
        levels = self.finder.pyramid(tokens, detail8)
        token_logits = self.stuff(tokens)
        if self.fine_pixels is None:  # PQ wants one class for a whole region; mIoU wants thin ones kept
            token_logits = shared_by_likeness(token_logits, looks)
        pixel_logits = doubled(as_maps(token_logits)) + self.stuff_detail(levels[0])
        if self.discriminant and self.discriminant.is_fitted:
            # The trained head says where stuff is, and the discriminant which stuff it is.
            which = doubled(as_maps(shared_by_likeness(self.discriminant(tokens), looks))).log_softmax(dim=1)
            stuff = pixel_logits[:, 1:-1].logsumexp(dim=1, keepdim=True) + which
            pixel_logits = torch.cat([pixel_logits[:, :1], stuff, pixel_logits[:, -1:]], dim=1)
        if self.fine_pixels:
            pixel_logits = doubled(pixel_logits) + self.fine_pixels(levels[0], detail4)
        maps = {"tokens": tokens, "fine": levels[0][0].contiguous()} | self.masks.detail_maps(
            detail8, detail4
        )
        return Dense(
            maps, pixel_logits[0], self.finder.thingness(tokens)[..., 0].float(), self.finder.proposer(levels)
        )

    def proposal_loss(self, field: ProposalField, truth_xyxy: Tensor, is_void: VoidTest) -> ProposalLoss:
        return proposer_loss(field, truth_xyxy, is_void)

    def box_features(self, images: list[Dense], boxes_xyxy: list[Tensor]) -> Tensor:
        cores, wholes = [], []
        for image, boxes in zip(images, boxes_xyxy, strict=True):
            cores.append(pool_mean(image.maps["tokens"], scaled(boxes, _CORE), TOKEN_STRIDE))
            wholes.append(pool_mean(image.maps["tokens"][..., -self.layer_width :], boxes, TOKEN_STRIDE))
        shapes = self.finder.shapes([image.maps["fine"] for image in images], boxes_xyxy)
        return torch.cat([shapes, torch.cat(wholes), torch.cat(cores)], dim=1)

    def box_outputs(self, features: Tensor, class_bias: Tensor | float = 0.0) -> BoxOutputs:
        geometry = self.finder.geometry(features[:, :SHAPE_WIDTH]).float()
        # P(class) = P(the box fits an object) * P(class | its looks). All classes share the first factor,
        # so a class needs few examples.
        fit = geometry[:, 1:2]
        log_probs = functional.logsigmoid(fit) + (self.classifier(features).float() + class_bias).log_softmax(
            1
        )
        is_background = torch.arange(log_probs.shape[1], device=fit.device) == self.background
        # ONNX has no logaddexp.
        with_misfit = torch.stack([log_probs, functional.logsigmoid(-fit).expand_as(log_probs)]).logsumexp(
            dim=0
        )
        log_probs = torch.where(is_background, with_misfit, log_probs)
        return BoxOutputs(
            log_probs, geometry[:, 0], geometry[:, 2:], features[:, -self.layer_width :].float()
        )

    def mask_logits(self, images: list[Dense], windows_xyxy: list[Tensor]) -> Tensor:
        pooled = map(self.masks.pooled, (image.maps for image in images), windows_xyxy)
        return self.masks(*(torch.cat(level) for level in zip(*pooled, strict=True)))

    def scouted(self, features: Features, count: int) -> tuple[Tensor, Tensor]:
        assert self.scout is not None
        tokens, detail8, _ = self._typed(features)
        return self.scout(tokens * TOKEN_SCALE, detail8, count)

    def _typed(self, features: Features) -> list[Tensor]:
        is_mixed = torch.is_autocast_enabled(self.stuff.weight.device.type)
        return [features[name] if is_mixed else features[name].float() for name in self.feature_names]
