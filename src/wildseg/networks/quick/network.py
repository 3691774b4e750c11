"""The quick network: the trainable heads on a frozen trunk."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from wildseg.networks.box_coding import scaled
from wildseg.networks.panoptic_fpn import BoxOutputs, Dense, Features, PanopticFPN, VoidTest
from wildseg.networks.pooling import pool, pool_mean
from wildseg.networks.proposals import ProposalField, ProposalLoss
from wildseg.networks.quick.fine_pixels import FinePixels
from wildseg.networks.quick.mask_head import MASK_SIZE, MaskHead
from wildseg.networks.quick.proposer import Proposer, proposer_loss
from wildseg.networks.quick.pyramid import FINE_WIDTH, Pyramid, as_maps, doubled
from wildseg.networks.quick.trunk import TAPPED_LAYERS, TOKEN_STRIDE, FrozenTrunk

CLASS_SPECIFIC = (
    "classifier.",
    "stuff.",
    "stuff_detail.",
    "fine_pixels.output.",
)  # every other weight serves any classes
MASK_PATH = ("pyramid.", "masks.")  # the weights that masks depend on

_BINS = 7
_SHAPE_WIDTH = 256
_CONTEXT = 1.4  # the box head looks past a box's edges, to see whether the object ends there
_CORE = 0.6  # the middle of a box is the part likeliest to lie on its object
_TOKEN_SCALE = 0.25  # brings DINOv2's tokens to about unit variance
_CHANNEL_DROPOUT = 0.15


class QuickNetwork(PanopticFPN):
    mask_size = MASK_SIZE
    mask_margin = 1.25
    label_stride = 2
    thing_stride = TOKEN_STRIDE
    feature_names = ("detail4", "detail8", "tokens")
    map_names = ("tokens", "fine", "detail")

    def __init__(self, trunk: FrozenTrunk, class_outputs: int, pixel_outputs: int, background: int) -> None:
        super().__init__()
        self.class_outputs = class_outputs
        self.background, self.layer_width = background, trunk.token_width
        token_width = TAPPED_LAYERS * trunk.token_width
        self.pyramid = Pyramid(token_width, trunk.detail_widths[1])
        self.proposer = Proposer()
        self.shape = nn.Sequential(
            nn.Linear(FINE_WIDTH * _BINS**2, _SHAPE_WIDTH),
            nn.LayerNorm(_SHAPE_WIDTH),
            nn.ReLU(),
            nn.Linear(_SHAPE_WIDTH, _SHAPE_WIDTH),
            nn.ReLU(),
        )
        self.geometry = nn.Linear(_SHAPE_WIDTH, 6)  # objectness, fit, box deltas
        self.classifier = nn.Linear(_SHAPE_WIDTH + token_width + trunk.token_width, class_outputs)
        self.masks = MaskHead(trunk.detail_widths[0])
        self.stuff = nn.Linear(token_width, pixel_outputs)
        self.stuff_detail = nn.Conv2d(FINE_WIDTH, pixel_outputs, 1)
        # Linear on frozen features, so that it cannot learn which objects happen to be labelled.
        self.thingness = nn.Linear(token_width, 1)
        # With no things, the time that their heads would take goes to sharper pixels.
        self.fine_pixels = None if background else FinePixels(trunk.detail_widths[0], pixel_outputs)
        self.pixel_loss_stride = 8 if background else 4
        for output in (self.geometry, self.classifier, self.stuff, self.stuff_detail, self.thingness):
            nn.init.normal_(output.weight, std=0.001)
        self.to(memory_format=torch.channels_last)

    def dense(self, features: Features) -> Dense:
        dtype = features["tokens"].dtype if torch.is_autocast_enabled(self._device_type) else torch.float32
        tokens, detail8, detail4 = (features[name].to(dtype) for name in ("tokens", "detail8", "detail4"))
        gains = functional.dropout(
            torch.full_like(tokens[0, 0], _TOKEN_SCALE), _CHANNEL_DROPOUT, self.training
        )
        tokens = tokens * gains
        levels = self.pyramid(tokens, detail8)
        pixel_logits = doubled(as_maps(self.stuff(tokens))) + self.stuff_detail(levels[0])
        if self.fine_pixels:
            pixel_logits = doubled(pixel_logits) + self.fine_pixels(levels[0], detail4)
        maps = {"tokens": tokens, "fine": levels[0][0].contiguous(), "detail": detail4.permute(2, 0, 1)}
        return Dense(maps, pixel_logits[0], self.thingness(tokens)[..., 0].float(), self.proposer(levels))

    def proposal_loss(self, field: ProposalField, truth_xyxy: Tensor, is_void: VoidTest) -> ProposalLoss:
        return proposer_loss(field, truth_xyxy, is_void)

    def box_features(self, images: list[Dense], boxes_xyxy: list[Tensor]) -> Tensor:
        grids, cores, wholes = [], [], []
        for image, boxes in zip(images, boxes_xyxy, strict=True):
            grid = pool(image.maps["fine"], scaled(boxes, _CONTEXT), 8, _BINS)
            grids.append(grid.permute(0, 3, 1, 2).flatten(1))  # the order in which it lies in memory
            cores.append(pool_mean(image.maps["tokens"], scaled(boxes, _CORE), TOKEN_STRIDE))
            wholes.append(pool_mean(image.maps["tokens"][..., -self.layer_width :], boxes, TOKEN_STRIDE))
        return torch.cat([self.shape(torch.cat(grids)), torch.cat(wholes), torch.cat(cores)], dim=1)

    def box_outputs(self, features: Tensor, class_bias: Tensor | float = 0.0) -> BoxOutputs:
        geometry = self.geometry(features[:, :_SHAPE_WIDTH]).float()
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
        pairs = list(zip(images, windows_xyxy, strict=True))
        coarse = [pool(image.maps["fine"], windows, 8, MASK_SIZE // 2) for image, windows in pairs]
        detail = [pool(image.maps["detail"], windows, 4, MASK_SIZE) for image, windows in pairs]
        return self.masks(torch.cat(coarse), torch.cat(detail))

    @property
    def _device_type(self) -> str:
        return self.thingness.weight.device.type
