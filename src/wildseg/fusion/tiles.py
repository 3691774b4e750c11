"""Join the evidence of overlapping tiles of any sizes into that of their photo.

Each tile votes on an object, with more say the more of it the tile holds and the larger it is there.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from wildseg.core.boxes import box_area, box_iou
from wildseg.core.evidence import Evidence, Objects, PixelProbs
from wildseg.core.grids import stretch_mask

_MAX_CELLS = 500_000  # of the photo's grid of probabilities
_MASK_SIZE = 96
_COMPARED_SIZE = 48
_SAME_OBJECT_IOU = 0.5
_RIM = 0.05  # the share of a tile, along each cut, over which its say fades
_PLAIN_SIZE = 0.1  # an object whose side is this share of a tile's is seen as well as any
_NEEDED_VOTE = 0.4
_CUT_VOTE = 0.3  # what is left of a tile's vote on an object that runs into one of its cuts


@dataclass(frozen=True)
class _Piece:
    """What one tile shows of an object. Lengths are in the photo's pixels."""

    tile: int
    window_xyxy: np.ndarray
    box_xyxy: np.ndarray
    mask_probs: np.ndarray
    class_index: int
    score: float
    embedding: np.ndarray

    def mask_in(self, window_xyxy: np.ndarray, side: int) -> np.ndarray:
        return stretch_mask(self.mask_probs, self.window_xyxy, window_xyxy, side)


def join_tiles(tiles: Iterable[tuple[np.ndarray, Evidence]], zoom: float) -> Evidence:
    """Each comes with its corners in pixels, and the first is the whole photo.

    The grid of probabilities becomes `zoom` times as fine as that one's.
    """
    rest = iter(tiles)
    photo_xyxy, whole = next(rest)
    pixels = _PixelSum(photo_xyxy, whole.pixels, zoom)
    corners = [photo_xyxy]
    pieces = [_pieces(0, photo_xyxy, whole.objects)]
    for tile_xyxy, evidence in rest:
        pixels.add(tile_xyxy, evidence.pixels)
        pieces.append(_pieces(len(corners), tile_xyxy, evidence.objects))
        corners.append(tile_xyxy)
    if len(corners) == 1:
        return whole
    tiles_xyxy = np.array(corners, float)
    rows = [row for group in _groups(pieces, tiles_xyxy) if (row := _joined(group, tiles_xyxy))]
    objects = Objects(*map(np.array, zip(*rows, strict=True))) if rows else Objects.none()
    return replace(whole, pixels=pixels.mean(), objects=objects)


class _PixelSum:
    def __init__(self, photo_xyxy: np.ndarray, whole: PixelProbs, zoom: float) -> None:
        channels, *coarse_hw = whole.unpadded().shape
        zoom = min(zoom, math.sqrt(_MAX_CELLS / math.prod(coarse_hw)))
        height, width = (math.ceil(side * zoom) for side in coarse_hw)
        self._photo_xyxy = photo_xyxy
        self._cell = np.tile(photo_xyxy[2:] / (width, height), 2)
        self._sum = np.zeros((channels, height, width), np.float32)
        self.add(photo_xyxy, whole)

    def add(self, tile_xyxy: np.ndarray, pixels: PixelProbs) -> None:
        left, top, right, bottom = cells = (tile_xyxy / self._cell).round().astype(int)
        if right > left and bottom > top:
            size_hw = bottom - top, right - left
            weights = _say(tile_xyxy, self._photo_xyxy, cells * self._cell, size_hw)
            self._sum[:, top:bottom, left:right] += pixels.unpadded(size_hw) * weights

    def mean(self) -> PixelProbs:
        return PixelProbs(self._sum / self._sum.sum(axis=0).clip(min=1e-12))


def _say(
    tile_xyxy: np.ndarray, photo_xyxy: np.ndarray, window_xyxy: np.ndarray, size_hw: tuple[int, int]
) -> np.ndarray:
    """A tile's weight on an (h, w) grid over the window: by its fineness, and fading to 0 at its cuts."""
    side = (tile_xyxy[2:] - tile_xyxy[:2]).max()
    cuts = np.where(tile_xyxy == photo_xyxy, [-np.inf, -np.inf, np.inf, np.inf], tile_xyxy)
    fades = []
    for axis, count in enumerate(size_hw[::-1]):
        start, end = window_xyxy[axis::2]
        centres = start + (np.arange(count) + 0.5) / count * (end - start)
        depths = np.minimum(centres - cuts[axis], cuts[axis + 2] - centres)
        fades.append((depths / (_RIM * side)).clip(0, 1))
    return np.outer(fades[1], fades[0]) * photo_xyxy.max() / side


