"""Which tiles of a large or crowded photo the networks see."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import batched

import cv2
import numpy as np

from wildseg.core.evidence import THING_CHANNEL, Evidence
from wildseg.fusion.tiles import join_tiles
from wildseg.model.predictor import Ensemble
from wildseg.support.errors import WildsegError

_USUAL_SIDE = 640  # that of the photos that models learn from
_LEAST_SIDE = 128
_OVERLAP = 0.2
_LEVEL_STEP = 3  # between the sides of tiles, so that an object of any size fits one that sees it well
_CROWD = 30  # objects in a tile, from which the networks begin to overlook some


def tile_side(tile: bool | int) -> int | None:
    """What the `tile` of the public functions means."""
    if isinstance(tile, bool):
        return _USUAL_SIDE if tile else None
    if tile < _LEAST_SIDE:
        raise WildsegError(f"a tile's side must be at least {_LEAST_SIDE} pixels, not {tile}")
    return int(tile)


@dataclass(frozen=True)
class Tiling:
    """The whole photo, then ever smaller tiles down to `side`, and where those are crowded, to half of it."""

    ensemble: Ensemble
    side: int
    batch_size = 1  # of photos

    def predict_each(self, photos: Sequence[np.ndarray]) -> Iterator[Evidence]:
        return (join_tiles(self._seen(photo), max(*photo.shape, self.side) / self.side) for photo in photos)

    def _seen(self, photo: np.ndarray) -> Iterator[tuple[np.ndarray, Evidence]]:
        longer = max(photo.shape[:2])
        crowded: list[np.ndarray] = []
        for side in _sides(longer, self.side):
            crowded = []
            for tile_xyxy, evidence in self._predicted(photo, _grid(photo.shape, side)):
                if _is_crowded(evidence):
                    crowded.append(tile_xyxy)
                yield tile_xyxy, evidence
        if crowded and longer > self.side // 2:
            halves = _grid(photo.shape, self.side // 2)
            yield from self._predicted(photo, halves[_is_centred_in(halves, np.array(crowded))])

    def _predicted(self, photo: np.ndarray, tiles_xyxy: np.ndarray) -> Iterator[tuple[np.ndarray, Evidence]]:
        for batch in batched(tiles_xyxy, self.ensemble.batch_size, strict=False):
            parts = [photo[top:bottom, left:right].copy() for left, top, right, bottom in batch]
            yield from zip(batch, self.ensemble.predict_each(parts), strict=True)


def _sides(longer: int, least: int) -> list[int]:
    """Falling from the photo's own. Tiles nearly as large as the photo would show nothing new."""
    sides = [least] if longer > least * (1 + _OVERLAP) else []
    while sides and 2 * _LEVEL_STEP * sides[0] <= longer:
        sides.insert(0, _LEVEL_STEP * sides[0])
    return [longer, *sides]


def _grid(shape: tuple[int, ...], side: int) -> np.ndarray:
    """(N, 4) corners of tiles of one size, spread evenly."""
    rows, columns = (_spans(length, min(side, length)) for length in shape[:2])
    return np.array([(left, top, right, bottom) for top, bottom in rows for left, right in columns])


def _spans(length: int, side: int) -> list[tuple[int, int]]:
    count = 1 + math.ceil((length - side) / (side * (1 - _OVERLAP)))
    return [(start, start + side) for start in np.linspace(0, length - side, count).round().astype(int)]


def _is_crowded(evidence: Evidence) -> bool:
    """The pixels still show separate objects where there are too many for any to be found."""
    is_thing = evidence.pixels.probs.argmax(axis=0) == THING_CHANNEL
    patches = cv2.connectedComponents(is_thing.view(np.uint8))[0] - 1
    return max(patches, len(evidence.objects)) >= _CROWD


def _is_centred_in(tiles_xyxy: np.ndarray, areas_xyxy: np.ndarray) -> np.ndarray:
    centres = (tiles_xyxy[:, None, :2] + tiles_xyxy[:, None, 2:]) / 2
    return ((centres >= areas_xyxy[:, :2]) & (centres <= areas_xyxy[:, 2:])).all(axis=2).any(axis=1)
