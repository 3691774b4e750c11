"""The quick network: the trainable heads on a frozen trunk."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional

from wildseg.core.evidence import MASK_MARGIN
from wildseg.networks.box_coding import scaled
from wildseg.networks.config import Blueprint
from wildseg.networks.fpn.network import BoxOutputs, Dense, PanopticFPN, VoidTest
from wildseg.networks.fpn.objective import FpnObjective
from wildseg.networks.fpn.proposals import ProposalField, ProposalLoss
from wildseg.networks.network import DataFacts, Features
from wildseg.networks.pooling import pool_mean
from wildseg.networks.quick.discriminant import Discriminant
from wildseg.networks.quick.finder import SHAPE_WIDTH, Finder
from wildseg.networks.quick.fine_pixels import FinePixels
from wildseg.networks.quick.likeness import shared_by_likeness
from wildseg.networks.quick.mask_head import MASK_SIZE, MaskHead
from wildseg.networks.quick.proposer import proposer_loss
from wildseg.networks.quick.pyramid import FINE_WIDTH, as_maps, doubled
from wildseg.networks.quick.scout import Scout
from wildseg.networks.quick.trunk import TAPPED_LAYERS, TOKEN_STRIDE, trunk_widths
from wildseg.networks.sampling import Sampling
from wildseg.networks.targets import Targets

_CORE = 0.6  # the middle of a box is the part likeliest to lie on its object
TOKEN_SCALE = 0.25  # brings DINOv2's tokens to about unit variance
_CHANNEL_DROPOUT = 0.15


class QuickNetwork(PanopticFPN):
    mask_size = MASK_SIZE
    mask_margin = MASK_MARGIN
    label_stride = 2
    thing_stride = TOKEN_STRIDE
    class_specific = ("classifier.", "stuff.", "stuff_detail.", "discriminant.", "fine_pixels.output.")

    def __init__(self, blueprint: Blueprint, *, has_scout: bool) -> None:
        super().__init__(blueprint)
        things, stuff = blueprint.classes.things, blueprint.classes.stuff
        self.layer_width, detail_widths = trunk_widths(
            blueprint.config.backbone, str(blueprint.config.detail)
        )
        token_width = TAPPED_LAYERS * self.layer_width
        self.finder = Finder(token_width, detail_widths[1])
        self.scout = Scout(self.finder) if has_scout else None
        self.classifier = nn.Linear(SHAPE_WIDTH + token_width + self.layer_width, self.class_outputs)
        self.masks = MaskHead(token_width, detail_widths)
        self.stuff = nn.Linear(token_width, self.pixel_outputs)
        self.stuff_detail = nn.Conv2d(FINE_WIDTH, self.pixel_outputs, 1)
        # With no things, the time that their heads would take goes to sharper pixels.
        self.fine_pixels = None if things else FinePixels(detail_widths[0], self.pixel_outputs)
        self.discriminant = Discriminant(token_width, len(stuff)) if things and len(stuff) > 1 else None
        self.pixel_loss_stride = 8 if things else 4
        for output in (self.classifier, self.stuff, self.stuff_detail):
            nn.init.normal_(output.weight, std=0.001)
        self.to(memory_format=torch.channels_last)

    def dense(self, features: Features) -> Dense:
        tokens, detail8, detail4 = (_typed(features[name]) for name in ("tokens", "detail8", "detail4"))
        last_layer = tokens[..., -self.layer_width :]
        gains = functional.dropout(
            torch.full_like(tokens[0, 0], TOKEN_SCALE), _CHANNEL_DROPOUT, self.training
        )
        tokens = tokens * gains
        levels = self.finder.pyramid(tokens, detail8)
        token_logits = self.stuff(tokens)
        if self.fine_pixels is None:  # PQ wants one class for a whole region; mIoU wants thin ones kept
            token_logits = shared_by_likeness(token_logits, last_layer)
        pixel_logits = doubled(as_maps(token_logits)) + self.stuff_detail(levels[0])
        if self.discriminant and self.discriminant.is_active:
            # The trained head says where stuff is, and the discriminant which stuff it is.
            which = doubled(as_maps(shared_by_likeness(self.discriminant(tokens), last_layer))).log_softmax(
                dim=1
            )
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

    def box_features(self, maps: list[Features], boxes_xyxy: list[Tensor]) -> Tensor:
        cores = []
        wholes = []
        for image, boxes in zip(maps, boxes_xyxy, strict=True):
            cores.append(pool_mean(image["tokens"], scaled(boxes, _CORE), TOKEN_STRIDE))
            wholes.append(pool_mean(image["tokens"][..., -self.layer_width :], boxes, TOKEN_STRIDE))
        shapes = self.finder.shapes([image["fine"] for image in maps], boxes_xyxy)
        return torch.cat([shapes, torch.cat(wholes), torch.cat(cores)], dim=1)

    def box_outputs(self, features: Tensor, class_bias: Tensor | float = 0.0) -> BoxOutputs:
        geometry = self.finder.geometry(features[:, :SHAPE_WIDTH]).float()
        # P(class) = P(the box fits an object) * P(class | its features). All classes share the first factor,
        # so a class needs few examples.
        fit = geometry[:, 1:2]
        log_probs = functional.logsigmoid(fit) + (self.classifier(features).float() + class_bias).log_softmax(
            1
        )
        is_background = torch.arange(log_probs.shape[1], device=fit.device) == len(
            self.blueprint.classes.things
        )
        # ONNX has no logaddexp.
        with_misfit = torch.stack([log_probs, functional.logsigmoid(-fit).expand_as(log_probs)]).logsumexp(
            dim=0
        )
        log_probs = torch.where(is_background, with_misfit, log_probs)
        return BoxOutputs(
            log_probs, geometry[:, 0], geometry[:, 2:], features[:, -self.layer_width :].float()
        )

    def mask_logits(self, maps: list[Features], windows_xyxy: list[Tensor]) -> Tensor:
        pooled = map(self.masks.pooled, maps, windows_xyxy, strict=True)
        return self.masks(*(torch.cat(level) for level in zip(*pooled, strict=True)))

    def run_scout(self, tokens: Tensor, detail8: Tensor) -> dict[str, Tensor]:
        assert self.scout is not None
        boxes, scores = self.scout(
            _typed(tokens) * TOKEN_SCALE, _typed(detail8), self.blueprint.config.proposals
        )
        return {"boxes_xyxy": boxes, "scores": scores}

    def objective(self, sampling: Sampling, data: DataFacts) -> FpnObjective:
        return FpnObjective(self, sampling, data, uses_dice=True)

    def continue_from(self, weights: dict[str, Tensor]) -> None:
        """A discriminant is fitted anew after training."""
        trained = {name: value for name, value in weights.items() if not name.startswith("discriminant.")}
        self.load_state_dict(trained, strict=False)

    def mirrored(self, features: Features) -> Features:
        flipped = {name: maps.flip(1) for name, maps in features.items()}
        # A strided convolution centres each cell on its first pixel, so mirroring moves it by one cell.
        for name in ("detail4", "detail8"):
            flipped[name] = torch.cat([flipped[name][:, :1], flipped[name][:, :-1]], dim=1)
        return flipped

    def after_step(self) -> None:
        if self.scout:
            self.scout.follow(self.finder, self.blueprint.config.scout_steps or 0)

    def after_training(
        self, examples: Iterable[tuple[Features, Targets]], in_time: Callable[[], bool]
    ) -> None:
        if self.discriminant:
            step = TOKEN_STRIDE // self.label_stride
            cells = slice(step // 2, None, 2 * step)  # a quarter of the cells stand for all
            images = (
                (TOKEN_SCALE * features["tokens"][::2, ::2].float(), targets.semantic[cells, cells].long())
                for features, targets in examples
            )
            self.discriminant.fit_if_scarce(images, in_time)

    def stored_weights(self) -> dict[str, Tensor]:
        """The scout never trains again, and half precision keeps a model under 20 MB."""
        weights = super().stored_weights()
        return weights | {
            name: value.half() for name, value in weights.items() if name.startswith("scout.finder.")
        }


def _typed(features: Tensor) -> Tensor:
    """Cached features are bfloat16."""
    return features if torch.is_autocast_enabled(features.device.type) else features.float()