def _pieces(tile: int, tile_xyxy: np.ndarray, objects: Objects) -> list[_Piece]:
    corner = np.tile(tile_xyxy[:2], 2)
    scale = np.tile(tile_xyxy[2:], 2) - corner
    windows, boxes = corner + scale * objects.windows_xyxy, corner + scale * objects.boxes_xyxy()
    columns = windows, boxes, objects.mask_probs, objects.class_indices, objects.scores, objects.embeddings
    return [_Piece(tile, *row) for row in zip(*columns, strict=True) if box_area(row[1]) > 0]


def _groups(pieces: list[list[_Piece]], tiles_xyxy: np.ndarray) -> list[list[_Piece]]:
    """The pieces of each object. The best matches join first, and never two pieces of one tile."""
    group_of = {id(piece): [piece] for listed in pieces for piece in listed}
    for _, first, second in sorted(_matches(pieces, tiles_xyxy), key=lambda match: -match[0]):
        one, other = group_of[id(first)], group_of[id(second)]
        if not {piece.tile for piece in one} & {piece.tile for piece in other}:
            one += other
            group_of |= {id(piece): one for piece in other}
    return list({id(group): group for group in group_of.values()}.values())


def _matches(pieces: list[list[_Piece]], tiles_xyxy: np.ndarray) -> Iterator[tuple[float, _Piece, _Piece]]:
    """Pairs whose masks agree in the part of the photo that both their tiles show, with that IoU."""
    boxes = [np.array([piece.box_xyxy for piece in listed]).reshape(-1, 4) for listed in pieces]
    for one, other in np.argwhere(np.triu(box_iou(tiles_xyxy, tiles_xyxy), 1)):
        shared_xyxy = _within(tiles_xyxy[one], tiles_xyxy[other])
        firsts, seconds = _within(boxes[one], shared_xyxy), _within(boxes[other], shared_xyxy)
        for row, column in np.argwhere(box_iou(firsts, seconds) > _SAME_OBJECT_IOU / 4):
            pair = pieces[one][row], pieces[other][column]
            window = _around([firsts[row], seconds[column]])
            first, second = (piece.mask_in(window, _COMPARED_SIZE) >= 0.5 for piece in pair)
            if (iou := (first & second).sum() / max((first | second).sum(), 1)) > _SAME_OBJECT_IOU:
                yield iou, *pair


def _joined(group: list[_Piece], tiles_xyxy: np.ndarray) -> tuple[Any, ...] | None:
    """A row of `Objects`, unless the tiles that found nothing there outvote those that did."""
    photo_xyxy = tiles_xyxy[0]
    every_vote = _votes(_around([piece.box_xyxy for piece in group]), tiles_xyxy)
    votes = every_vote[[piece.tile for piece in group]]
    if votes.sum() < _NEEDED_VOTE * every_vote.sum():
        return None

    window = _around([piece.window_xyxy for piece in group])
    weights = np.array([_say(tiles_xyxy[p.tile], photo_xyxy, window, (_MASK_SIZE,) * 2) for p in group])
    masks = np.array([piece.mask_in(window, _MASK_SIZE) for piece in group])
    mask_probs = ((weights * masks).sum(axis=0) / weights.sum(axis=0).clip(min=1e-6)).astype(np.float32)

    scores = np.array([piece.score for piece in group])
    indices = np.array([piece.class_index for piece in group])
    best = group[((indices[:, None] == indices) @ (votes * scores)).argmax()]
    score = np.average(scores, weights=votes * (indices == best.class_index))
    return window / np.tile(photo_xyxy[2:], 2), mask_probs, best.class_index, score, best.embedding


def _votes(box_xyxy: np.ndarray, tiles_xyxy: np.ndarray) -> np.ndarray:
    """(T,): each tile's say on whether an object is in the box."""
    held = box_area(_within(box_xyxy, tiles_xyxy)) / box_area(box_xyxy)
    visible = (box_area(box_xyxy) / box_area(tiles_xyxy) / _PLAIN_SIZE**2).clip(max=1)
    margins = (box_xyxy - tiles_xyxy) * [1, 1, -1, -1] / np.sqrt(box_area(tiles_xyxy))[:, None]
    is_cut = ((tiles_xyxy != tiles_xyxy[0]) & (margins < 0.01)).any(axis=1)
    return held**2 * visible * np.where(is_cut, _CUT_VOTE, 1)


def _within(boxes_xyxy: np.ndarray, bounds_xyxy: np.ndarray) -> np.ndarray:
    return boxes_xyxy.clip(bounds_xyxy[..., [0, 1, 0, 1]], bounds_xyxy[..., [2, 3, 2, 3]])


def _around(boxes_xyxy: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.min(boxes_xyxy, axis=0)[:2], np.max(boxes_xyxy, axis=0)[2:]])
