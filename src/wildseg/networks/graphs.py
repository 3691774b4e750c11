"""A Panoptic FPN as pure functions of tensors. They run as they are, or are traced into ONNX files.

Boxes are corners in pixels of the resized image. `maps` are what `HeadsGraph` gives after its fixed outputs.
No graph may hand an input back as it is: OpenVINO would write to that memory again on the next call.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from wildseg.networks.box_coding import HEAD_WEIGHTS, decode, scaled
from wildseg.networks.panoptic_fpn import Dense, PanopticFPN
from wildseg.networks.pooling import middle_mean
from wildseg.networks.quick.network import QuickNetwork


class TrunkGraph(nn.Module):
    def __init__(self, trunk: nn.Module) -> None:
        super().__init__()
        self.trunk = trunk

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.trunk(image).values())


class _NetworkGraph(nn.Module):
    def __init__(self, network: PanopticFPN) -> None:
        super().__init__()
        self.network = network

    def _image(self, maps: tuple[Tensor, ...]) -> list[Dense]:
        """The per-box heads look at nothing but the maps."""
        return [Dense(dict(zip(self.network.map_names, maps, strict=True)), None, None, None)]  # type: ignore[arg-type]


class HeadsGraph(_NetworkGraph):
    def forward(self, *features: Tensor) -> tuple[Tensor, ...]:
        """Pixel probabilities; each anchor's box, score and group; the thingness map; then the maps."""
        dense = self.network.dense(dict(zip(self.network.feature_names, features, strict=True)))
        field = dense.proposals
        parts = field.logits.split(field.group_sizes) if len(field.group_sizes) > 1 else [field.logits]
        groups = torch.cat([torch.full_like(part, number) for number, part in enumerate(parts)])
        fixed = (dense.pixel_logits.float().softmax(dim=0), field.boxes_xyxy, field.logits.sigmoid(), groups)
        return *fixed, dense.thing_logits.sigmoid(), *(dense.maps[name] for name in self.network.map_names)


class BoxesGraph(_NetworkGraph):
    def forward(
        self, boxes_xyxy: Tensor, class_bias: Tensor, thing_probs: Tensor, *maps: Tensor
    ) -> tuple[Tensor, ...]:
        """Refined boxes, class probabilities, objectness, and the thingness of each box's middle."""
        outputs = self.network.box_outputs(
            self.network.box_features(self._image(maps), [boxes_xyxy]), class_bias
        )
        refined = decode(outputs.deltas, boxes_xyxy, HEAD_WEIGHTS)
        thingness = middle_mean(thing_probs, refined, self.network.thing_stride)
        return refined, outputs.class_logits.softmax(dim=1), outputs.objectness_logits.sigmoid(), thingness


class ScoutGraph(nn.Module):
    def __init__(self, network: QuickNetwork, count: int) -> None:
        super().__init__()
        self.network, self.count = network, count

    def forward(self, *features: Tensor) -> tuple[Tensor, ...]:
        """The candidates for unknown objects: boxes and scores."""
        return self.network.scouted(dict(zip(self.network.feature_names, features, strict=True)), self.count)


class MasksGraph(_NetworkGraph):
    def forward(self, boxes_xyxy: Tensor, *maps: Tensor) -> tuple[Tensor, ...]:
        """Each box's window, its mask over that window, and its embedding."""
        network, image = self.network, self._image(maps)
        windows = scaled(boxes_xyxy, network.mask_margin)
        embeddings = network.box_outputs(network.box_features(image, [boxes_xyxy])).embeddings
        return (
            windows,
            network.mask_logits(image, [windows]).sigmoid(),
            functional.normalize(embeddings, dim=1),
        )
