"""The losses, as functions of plain tensors. Each is 0, with a gradient, on an empty set."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

IGNORE = -1
_LEAST_COUNT = 5
_LEAST_PRESENT_CELLS = 8
_SURE_BACKGROUND = 0.3
_BACKGROUND_SHARE = 0.6


def balancing_weights(counts: Sequence[int], power: float) -> Tensor:
    """PQ is a mean over classes, so a rare one counts for more. The mean weight of an annotation is 1."""
    floored = torch.tensor(counts, dtype=torch.float32).clamp(min=_LEAST_COUNT)
    weights = floored**-power
    return weights * floored.sum() / (weights * floored).sum()


def class_loss(class_logits: Tensor, labels: Tensor, weights: Tensor | None = None) -> Tensor:
    return _mean(functional.cross_entropy(class_logits, labels, weights, reduction="none"))


def suppression_loss(class_logits: Tensor, known_classes: int) -> Tensor:
    """Push every known class down on void boxes. The background is in the softmax but is left alone."""
    known_probs = class_logits.softmax(dim=1)[:, :known_classes]
    return _mean(-(1 - known_probs + 1e-8).log().sum(dim=1))


def fused_objectness_loss(foreground: Tensor, background: Tensor, accepted: Tensor) -> Tensor:
    """As in the authors' code: accepted void boxes are further positives in one mean. All are logits."""
    return _mean(-functional.logsigmoid(torch.cat([foreground, accepted, -background])))


def objectness_loss(foreground: Tensor, background: Tensor) -> Tensor:
    """As the paper prints it, without the pseudo-labels."""
    return fused_objectness_loss(foreground, background, foreground[:0])


def pseudo_label_loss(accepted: Tensor, void_boxes: int) -> Tensor:
    """As the paper prints it: a mean over all void boxes, accepted or not."""
    return -functional.logsigmoid(accepted).sum() / max(void_boxes, 1)


def box_loss(deltas: Tensor, wanted: Tensor, sampled_boxes: int) -> Tensor:
    return (deltas - wanted).abs().sum() / max(sampled_boxes, 1)


def mask_loss(mask_logits: Tensor, wanted: Tensor) -> Tensor:
    return _mean(functional.binary_cross_entropy_with_logits(mask_logits, wanted, reduction="none"))


def mask_dice_loss(mask_logits: Tensor, wanted: Tensor) -> Tensor:
    """Over (R, m, m), so that a thin object counts as much as one that fills its window."""
    probs = mask_logits.sigmoid()
    return _mean(dice((probs * wanted).sum(dim=(1, 2)), (probs + wanted).sum(dim=(1, 2))))


def semantic_loss(pixel_logits: Tensor, labels: Tensor, weights: Tensor | None = None) -> Tensor:
    """(P, K) logits and (P,) labels. Void is a class like the others; only IGNORE is left out."""
    errors = functional.cross_entropy(pixel_logits, labels, weights, ignore_index=IGNORE, reduction="sum")
    return errors / (labels != IGNORE).sum().clamp(min=1)


def dice_loss(pixel_logits: Tensor, labels: Tensor) -> Tensor:
    """As `semantic_loss`, but a mean over the classes that are present, so that small ones count."""
    counted = labels != IGNORE
    classes = labels.clamp(min=0)
    probs = pixel_logits.softmax(dim=1) * counted[:, None]
    true = probs.new_zeros(probs.shape[1]).index_add(0, classes, counted.float())
    shared = torch.zeros_like(true).index_add(0, classes, probs.gather(1, classes[:, None])[:, 0])
    return _mean(dice(shared, probs.sum(dim=0) + true)[true > 0])


def presence_loss(presence_logits: Tensor, labels: Tensor) -> Tensor:
    """(S,) logits, and one image's (P,) labels, in which the stuff classes count from 1."""
    classes = torch.arange(1, len(presence_logits) + 1, device=labels.device)
    is_present = (labels == classes[:, None]).sum(dim=1) > _LEAST_PRESENT_CELLS
    return functional.binary_cross_entropy_with_logits(presence_logits, is_present.float())


def thingness_loss(thing_logits: Tensor, thing: Tensor, stuff: Tensor, unlabelled: Tensor) -> Tensor:
    """Objects against background, for one image; the masks are bool and shaped like the logits.

    An `unlabelled` area is mostly background, but hides objects. Only its least object-like part counts
    as background, so that an object is never pushed down for having no label.
    """
    probs = thing_logits.detach().sigmoid()
    if unlabelled.any():
        ranked = probs[unlabelled]
        threshold = ranked.kthvalue(max(int(_BACKGROUND_SHARE * len(ranked)), 1)).values.clamp(
            min=_SURE_BACKGROUND
        )
        stuff = stuff | (unlabelled & (probs <= threshold))
    return objectness_loss(thing_logits[thing], thing_logits[stuff])


def dice(shared: Tensor, total: Tensor) -> Tensor:
    return 1 - (2 * shared + 1) / (total + 1)


def _mean(values: Tensor) -> Tensor:
    return values.sum() / max(values.numel(), 1)
