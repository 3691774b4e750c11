"""How the picture has moved since the last key frame, by dense optical flow."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from wildseg.core.grids import WHOLE, stretch

_PIXELS = 65_000  # flow is found at about this size
_LEAST_SIDE = 64
_TOLERATED_ERROR = 24.0  # grey levels between a pixel and its source
_CUT_SHARE = 0.45  # of the picture, which the previous frame does not explain


def small_grey(image: np.ndarray) -> np.ndarray:
    scale = min((_PIXELS / (image.shape[0] * image.shape[1])) ** 0.5, 1)
    size_wh = [max(round(side * scale), _LEAST_SIDE) for side in image.shape[1::-1]]
    return cv2.resize(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), size_wh, interpolation=cv2.INTER_AREA)


@dataclass(frozen=True)
class Motion:
    """Maps lie on the current frame. Shifts and windows are shares of the picture's width and height."""

    grey: np.ndarray  # (h, w): the current frame, from `small_grey`
    step: np.ndarray  # (h, w, 2): in pixels, from each pixel to where it was one frame before
    shifts: np.ndarray  # (h, w, 2): from each pixel to where it was in the key frame
    trust: np.ndarray  # (h, w): from 0 to 1, how well that place explains the pixel
    is_cut: bool

    @property
    def unexplained(self) -> float:
        return 1 - float(self.trust.mean())

    def carried(self, grids: np.ndarray, interpolation: int) -> np.ndarray:
        """(C, h, w) maps over the key frame, moved onto the current one."""
        height, width = grids.shape[1:]
        shifts = cv2.resize(self.shifts * np.array([width, height], np.float32), (width, height))
        return np.stack([_shifted(grid, shifts, interpolation) for grid in grids])

    def carried_mask(self, mask: np.ndarray, window_xyxy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """An (m, m) mask and its window, moved onto the current frame. One that left comes back empty."""
        inside = cv2.inRange(self._sources, window_xyxy[:2], window_xyxy[2:])
        x, y, width, height = cv2.boundingRect(inside)
        if not width:
            return np.zeros_like(mask), window_xyxy
        moved = np.array([x, y, x + width, y + height]) / (inside.shape[::-1] * 2)
        size_hw = len(mask), len(mask)
        sources = np.dstack([stretch(axis, WHOLE, moved, size_hw) for axis in self._source_planes])
        cells = (sources - window_xyxy[:2]) / (window_xyxy[2:] - window_xyxy[:2]) * len(mask) - 0.5
        return cv2.remap(mask, *cv2.split(cells.astype(np.float32)), cv2.INTER_LINEAR), moved  # type: ignore[call-overload]

    @cached_property
    def _source_planes(self) -> tuple[np.ndarray, np.ndarray]:
        """Where each pixel was: its x, and its y."""
        down, across = ((np.arange(side, dtype=np.float32) + 0.5) / side for side in self.trust.shape)
        return self.shifts[..., 0] + across, self.shifts[..., 1] + down[:, None]

    @cached_property
    def _sources(self) -> np.ndarray:
        return np.dstack(self._source_planes)


class MotionMeter:
    """Chains the flow between neighbouring frames, which holds up where one long step would not."""

    def __init__(self, key: np.ndarray) -> None:
        self._key = self._previous = key  # from `small_grey`
        self._shifts = np.zeros((*key.shape, 2), np.float32)  # in pixels
        self._flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
        self._flow.setFinestScale(1)
        self._flow.setVariationalRefinementAlpha(3.0)  # less smooth than usual: limbs move on their own

    def advance(self, grey: np.ndarray) -> Motion:
        return self.follow(grey, self._flow.calc(grey, self._previous, None))  # type: ignore[call-overload]

    def follow(self, grey: np.ndarray, step: np.ndarray) -> Motion:
        """As `advance`, where the flow is known."""
        self._shifts = step + _shifted(self._shifts, step)
        is_cut = 1 - float(_trust(grey, self._previous, step).mean()) > _CUT_SHARE
        self._previous = grey
        shares = self._shifts / np.array(grey.shape[::-1], np.float32)
        return Motion(grey, step, shares, _trust(grey, self._key, self._shifts), is_cut)


def backwards(motions: Sequence[Motion]) -> list[Motion]:
    """Of consecutive frames but the last, as if the video played backwards from that one."""
    meter = MotionMeter(motions[-1].grey)
    pairs = itertools.pairwise(reversed(motions))
    return [meter.follow(earlier.grey, _inverted(later.step)) for later, earlier in pairs][::-1]


def _inverted(step: np.ndarray) -> np.ndarray:
    """One round of fixed-point iteration carries masks as well as a second flow would."""
    return -_shifted(step, -step)


def _shifted(maps: np.ndarray, shifts: np.ndarray, interpolation: int = cv2.INTER_LINEAR) -> np.ndarray:
    mode = interpolation | cv2.WARP_RELATIVE_MAP
    return cv2.remap(maps, shifts, None, mode, None, cv2.BORDER_REPLICATE)


def _trust(grey: np.ndarray, earlier: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    errors = cv2.blur(cv2.absdiff(grey, _shifted(earlier, shifts)), (5, 5)).astype(np.float32)
    return np.exp(-np.square(errors / _TOLERATED_ERROR))
