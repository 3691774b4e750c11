"""The Panoptic FPN that every open-set method trains. Subclasses supply the layers."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor, nn

from wildseg.networks.proposals import ProposalField, ProposalLoss

# A trunk's output for one image, by name.
Features = dict[str, Tensor]
# (N, 4) boxes -> (N,) bool: whether each lies mostly on void.
VoidTest = Callable[[Tensor], Tensor]


@dataclass
class Dense:
    """All that is computed once for an image. Maps cover the padded image."""

    maps: dict[str, Tensor]  # what the per-box heads pool from
    pixel_logits: Tensor  # (1 + S + 1, h, w): thing, stuff classes, void
    thing_logits: Tensor  # (h', w'): part of any object, labelled or not, rather than background
    proposals: ProposalField


@dataclass
class BoxOutputs:
    class_logits: Tensor  # (R, C + 1 + extra): known things, background, the method's own classes
    objectness_logits: Tensor  # (R,)
    deltas: Tensor  # (R, 4), class-agnostic
    embeddings: Tensor  # (R, D)


class PanopticFPN(nn.Module, ABC):
    """Images pass one at a time, so none is padded to another's size; their boxes pass together."""

    class_outputs: int
    mask_size: int
    mask_margin: float  # a mask's window is its box grown by this factor
    label_stride: int  # of the label maps
    pixel_loss_stride: int
    thing_stride: int
    feature_names: tuple[str, ...]  # in the order in which its trunk gives them
    map_names: tuple[str, ...]  # of `Dense.maps`

    @abstractmethod
    def dense(self, features: Features) -> Dense: ...

    @abstractmethod
    def proposal_loss(self, field: ProposalField, truth_xyxy: Tensor, is_void: VoidTest) -> ProposalLoss: ...

    @abstractmethod
    def box_features(self, images: list[Dense], boxes_xyxy: list[Tensor]) -> Tensor:
        """(R, F) for the boxes of all images, in order."""

    @abstractmethod
    def box_outputs(self, features: Tensor, class_bias: Tensor | float = 0.0) -> BoxOutputs:
        """`class_bias` is added to the class logits; a very low one takes a class out of the softmax."""

    @abstractmethod
    def mask_logits(self, images: list[Dense], windows_xyxy: list[Tensor]) -> Tensor:
        """(R, mask_size, mask_size), class-agnostic."""
