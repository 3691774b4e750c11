"""One pass of training for Mask2Former, with or without the dual decision on its queries."""

from collections import defaultdict
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from wildseg.classes import ClassTable
from wildseg.evidence import THING_CHANNEL
from wildseg.networks.panoptic_fpn import BoxOutputs, Features
from wildseg.networks.queries.network import QueryNetwork, QueryOutputs
from wildseg.openset.losses import IGNORE
from wildseg.openset.methods import DualDecision, Supervised, View
from wildseg.openset.void import NO_CLASS, Rois, Role
from wildseg.training import query_losses as losses
from wildseg.training.recipe import Recipe
from wildseg.training.targets import Targets


@dataclass(frozen=True)
class _Truth:
    classes: Tensor  # (T,): one for each object and each stuff class in the image
    labels: losses.PointLabels
    void: Tensor  # (H, W) bool
    is_labelled: bool


class QueryObjective(nn.Module):
    def __init__(self, network: QueryNetwork, recipe: Recipe, classes: ClassTable) -> None:
        super().__init__()
        self.network, self.crop, self.points = network, recipe.network.crop or 0, recipe.sampling.points
        self.things, self.no_object = len(classes.things), len(classes.known)
        self.void_channel = len(classes.stuff) + 1
        self.is_open = recipe.method.name == "dual-decision"
        self.method = (DualDecision if self.is_open else Supervised)(recipe.method, self.things)

    def forward(
        self, features: list[Features], targets: list[Targets], views: list[View]
    ) -> dict[str, Tensor]:
        height, width = (max(self.crop, *(t.semantic.shape[axis] for t in targets)) for axis in (0, 1))

        def filled(maps: Tensor, value: int) -> Tensor:
            return functional.pad(maps, (0, width - maps.shape[-1], 0, height - maps.shape[-2]), value=value)

        layers = self.network(torch.stack([filled(self.network.normalised(f["image"]), 0) for f in features]))
        truths = [
            self._truth(t, filled(t.semantic, IGNORE).long(), filled(t.instances, IGNORE).long())
            for t in targets
        ]
        terms: dict[str, list[Tensor]] = defaultdict(list)
        with torch.autocast(layers[0].class_logits.device.type, enabled=False):
            for layer in layers:
                for name, value in self._layer_losses(layer, truths).items():
                    terms[name].append(value)
        return {name: torch.stack(values).sum() for name, values in terms.items()}

    def _truth(self, target: Targets, semantic: Tensor, instances: Tensor) -> _Truth:
        void, objects = semantic == self.void_channel, len(target.class_indices)
        is_stuff = (semantic > THING_CHANNEL) & ~void
        in_masked_object = torch.isin(instances, target.has_mask.nonzero()[:, 0])
        # Every object, then every stuff channel, has a number; those that are present become targets.
        numbers = torch.where(is_stuff, objects + semantic - 1, instances.masked_fill(~in_masked_object, -1))
        classes = torch.cat(
            [target.class_indices, torch.arange(self.things, self.no_object, device=void.device)]
        )
        present = numbers[numbers >= 0].unique()
        owners = torch.searchsorted(present, numbers).masked_fill(numbers < 0, -1)
        # Void is known to be none of the targets only if it may hold unknown objects, or is the background.
        valid = (numbers >= 0) | (void & (self.is_open or not target.labels_background))
        return _Truth(classes[present], losses.PointLabels(owners, valid), void, bool(valid.any()))

    def _layer_losses(self, layer: QueryOutputs, truths: list[_Truth]) -> dict[str, Tensor]:
        labels = torch.full_like(layer.objectness_logits, self.no_object, dtype=torch.long)  # (B, Q)
        by_mask = [layer.mask_logits.new_zeros(2, 0, dtype=torch.float32)]
        for image, truth in enumerate(truths):
            if not truth.is_labelled:
                labels[image] = NO_CLASS
            elif len(truth.classes):
                masks = layer.mask_logits[image]
                queries, matched = losses.match_queries(
                    layer.class_logits[image], masks, truth.classes, truth.labels, self.points
                )
                labels[image, queries] = truth.classes[matched]
                by_mask.append(losses.mask_losses(masks[queries], matched, truth.labels, self.points))
        stacked = torch.cat(by_mask, dim=1)
        entropy, dice = stacked.sum(dim=1) / max(stacked.shape[1], 1)
        terms = {"mask": losses.MASK_WEIGHT * entropy, "dice": losses.DICE_WEIGHT * dice}
        if self.is_open:
            on_void = (labels == self.no_object) & _mostly_void(layer.mask_logits, truths)
            labels[on_void] = NO_CLASS
            terms |= self._open_set_losses(layer, labels.flatten(), on_void.flatten())
        class_loss = losses.query_class_loss(layer.class_logits.flatten(0, 1), labels.flatten())
        return terms | {"class": losses.CLASS_WEIGHT * class_loss}

    def _open_set_losses(self, layer: QueryOutputs, labels: Tensor, on_void: Tensor) -> dict[str, Tensor]:
        """Queries take the roles of boxes: matched to a thing, on void, or else background."""
        rois = Rois.of(layer.class_logits.new_zeros(len(labels), 4), Role.PROBE)
        rois.roles[labels >= 0] = Role.BACKGROUND
        rois.roles[(labels >= 0) & (labels < self.things)] = Role.FOREGROUND
        rois.roles[on_void] = Role.VOID
        logits, objectness = layer.class_logits.flatten(0, 1), layer.objectness_logits.flatten()
        terms = self.method.losses(BoxOutputs(logits, objectness, rois.boxes_xyxy, layer.embeddings), rois)
        return {name: value for name, value in terms.items() if name != "class"}


def _mostly_void(mask_logits: Tensor, truths: list[_Truth]) -> Tensor:
    """(B, Q) bool."""
    step = len(truths[0].void) // mask_logits.shape[2]
    void = torch.stack([truth.void[step // 2 :: step, step // 2 :: step] for truth in truths])
    masks = mask_logits > 0
    return 2 * (masks & void[:, None]).sum(dim=(2, 3)) > masks.sum(dim=(2, 3))
