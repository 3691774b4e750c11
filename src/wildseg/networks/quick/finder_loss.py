"""How the finder learns from one image."""

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import generalized_box_iou_loss

from wildseg.methods.losses import dice
from wildseg.networks.quick.finder import Finder, Verdicts, peaks
from wildseg.networks.quick.finder_targets import FinderTargets, Kind
from wildseg.networks.quick.growth import Growth, Maps

_TRUE_SEEDS = 24  # sown on objects
_OWN_SEEDS = 32  # drawn from the heat map's peaks, so that the judge also meets what is no object
_PEAKS = 64
_LEAST_HEAT = 0.05  # a seed on the very rim of an object need not grow into it
_FIT_IOUS = (0.3, 0.8)  # between these, the wanted fit rises from 0 to 1


def finder_losses(finder: Finder, maps: Maps, targets: FinderTargets) -> dict[str, Tensor]:
    seeds = _seeds(maps.heat.detach(), targets)
    growths, verdicts = finder.grow(maps, seeds)
    objects = targets.owners.flatten()[seeds]
    is_counted = targets.heat.flatten()[seeds] > _LEAST_HEAT
    masks = (targets.objects == objects[:, None, None]).float()
    errors = torch.stack([_growth_errors(each, masks, targets.boxes_xyxy[objects]) for each in growths])
    return {
        "finder_heat": _heat_loss(maps.heat, targets),
        "finder_masks": (errors.mean(dim=0) * is_counted).sum() / (is_counted.sum() + 1),
        "finder_verdicts": _verdict_loss(verdicts, growths[-1].mask_logits > 0, targets),
    }


def _seeds(heat: Tensor, targets: FinderTargets) -> Tensor:
    """Every object has the same chance, whatever its size."""
    owners = targets.owners.flatten()
    chances = targets.heat.flatten().square()
    totals = torch.zeros_like(targets.areas).index_add(0, owners, chances)
    true = torch.multinomial(chances / (totals[owners] + 1e-6) + 1e-9, _TRUE_SEEDS, replacement=True)
    return torch.cat([true, peaks(heat, _PEAKS)[torch.randperm(_PEAKS, device=heat.device)[:_OWN_SEEDS]]])


def _heat_loss(logits: Tensor, targets: FinderTargets) -> Tensor:
    """Quality focal loss. A crowd is neither an object's middle nor not one."""
    kinds = targets.kinds[::2, ::2]
    is_counted = (targets.heat > 0) | (kinds == Kind.BACKGROUND) | (kinds == Kind.CLASSLESS)
    sizes = (targets.areas[targets.owners] / 256 + 1).sqrt()  # or large objects would drown the small
    errors = functional.binary_cross_entropy_with_logits(logits, targets.heat, reduction="none")
    return (errors * (logits.sigmoid() - targets.heat).square() * is_counted / sizes).sum() / len(
        targets.areas
    )


def _growth_errors(growth: Growth, masks: Tensor, boxes_xyxy: Tensor) -> Tensor:
    """(S,). A small object counts as much as a large one."""
    logits = growth.mask_logits
    wanted = functional.avg_pool2d(masks, masks.shape[1] // logits.shape[1])
    probs = logits.sigmoid()
    areas = (probs + wanted).sum(dim=(1, 2))
    entropy = functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none").sum(dim=(1, 2))
    return (
        2 * dice((probs * wanted).sum(dim=(1, 2)), areas)
        + (entropy / (areas.detach() + 4)).clamp(max=5)
        + generalized_box_iou_loss(growth.boxes_xyxy, boxes_xyxy)
    )


def _verdict_loss(verdicts: Verdicts, masks: Tensor, targets: FinderTargets) -> Tensor:
    """On the (S, h, w) bool masks that the finder drew."""
    cells = masks.flatten(1).float()

    def overlaps(numbers: Tensor, count: int) -> Tensor:
        return cells.new_zeros(len(cells), count).scatter_add(1, numbers.flatten().expand_as(cells), cells)

    shared = overlaps(targets.objects, len(targets.areas))
    ious = shared / (cells.sum(dim=1, keepdim=True) + targets.areas - shared + 1e-3)
    best = functional.pad(ious[:, 1:], (0, 1)).amax(dim=1)
    fit = ((best - _FIT_IOUS[0]) / (_FIT_IOUS[1] - _FIT_IOUS[0])).clamp(0, 1)
    kinds = overlaps(targets.kinds, len(Kind))[:, : Kind.UNCOUNTED]
    shares = kinds / kinds.sum(dim=1, keepdim=True).clamp(min=1)
    return functional.binary_cross_entropy_with_logits(verdicts.fit, fit) + functional.cross_entropy(
        verdicts.kinds, shares
    )
