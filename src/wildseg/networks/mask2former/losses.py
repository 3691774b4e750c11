"""Mask2Former's matching and mask losses, on points drawn from valid pixels only.

transformers' own have no ignore label: they would train every mask to be empty where the label is unsure.
"""

import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor
from torch.nn import functional

from wildseg.methods.losses import dice

CLASS_WEIGHT = 2.0
MASK_WEIGHT = 5.0
DICE_WEIGHT = 5.0
NO_OBJECT_WEIGHT = 0.1
_OVERSAMPLING = 3
_UNCERTAIN_SHARE = 0.75


class PointLabels:
    """One image's T target masks. `owners` is (H, W): each pixel's target, or negative for none."""

    def __init__(self, owners: Tensor, valid: Tensor) -> None:
        self._owners = owners
        self._valid_pixels = valid.flatten().nonzero()[:, 0]

    def draw(self, count: int) -> Tensor:
        """Flat indices of random valid pixels."""
        return self._valid_pixels[
            torch.randint(len(self._valid_pixels), (count,), device=self._owners.device)
        ]

    def truth(self, targets: Tensor, pixels: Tensor) -> Tensor:
        """(T, P), for `pixels` that are (P,) or (T, P)."""
        return (self._owners.flatten()[pixels] == targets[:, None]).float()

    def logits(self, mask_logits: Tensor, pixels: Tensor) -> Tensor:
        """(N, h, w) -> (N, P), bilinearly, for `pixels` that are (P,) or (N, P)."""
        height, width = self._owners.shape
        places = (
            2 * torch.stack([(pixels % width + 0.5) / width, (pixels // width + 0.5) / height], dim=-1) - 1
        )
        masks = mask_logits.float()[None] if pixels.ndim == 1 else mask_logits.float()[:, None]
        sampled = functional.grid_sample(
            masks, places.view(len(masks), 1, -1, 2), padding_mode="border", align_corners=False
        )
        return sampled.view(len(mask_logits), -1)


@torch.no_grad()
def match_queries(
    class_logits: Tensor, mask_logits: Tensor, classes: Tensor, labels: PointLabels, points: int
) -> tuple[Tensor, Tensor]:
    """The cheapest one-to-one pairing: indices of queries, and of their targets."""
    pixels = labels.draw(points)
    targets = torch.arange(len(classes), device=classes.device)
    cost = matching_cost(
        class_logits.softmax(dim=1)[:, classes],
        labels.logits(mask_logits, pixels),
        labels.truth(targets, pixels),
    )
    # A NaN would stop the solver. It shows in the loss as well, and that skips the step.
    queries, matched = linear_sum_assignment(cost.nan_to_num(0, 1e9, -1e9).cpu().numpy())
    return classes.new_tensor(queries), classes.new_tensor(matched)


def matching_cost(class_probs: Tensor, logits: Tensor, truth: Tensor) -> Tensor:
    """(Q, T) from (Q, T) probabilities of each target's class, (Q, P) logits and (T, P) truth."""
    entropy = (functional.softplus(logits).sum(dim=1, keepdim=True) - logits @ truth.T) / truth.shape[1]
    probs = logits.sigmoid()
    misfit = dice(probs @ truth.T, probs.sum(dim=1, keepdim=True) + truth.sum(dim=1))
    return -CLASS_WEIGHT * class_probs + MASK_WEIGHT * entropy + DICE_WEIGHT * misfit


def mask_losses(mask_logits: Tensor, targets: Tensor, labels: PointLabels, points: int) -> Tensor:
    """(2, T): each matched mask's cross-entropy and Dice loss, mostly on the points where it is unsure."""
    uncertain = int(_UNCERTAIN_SHARE * points)
    with torch.no_grad():
        candidates = labels.draw(_OVERSAMPLING * points)
        unsure = labels.logits(mask_logits, candidates).abs().topk(uncertain, dim=1, largest=False).indices
        pixels = torch.cat(
            [candidates[unsure], labels.draw(len(targets) * (points - uncertain)).view(len(targets), -1)], 1
        )
    return point_losses(labels.logits(mask_logits, pixels), labels.truth(targets, pixels))


def point_losses(logits: Tensor, truth: Tensor) -> Tensor:
    entropy = functional.binary_cross_entropy_with_logits(logits, truth, reduction="none").mean(dim=1)
    probs = logits.sigmoid()
    return torch.stack([entropy, dice((probs * truth).sum(dim=1), (probs + truth).sum(dim=1))])


def query_class_loss(class_logits: Tensor, labels: Tensor) -> Tensor:
    """(R, N + 1) logits, with no object last. A negative label is left out."""
    weights = torch.ones(class_logits.shape[1], device=labels.device)
    weights[-1] = NO_OBJECT_WEIGHT
    kept = labels >= 0
    errors = functional.cross_entropy(class_logits[kept], labels[kept], weights, reduction="sum")
    return errors / weights[labels[kept]].sum().clamp(min=1e-6)
