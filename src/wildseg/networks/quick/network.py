"""The quick network: the trainable heads on a frozen trunk."""

from collections.abc import Callable, Collection, Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional

from wildseg.core.classes import UNKNOWN_NAME, ClassTable
from wildseg.core.evidence import MASK_MARGIN
from wildseg.methods.rois import VoidMap
from wildseg.networks.box_coding import scaled
from wildseg.networks.config import Blueprint
from wildseg.networks.fpn.network import BoxOutputs, Dense, PanopticFPN, VoidTest
from wildseg.networks.fpn.objective import FpnObjective
from wildseg.networks.fpn.proposals import ProposalField, ProposalLoss
from wildseg.networks.network import DataFacts, Features
from wildseg.networks.pooling import pool_mean
from wildseg.networks.quick.discriminant import Discriminant
from wildseg.networks.quick.finder import Finder, peaks
from wildseg.networks.quick.finder_loss import finder_losses
from wildseg.networks.quick.finder_targets import FinderTargets
from wildseg.networks.quick.fine_pixels import FinePixels
from wildseg.networks.quick.likeness import shared_by_likeness
from wildseg.networks.quick.locator import SHAPE_WIDTH, Locator
from wildseg.networks.quick.mask_head import MASK_SIZE, MaskHead
from wildseg.networks.quick.presence import Presence
from wildseg.networks.quick.proposer import proposer_loss
from wildseg.networks.quick.pyramid import FINE_WIDTH, as_maps, doubled
from wildseg.networks.quick.scout import Scout
from wildseg.networks.quick.trunk import TAPPED_LAYERS, TOKEN_STRIDE, trunk_widths
from wildseg.networks.sampling import Sampling
from wildseg.networks.targets import Targets

_CORE = 0.6  # the middle of a box is the part likeliest to lie on its object
TOKEN_SCALE = 0.25  # brings DINOv2's tokens to about unit variance
_CHANNEL_DROPOUT = 0.15
_SEEDS = 100


