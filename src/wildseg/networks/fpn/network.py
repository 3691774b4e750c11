"""The Panoptic FPN that every open-set method trains. Subclasses supply the layers.

The `run_` methods are its graphs. Their boxes are corners in pixels of the resized image.
"""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor
from torch.nn import functional

from wildseg.methods.rois import VoidMap
from wildseg.networks.box_coding import HEAD_WEIGHTS, decode, scaled
from wildseg.networks.fpn.proposals import ProposalField, ProposalLoss
from wildseg.networks.fpn.reading import class_outputs
from wildseg.networks.network import Features, Network
from wildseg.networks.pooling import middle_mean
from wildseg.networks.targets import Targets

# (N, 4) boxes -> (N,) bool: whether each lies mostly on void.
VoidTest = Callable[[Tensor], Tensor]


@dataclass
class Dense:
    """All that is computed once for an image. Maps cover the padded image."""

    maps: Features  # what the per-box heads pool from
    pixel_logits: Tensor  # (1 + S + 1, h, w): thing, stuff classes, void
    thing_logits: Tensor  # (h', w'): part of any object, labelled or not, rather than background
    proposals: ProposalField
    presence_logits: Tensor | None = None  # (S,): each stuff class is in the image at all

    def judged_logits(self) -> Tensor:
        """`pixel_logits`, lower for the classes that seem absent."""
        if self.presence_logits is None:
            return self.pixel_logits.float()
        return (
            self.pixel_logits
            + functional.pad(functional.logsigmoid(self.presence_logits), (1, 1))[:, None, None]
        )


@dataclass
class BoxOutputs:
    class_logits: Tensor  # (R, C + 1 + extra): known things, background, the method's own classes
    objectness_logits: Tensor  # (R,)
    deltas: Tensor  # (R, 4), class-agnostic
    embeddings: Tensor  # (R, D)


class PanopticFPN(Network):
    """Images pass one at a time, so none is padded to another's size; their boxes pass together."""

    mask_size: int
    mask_margin: float  # a mask's window is its box grown by this factor
    pixel_loss_stride: int
    thing_stride: int

    @property
    def class_outputs(self) -> int:
        return class_outputs(self.blueprint)

    @property
    def pixel_outputs(self) -> int:
        return len(self.blueprint.classes.stuff) + 2

    @abstractmethod
    def dense(self, features: Features) -> Dense: ...

    @abstractmethod
    def proposal_loss(self, field: ProposalField, truth_xyxy: Tensor, is_void: VoidTest) -> ProposalLoss: ...

    @abstractmethod
    def box_features(self, maps: list[Features], boxes_xyxy: list[Tensor]) -> Tensor:
        """(R, F) for the boxes of all images, in order. `maps` has each image's `Dense.maps`."""

    @abstractmethod
    def box_outputs(self, features: Tensor, class_bias: Tensor | float = 0.0) -> BoxOutputs:
        """`class_bias` is added to the class logits; a very low one takes a class out of the softmax."""

    @abstractmethod
    def mask_logits(self, maps: list[Features], windows_xyxy: list[Tensor]) -> Tensor:
        """(R, mask_size, mask_size), class-agnostic."""

    def own_losses(self, features: Features, targets: Targets, void: VoidMap) -> dict[str, Tensor]:
        """Of one image, for heads that are no part of a Panoptic FPN."""
        return {}

    def run_heads(self, **features: Tensor) -> dict[str, Tensor]:
        dense = self.dense(features)
        field = dense.proposals
        return {
            "pixel_probs": dense.judged_logits().softmax(dim=0),
            "proposals_xyxy": field.boxes_xyxy,
            "proposal_scores": field.logits.sigmoid(),
            "proposal_groups": field.groups(),
            "thing_probs": dense.thing_logits.sigmoid(),
        } | {f"{name}_map": each for name, each in dense.maps.items()}

    def run_boxes(
        self, boxes_xyxy: Tensor, class_bias: Tensor, thing_probs: Tensor, **maps: Tensor
    ) -> dict[str, Tensor]:
        outputs = self.box_outputs(self.box_features([_unsuffixed(maps)], [boxes_xyxy]), class_bias)
        refined = decode(outputs.deltas, boxes_xyxy, HEAD_WEIGHTS)
        return {
            "refined_xyxy": refined,
            "class_probs": outputs.class_logits.softmax(dim=1),
            "objectness": outputs.objectness_logits.sigmoid(),
            "thingness": middle_mean(thing_probs, refined, self.thing_stride),
        }

    def run_masks(self, boxes_xyxy: Tensor, **maps: Tensor) -> dict[str, Tensor]:
        images = [_unsuffixed(maps)]
        windows = scaled(boxes_xyxy, self.mask_margin)
        embeddings = self.box_outputs(self.box_features(images, [boxes_xyxy])).embeddings
        return {
            "windows_xyxy": windows,
            "mask_probs": self.mask_logits(images, [windows]).sigmoid(),
            "embeddings": functional.normalize(embeddings, dim=1),
        }


def _unsuffixed(maps: Features) -> Features:
    return {name.removesuffix("_map"): each for name, each in maps.items()}
