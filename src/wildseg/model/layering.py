"""One model's evidence laid over its base's: its own classes go first, and the base fills in the rest."""

from dataclasses import replace

import cv2
import numpy as np

from wildseg.core.classes import ClassTable
from wildseg.core.evidence import THING_CHANNEL, UNKNOWN_INDEX, Evidence, Objects, PixelProbs
from wildseg.core.grids import WHOLE, stretch, stretch_mask

_COVER_SIDE = 256  # of the grid on which masks are compared
_LEFT_TO_STUFF = 0.1  # under an unknown object, so that a complete labelling still knows the likeliest stuff


def in_classes(evidence: Evidence, classes: ClassTable) -> Evidence:
    """With the indices and channels of a table that has all its classes, by name."""
    things = {thing.name: index for index, thing in enumerate(classes.things)}
    stuff = {category.name: channel for channel, category in enumerate(classes.stuff, 1)}
    indices = np.array([*(things[thing.name] for thing in evidence.classes.things), UNKNOWN_INDEX])
    probs = np.zeros((len(stuff) + 2, *evidence.pixels.probs.shape[1:]), np.float32)
    probs[[THING_CHANNEL, *(stuff[c.name] for c in evidence.classes.stuff), -1]] = evidence.pixels.probs
    return replace(
        evidence,
        pixels=replace(evidence.pixels, probs=probs),
        objects=replace(evidence.objects, class_indices=indices[evidence.objects.class_indices]),
        classes=classes,
    )


def unknowns_alone(evidence: Evidence) -> Evidence:
    """What a model has to say as a finder: its unknown objects, less those that lie on its stuff."""
    is_stuff = _is_stuff(evidence.pixels, (_COVER_SIDE, _COVER_SIDE))
    is_kept = evidence.objects.is_unknown & (_shares_on(_covers(evidence.objects), is_stuff) <= 0.5)
    void = PixelProbs(np.array([0, 1], np.float32).reshape(2, 1, 1))
    return replace(_only(evidence, is_kept), pixels=void, classes=ClassTable.of([]))


def layered(top: Evidence, base: Evidence) -> Evidence:
    """Both are in the same classes. The base loses an object that the top has, as an object or as stuff."""
    if base.finds_unknowns:
        top = _only(top, ~top.objects.is_unknown)
    claimed = _covers(top.objects[top.is_sure & ~top.objects.is_unknown]).any(axis=0)
    covers = _covers(base.objects)
    is_kept = (_shares_on(covers, claimed) <= 0.5) & ~_are_regions(covers, top.pixels)
    base = _only(base, is_kept)
    unknown = covers[is_kept][base.objects.is_unknown & base.is_sure].any(axis=0)
    return replace(
        top,
        pixels=_layered_pixels(top.pixels, base.pixels, unknown),
        objects=_joined(top.objects, _outside(base.objects, claimed)),
        finds_unknowns=top.finds_unknowns or base.finds_unknowns,
        is_doubtful=None if top.is_doubtful is None else ~np.concatenate([top.is_sure, base.is_sure]),
    )


def _layered_pixels(top: PixelProbs, base: PixelProbs, unknown: np.ndarray) -> PixelProbs:
    """The top's stuff makes way for `unknown` objects, since the merge paints those last."""
    if not top.stuff.any():
        return base
    probs = top.unpadded()
    size_hw = probs.shape[1:]
    is_stuff = _is_stuff(top, size_hw)
    if base.stuff.any():
        probs = np.where(is_stuff, probs, base.unpadded(size_hw))
    carved = (1 - _LEFT_TO_STUFF) * is_stuff * stretch(unknown.astype(np.float32), WHOLE, WHOLE, size_hw)
    probs *= 1 - carved
    probs[-1] += carved
    return PixelProbs(probs)


def _are_regions(covers: np.ndarray, pixels: PixelProbs) -> np.ndarray:
    """(N,) bool: whether each mask is much the same as one connected region of a stuff class."""
    winners = _winners(pixels, covers.shape[1:])

    def is_region(cover: np.ndarray) -> bool:
        channel = np.bincount(winners[cover], minlength=1).argmax()
        if channel in (THING_CHANNEL, pixels.void_channel):
            return False
        regions = cv2.connectedComponents((winners == channel).view(np.uint8))[1]
        region = regions == np.bincount(regions[cover & (regions > 0)]).argmax()
        return bool((region & cover).sum() > 0.5 * (region | cover).sum())

    return np.array(list(map(is_region, covers)), bool)


def _winners(pixels: PixelProbs, size_hw: tuple[int, ...]) -> np.ndarray:
    """The likeliest channel, at `size_hw` over the image alone."""
    winners = pixels.probs.argmax(axis=0)
    rows, columns = (
        ((np.arange(size) + 0.5) / size * extent * cells).astype(int)
        for size, extent, cells in zip(size_hw, pixels.extent_hw, winners.shape, strict=True)
    )
    return winners[np.ix_(rows, columns)]


def _is_stuff(pixels: PixelProbs, size_hw: tuple[int, ...]) -> np.ndarray:
    return ~np.isin(_winners(pixels, size_hw), (THING_CHANNEL, pixels.void_channel))


def _covers(objects: Objects) -> np.ndarray:
    """(N, s, s) bool: the masks over the whole image."""
    masks = zip(objects.mask_probs, objects.windows_xyxy, strict=True)
    covers = [stretch_mask(mask, window, WHOLE, _COVER_SIDE) >= 0.5 for mask, window in masks]
    return np.array(covers, bool).reshape(-1, _COVER_SIDE, _COVER_SIDE)


def _shares_on(covers: np.ndarray, area: np.ndarray) -> np.ndarray:
    return (covers & area).sum(axis=(1, 2)) / covers.sum(axis=(1, 2)).clip(min=1)


def _outside(objects: Objects, area: np.ndarray) -> Objects:
    """The merge goes by score, so only cutting the masks keeps them off the area."""
    free = (~area).astype(np.float32)
    masks = objects.mask_probs.copy()
    for mask, window in zip(masks, objects.windows_xyxy, strict=True):
        mask *= stretch(free, WHOLE, window, mask.shape)
    return replace(objects, mask_probs=masks)


def _only(evidence: Evidence, is_kept: np.ndarray) -> Evidence:
    is_doubtful = None if evidence.is_doubtful is None else evidence.is_doubtful[is_kept]
    return replace(evidence, objects=evidence.objects[is_kept], is_doubtful=is_doubtful)


def _joined(first: Objects, second: Objects) -> Objects:
    """Two networks differ in the size of their masks and of their embeddings."""
    side = max(first.mask_probs.shape[1], second.mask_probs.shape[1])
    width = max(first.embeddings.shape[1], second.embeddings.shape[1])

    def fitted(objects: Objects) -> Objects:
        masks = np.array([cv2.resize(mask, (side, side)) for mask in objects.mask_probs], np.float32)
        embeddings = np.pad(objects.embeddings, ((0, 0), (0, width - objects.embeddings.shape[1])))
        return replace(objects, mask_probs=masks.reshape(-1, side, side), embeddings=embeddings)

    return fitted(first) + fitted(second)
