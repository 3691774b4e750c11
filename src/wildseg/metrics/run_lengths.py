"""Id maps as runs of one id. PQ needs no more, and a photo has nearly a hundred pixels for each run."""

import struct
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from imagecodecs import PngError, png_decode

from wildseg.datasets.label_images import packed, read_ids
from wildseg.media.images import check_size

_PNG_HEAD = struct.Struct(">16sII2s")  # signature, width, height, and bit depth with colour type
_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
_RGB_OF_8_BITS = b"\x08\x02"


class RunLengths(NamedTuple):
    """Runs go row by row, and on from one row into the next."""

    size_hw: tuple[int, ...]
    starts: np.ndarray  # (N,), rising from 0
    ids: np.ndarray  # (N,) int32

    def pixels(self) -> np.ndarray:
        """(H, W) int32."""
        return np.repeat(self.ids, self._lengths(self.starts)).reshape(self.size_hw)

    def overlaps(self, listed: Sequence[int], other: RunLengths, other_listed: Sequence[int]) -> np.ndarray:
        """As `id_maps.overlaps` of their pixels."""
        starts = np.concatenate([self.starts, other.starts])
        order = starts.argsort(kind="stable")
        # Which run of each map is the latest to have started. The first stretch is empty: both start at 0.
        own_runs = np.cumsum(order < len(self.starts)) - 1
        other_runs = np.arange(-1, len(order) - 1) - own_runs
        rows = _places(self.ids, listed)[own_runs]
        columns = _places(other.ids, other_listed)[other_runs]
        shape = (len(listed) + 1, len(other_listed) + 1)
        counts = np.bincount(rows * shape[1] + columns, self._lengths(starts[order]), shape[0] * shape[1])
        return counts.astype(int).reshape(shape)

    def _lengths(self, starts: np.ndarray) -> np.ndarray:
        return np.concatenate([starts[1:], [self.size_hw[0] * self.size_hw[1]]]) - starts


def read_run_lengths(path: Path) -> RunLengths:
    """Of a COCO panoptic PNG."""
    rgb = _plain_rgb(path)
    ids = read_ids(path) if rgb is None else packed(rgb)
    flat = ids.ravel()
    starts = np.concatenate([[0], (flat[1:] != flat[:-1]).nonzero()[0] + 1])
    return RunLengths(ids.shape, starts, flat[starts])


def _plain_rgb(path: Path) -> np.ndarray | None:
    """(H, W, 3) in under half of Pillow's time. None for any other kind of file, or a faulty one."""
    with suppress(OSError, struct.error, PngError), path.open("rb") as file:
        signature, width, height, kind = _PNG_HEAD.unpack(head := file.read(_PNG_HEAD.size))
        if (signature, kind) == (_PNG_SIGNATURE, _RGB_OF_8_BITS):
            check_size(path, width, height)
            pixels = png_decode(head + file.read())
            return pixels if pixels.shape[2] == 3 else None  # a fourth channel marks a transparent colour
    return None


def _places(ids: np.ndarray, listed: Sequence[int]) -> np.ndarray:
    """As `id_maps.renumber`, which would look for runs again."""
    known = np.array([*listed, -1])
    order = known.argsort()
    found = order[known[order].searchsorted(ids, "right") - 1]
    return np.where(known[found] == ids, found + 1, 0)
