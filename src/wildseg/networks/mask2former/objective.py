"""One pass of training for Mask2Former, with or without the dual decision on its queries."""

from collections import defaultdict
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from wildseg.core.evidence import THING_CHANNEL
from wildseg.methods.losses import IGNORE
from wildseg.methods.rois import NO_CLASS, Rois, Role
from wildseg.methods.supervision import SampleView
from wildseg.networks.mask2former import losses
from wildseg.networks.network import Features, Network, Objective
from wildseg.networks.sampling import Sampling
from wildseg.networks.targets import Targets


@dataclass
class QueryOutputs:
    """One decoder layer's answer for Q queries."""

    class_logits: Tensor  # (B, Q, N + 1): things, then stuff, then no object
    mask_logits: Tensor  # (B, Q, H / 4, W / 4)
    objectness_logits: Tensor  # (B, Q)
    embeddings: Tensor  # (B, Q, D)


@dataclass(frozen=True)
class _Truth:
    classes: Tensor  # (T,): one for each object and each stuff class in the image
    labels: losses.PointLabels
    void: Tensor  # (H, W) bool
    is_labelled: bool


class QueryObjective(Objective):
    def __init__(self, network: Network, sampling: Sampling) -> None:
        super().__init__(network)
        blueprint = network.blueprint
        self.crop = blueprint.config.crop or 0
        self.points = sampling.points
        self.things = len(blueprint.classes.things)
        self.no_object = len(blueprint.classes.known)
        self.void_channel = len(blueprint.classes.stuff) + 1
        self.is_open = blueprint.method.finds_unknowns

    def forward(
        self, features: list[Features], targets: list[Targets], views: list[SampleView]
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
        void = semantic == self.void_channel
        objects = len(target.class_indices)
        is_stuff = (semantic > THING_CHANNEL) & ~void
        in_masked_object = torch.isin(
            instances, (target.has_mask & (target.class_indices != NO_CLASS)).nonzero()[:, 0]
        )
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
        logits = layer.class_logits.flatten(0, 1)
        objectness = layer.objectness_logits.flatten()
        terms = self.supervision.losses(logits, objectness, rois)
        return {name: value for name, value in terms.items() if name != "class"}


def _mostly_void(mask_logits: Tensor, truths: list[_Truth]) -> Tensor:
    """(B, Q) bool."""
    step = len(truths[0].void) // mask_logits.shape[2]
    void = torch.stack([truth.void[step // 2 :: step, step // 2 :: step] for truth in truths])
    masks = mask_logits > 0
    return 2 * (masks & void[:, None]).sum(dim=(2, 3)) > masks.sum(dim=(2, 3))