class QuickNetwork(PanopticFPN):
    mask_size = MASK_SIZE
    mask_margin = MASK_MARGIN
    label_stride = 2
    thing_stride = TOKEN_STRIDE
    class_specific = (
        "classifier.",
        "stuff.",
        "stuff_detail.",
        "presence.",
        "discriminant.",
        "fine_pixels.output.",
    )

    def __init__(self, blueprint: Blueprint, *, finder_width: int | None, has_scout: bool) -> None:
        super().__init__(blueprint)
        things, stuff = blueprint.classes.things, blueprint.classes.stuff
        self.layer_width, detail_widths = trunk_widths(
            blueprint.config.backbone, str(blueprint.config.detail)
        )
        token_width = TAPPED_LAYERS * self.layer_width
        self.locator = Locator(token_width, detail_widths[1])
        self.finder = Finder(token_width, detail_widths, finder_width) if finder_width else None
        self.scout = Scout(token_width, detail_widths[1]) if has_scout else None
        self._inherits_finder = False
        self.classifier = nn.Linear(SHAPE_WIDTH + token_width + self.layer_width, self.class_outputs)
        self.masks = MaskHead(token_width, detail_widths)
        self.stuff = nn.Linear(token_width, self.pixel_outputs)
        self.stuff_detail = nn.Conv2d(FINE_WIDTH, self.pixel_outputs, 1)
        # With no things, the time that their heads would take goes to sharper pixels.
        self.fine_pixels = None if things else FinePixels(detail_widths[0], self.pixel_outputs)
        self.discriminant = Discriminant(token_width, len(stuff)) if things and len(stuff) > 1 else None
        has_presence = blueprint.config.presence and things and stuff
        self.presence = Presence(token_width, len(stuff)) if has_presence else None
        self.pixel_loss_stride = 8 if things else 4
        for output in (self.classifier, self.stuff, self.stuff_detail):
            nn.init.normal_(output.weight, std=0.001)
        self.to(memory_format=torch.channels_last)

    def dense(self, features: Features) -> Dense:
        tokens, detail8, detail4 = self._inputs(features)
        last_layer = _typed(features["tokens"][..., -self.layer_width :])
        levels = self.locator.pyramid(tokens, detail8)
        pixel_logits = self._pixel_logits(tokens, last_layer, levels[0], detail4)
        # Where stuff is too scarce for a trained head, it is too scarce for its judge.
        presence = (
            self.presence(pixel_logits, tokens) if self.presence and not self._is_stuff_scarce else None
        )
        maps = {"tokens": tokens, "fine": levels[0][0].contiguous()}
        return Dense(
            maps | self.masks.detail_maps(detail8, detail4),
            pixel_logits,
            self.locator.thingness(tokens)[..., 0].float(),
            self.locator.proposer(levels),
            presence,
        )

    def proposal_loss(self, field: ProposalField, truth_xyxy: Tensor, is_void: VoidTest) -> ProposalLoss:
        return proposer_loss(field, truth_xyxy, is_void)

    def box_features(self, maps: list[Features], boxes_xyxy: list[Tensor]) -> Tensor:
        cores = []
        wholes = []
        for image, boxes in zip(maps, boxes_xyxy, strict=True):
            cores.append(pool_mean(image["tokens"], scaled(boxes, _CORE), TOKEN_STRIDE))
            wholes.append(pool_mean(image["tokens"][..., -self.layer_width :], boxes, TOKEN_STRIDE))
        shapes = self.locator.shapes([image["fine"] for image in maps], boxes_xyxy)
        return torch.cat([shapes, torch.cat(wholes), torch.cat(cores)], dim=1)

    def box_outputs(self, features: Tensor, class_bias: Tensor | float = 0.0) -> BoxOutputs:
        geometry = self.locator.geometry(features[:, :SHAPE_WIDTH]).float()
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

    def own_losses(self, features: Features, targets: Targets, void: VoidMap) -> dict[str, Tensor]:
        if self.finder is None or self.borrows_finder:
            return {}
        maps = self.finder.maps(*self._inputs(features))
        return finder_losses(self.finder, maps, FinderTargets.of(targets, void.void, void.stride))

    def run_finder(self, **features: Tensor) -> dict[str, Tensor]:
        assert self.finder is not None
        maps = self.finder.maps(*self._inputs(features))
        growths, verdicts = self.finder.grow(maps, peaks(maps.heat, _SEEDS))
        return {
            "boxes_xyxy": growths[-1].boxes_xyxy,
            "fit": verdicts.fit.sigmoid(),
            "kinds": verdicts.kinds.softmax(dim=1),
        }

    def run_scout(self, tokens: Tensor, detail8: Tensor) -> dict[str, Tensor]:
        assert self.scout is not None
        boxes, scores = self.scout(
            _typed(tokens) * TOKEN_SCALE, _typed(detail8), self.blueprint.config.proposals
        )
        return {"boxes_xyxy": boxes, "scores": scores}

    def objective(self, sampling: Sampling, data: DataFacts) -> FpnObjective:
        # A few photos could only narrow an inherited finder, unless they show what it is to find.
        self.borrows_finder = self._inherits_finder and not data.class_counts.get(UNKNOWN_NAME)
        if self.finder:
            self.finder.requires_grad_(not self.borrows_finder)
        return FpnObjective(self, sampling, data, uses_dice=True)

    def inherit(self, weights: dict[str, Tensor], classes: ClassTable) -> Collection[str]:
        self._inherits_finder = any(name.startswith("finder.") for name in weights)
        return super().inherit(weights, classes)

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
        """Half precision is enough for the finder, and keeps a model under 20 MB."""
        weights = super().stored_weights()
        return weights | {name: value.half() for name, value in weights.items() if name.startswith("finder.")}

    @property
    def _is_stuff_scarce(self) -> bool:
        return bool(self.discriminant and self.discriminant.is_active)

    def _pixel_logits(self, tokens: Tensor, last_layer: Tensor, level8: Tensor, detail4: Tensor) -> Tensor:
        if self.fine_pixels:  # mIoU wants thin regions kept
            coarse = doubled(as_maps(self.stuff(tokens))) + self.stuff_detail(level8)
            return (doubled(coarse) + self.fine_pixels(level8, detail4))[0]

        def as_regions(logits: Tensor) -> Tensor:
            """PQ wants one class for a whole region."""
            return doubled(as_maps(shared_by_likeness(logits, last_layer)))[0]

        logits = as_regions(self.stuff(tokens)) + self.stuff_detail(level8)[0]
        if self.discriminant and self._is_stuff_scarce:
            # The trained head says where stuff is, and the discriminant which stuff it is.
            which = as_regions(self.discriminant(tokens)).log_softmax(dim=0)
            return torch.cat([logits[:1], logits[1:-1].logsumexp(dim=0) + which, logits[-1:]])
        return logits

    def _inputs(self, features: Features) -> tuple[Tensor, Tensor, Tensor]:
        """The tokens, scaled, and the detail at strides 8 and 4. Training drops some of the channels."""
        tokens, detail8, detail4 = (_typed(features[name]) for name in ("tokens", "detail8", "detail4"))
        gains = torch.full_like(tokens[0, 0], TOKEN_SCALE)
        return tokens * functional.dropout(gains, _CHANNEL_DROPOUT, self.training), detail8, detail4


def _typed(features: Tensor) -> Tensor:
    """Cached features are bfloat16."""
    return features if torch.is_autocast_enabled(features.device.type) else features.float()
