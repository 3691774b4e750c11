"""The panoptic merge: known objects first, and then stuff and unknown objects where they leave room."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from wildseg.core.classes import Category, ClassTable
from wildseg.core.evidence import THING_CHANNEL, Evidence, Objects, PixelProbs
from wildseg.core.grids import stretch
from wildseg.core.id_maps import renumber
from wildseg.core.scene import VOID_ID, Scene
from wildseg.core.segment import Segment, measure
from wildseg.core.thresholds import Thresholds
from wildseg.media.ignore_mask import IgnoreMask

_LEAST_FREE_SHARE = 0.5  # of an object's mask
_HELD_LENIENCY = 0.6  # a video's segment stays while it clears this share of the thresholds that let it in
_BLANKED_ID = -1
_MAX_PIXELS = 3_000_000  # a larger picture is merged within this size, which is still far finer than any mask
_MAX_TILED_PIXELS = 16_000_000  # masks from tiles are as fine as the picture

Region = tuple[slice, slice]
# Where a segment came from: an object's row, or the negative of a stuff channel.
Origin = int


@dataclass(frozen=True)
class MergeOptions:
    known_only: bool = False  # unknown objects stay void
    complete: bool = False  # they, and all void, get the likeliest stuff
    ignore: IgnoreMask | None = None  # always void
    is_tiled: bool = field(default=False, repr=False)  # a job's identity has the tiles' side already


PLAIN = MergeOptions()


def merge_evidence(
    evidence: Evidence, thresholds: Thresholds, size_hw: tuple[int, int], options: MergeOptions = PLAIN
) -> Scene:
    return merge(evidence.pixels, evidence.objects, evidence.classes, thresholds, size_hw, options)[0]


def merge(
    pixels: PixelProbs,
    objects: Objects,
    classes: ClassTable,
    thresholds: Thresholds,
    size_hw: tuple[int, int],
    options: MergeOptions = PLAIN,
    held: Collection[Origin] = (),
) -> tuple[Scene, list[Origin]]:
    """A scene whose ids count from 1, and each segment's origin. `held` ones were in the last frame."""
    max_pixels = _MAX_TILED_PIXELS if options.is_tiled else _MAX_PIXELS
    if (step := math.ceil(math.sqrt(size_hw[0] * size_hw[1] / max_pixels))) > 1:
        if options.ignore:
            options.ignore.fitted(size_hw)  # a misfit is reported with the picture's true size
        small_hw = math.ceil(size_hw[0] / step), math.ceil(size_hw[1] / step)
        small = replace(thresholds, stuff_pixels=thresholds.stuff_pixels // step**2)
        scene, origins = merge(pixels, objects, classes, small, small_hw, options, held)
        return _enlarged(scene, size_hw, options.ignore), origins
    source = pixels
    if options.complete:
        pixels = pixels.favouring_stuff(math.inf)
        thresholds = thresholds.keeping_all_stuff()
    canvas = _Canvas(size_hw, options.ignore, held)
    order = np.argsort(
        thresholds.small_first * np.log(objects.areas() + 1e-6) - objects.scores, kind="stable"
    )
    is_unknown = objects.is_unknown[order]
    for index in order[~is_unknown].tolist():
        canvas.add_object(objects, index, classes.things[objects.class_indices[index]])
    if thresholds.stuff_odds == 1:  # the paper's order
        canvas.add_stuff(pixels, classes.stuff, thresholds)
    for index in [] if options.complete else order[is_unknown].tolist():
        canvas.add_object(objects, index, classes.unknown)
    if thresholds.stuff_odds > 1:
        # With every object in place, the blurry rim of "thing" around each can go to the stuff beside it.
        canvas.add_stuff(pixels.favouring_stuff(thresholds.stuff_odds).smoothed(), classes.stuff, thresholds)
    if options.known_only:  # they were painted all the same, so that no stuff took their place
        canvas.keep(lambda segment: not segment.is_unknown)
    return Scene(
        canvas.ids.clip(min=VOID_ID, out=canvas.ids), tuple(canvas.segments), pixels=source
    ), canvas.origins


def _enlarged(scene: Scene, size_hw: tuple[int, int], ignore: IgnoreMask | None) -> Scene:
    ids = cv2.resize(scene.ids, size_hw[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    if ignore:
        ids[ignore.fitted(size_hw)] = VOID_ID
    return replace(scene, ids=ids, segments=measure(scene.segments, ids))


class _Canvas:
    """Each segment costs work in its own region only, never a full-size mask."""

    def __init__(self, size_hw: tuple[int, int], ignore: IgnoreMask | None, held: Collection[Origin]) -> None:
        self.ids = np.zeros(size_hw, np.int32)
        self.segments: list[Segment] = []
        self.origins: list[Origin] = []
        self._scale = np.array(size_hw[::-1] * 2, float)
        self._ignore = ignore
        self._held = held
        self._blank()

    def add_object(self, objects: Objects, index: int, category: Category) -> None:
        window = objects.windows_xyxy[index] * self._scale
        if region := self._region(window):
            mask = _stretch(objects.mask_probs[index], window, region) >= 0.5
            free = mask & (self.ids[region] == VOID_ID)
            needed = _LEAST_FREE_SHARE * self._leniency(index) * np.count_nonzero(mask)
            if free.any() and np.count_nonzero(free) >= needed:
                self._paint(free, region, category, float(objects.scores[index]), index)

    def add_stuff(self, pixels: PixelProbs, stuff: tuple[Category, ...], thresholds: Thresholds) -> None:
        coarse_winners = pixels.probs.argmax(axis=0)
        window = pixels.window_xyxy * self._scale
        cell = np.tile(window[2:] / coarse_winners.shape[::-1], 2)
        best = np.zeros(self.ids.shape, np.float32)
        winners = np.full(self.ids.shape, THING_CHANNEL, np.uint16)
        regions = {}
        # Only a class that wins a cell competes for the pixels around it.
        for channel in np.unique(coarse_winners).tolist():
            x, y, width, height = cv2.boundingRect((coarse_winners == channel).view(np.uint8))
            if region := self._region(np.array([x - 1, y - 1, x + width + 1, y + height + 1]) * cell):
                probs = _stretch(pixels.probs[channel], window, region)
                np.copyto(winners[region], channel, where=probs > best[region])
                np.maximum(best[region], probs, out=best[region])
                regions[channel] = region
        for channel, region in regions.items():
            if channel not in (THING_CHANNEL, pixels.void_channel):
                free = (winners[region] == channel) & (self.ids[region] == VOID_ID)
                score = cv2.mean(best[region], free.view(np.uint8))[0]
                area = int(np.count_nonzero(free))
                leniency = self._leniency(-channel)
                # Scores span a far narrower range than areas.
                if area and thresholds.accepts_stuff(score / leniency**0.2, area / leniency, self.ids.size):
                    self._paint(free, region, stuff[channel - 1], score, -channel)

    def keep(self, is_kept: Callable[[Segment], bool]) -> None:
        kept = [segment for segment in self.segments if is_kept(segment)]
        self.ids = renumber(self.ids, (segment.id for segment in kept))
        self.origins = [self.origins[segment.id - 1] for segment in kept]
        self.segments = [replace(segment, id=number) for number, segment in enumerate(kept, 1)]
        self._blank()

    def _blank(self) -> None:
        if self._ignore:
            self.ids[self._ignore.fitted(self.ids.shape)] = _BLANKED_ID

    def _leniency(self, origin: Origin) -> float:
        return _HELD_LENIENCY if origin in self._held else 1.0

    def _paint(
        self, mask: np.ndarray, region: Region, category: Category, score: float, origin: Origin
    ) -> None:
        self.origins.append(origin)
        segment = Segment(len(self.segments) + 1, category, min(score, 1.0))
        np.copyto(self.ids[region], segment.id, where=mask)
        self.segments.append(segment.measured(mask, region[1].start, region[0].start))

    def _region(self, window_xyxy: np.ndarray) -> Region | None:
        """The pixels whose centres lie in the window."""
        left, top, right, bottom = (math.ceil(edge - 0.5) for edge in window_xyxy.clip(0, self._scale))
        return (slice(top, bottom), slice(left, right)) if right > left and bottom > top else None


def _stretch(grid: np.ndarray, window_xyxy: np.ndarray, region: Region) -> np.ndarray:
    rows, columns = region
    onto = np.array([columns.start, rows.start, columns.stop, rows.stop])
    return stretch(grid, window_xyxy, onto, (rows.stop - rows.start, columns.stop - columns.start))
