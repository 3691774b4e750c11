"""From a checkpoint's outputs to its segments. Its outputs go by class id, which is the order of `known`."""

import cv2
import numpy as np

from wildseg.core.classes import ClassTable
from wildseg.core.evidence import THING_CHANNEL, PixelProbs
from wildseg.core.grids import WHOLE, stretch
from wildseg.networks.reading import FinderCandidates, KnownCandidates, Masks, Reading
from wildseg.runtime.graph import Values

_MASK_SIZE = 128
_LEAST_KEPT_SHARE = 0.8  # of its mask, which a query must win against the others
_PLAUSIBLE = 0.01  # a query with less for all classes together adds nothing to their scores
_MAX_REGIONS = 100


class MapReading(Reading):
    """A checkpoint's things, each with a (h, w) bool mask over the image. It has no finder of its own."""

    def __init__(
        self, pixels: PixelProbs, masks: list[np.ndarray], class_probs: np.ndarray, embeddings: np.ndarray
    ) -> None:
        self.pixels = pixels
        self._masks = masks
        self._class_probs = class_probs
        self._embeddings = embeddings
        boxes = np.array([cv2.boundingRect(mask.view(np.uint8)) for mask in masks], int).reshape(-1, 4)
        self._cells_xyxy = np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])
        self._boxes_xyxy = self._cells_xyxy / (pixels.probs.shape[:0:-1] * 2)

    def known(self) -> KnownCandidates:
        return KnownCandidates(self._boxes_xyxy, self._class_probs, self._cut_out)

    def found(self) -> FinderCandidates:
        return FinderCandidates(np.zeros((0, 4)), np.zeros(0), self._cut_out)

    def _cut_out(self, rows: np.ndarray) -> Masks:
        masks = [
            cv2.resize(
                self._masks[row][top:bottom, left:right].astype(np.float32),
                (_MASK_SIZE, _MASK_SIZE),
                interpolation=cv2.INTER_LINEAR,
            )
            for row, (left, top, right, bottom) in zip(rows, self._cells_xyxy[rows], strict=True)
        ]
        embeddings = self._embeddings[rows]
        lengths = np.linalg.norm(embeddings, axis=1, keepdims=True).clip(min=1e-12)
        return Masks(self._boxes_xyxy[rows], np.stack(masks), embeddings / lengths)


def panoptic_reading(
    outputs: Values, classes: ClassTable, grid_hw: tuple[int, ...], least_score: float, *, fills_gaps: bool
) -> MapReading:
    """Queries above `least_score` compete for each cell; with `fills_gaps`, also outside their masks.

    Things above half of that score keep their whole masks, for a track to go on with.
    """
    probs = outputs["class_probs"]  # (Q, C + 1), with no object last
    labels = probs.argmax(axis=1)
    scores = probs.max(axis=1) * (labels < len(classes.known))
    channels = np.append(_channels(classes), -1)[labels]
    sure = np.flatnonzero(scores > least_score)
    is_doubtful = (scores > least_score / 2) & (scores < least_score)
    doubtful = np.flatnonzero(is_doubtful & (channels == THING_CHANNEL))

    masks = _mask_probs(outputs, sure, grid_hw)
    weighted = masks * scores[sure, None, None]
    best = weighted.max(axis=0, initial=0)
    pixels = np.zeros((len(classes.stuff) + 2, *grid_hw), np.float32)
    things = dict(zip(doubtful, _mask_probs(outputs, doubtful, grid_hw) >= 0.5, strict=True))
    for query, mask, own in zip(sure, masks, weighted, strict=True):
        won = own == best
        inside = (own if fills_gaps else mask) >= 0.5
        if inside.any() and np.count_nonzero(won) > _LEAST_KEPT_SHARE * np.count_nonzero(inside):
            area = won if fills_gaps else won & inside
            if channels[query] == THING_CHANNEL:
                things[query] = area
            pixels[channels[query]][area] = scores[query]
        pixels[channels[query]] += 0.01 * own  # so that a gap still has a likeliest stuff
    total = pixels.sum(axis=0)
    pixels[-1] = (1 - total).clip(min=0)
    pixels /= total.clip(min=1)
    rows = list(things)
    thing_probs = probs[rows, :-1][:, _channels(classes) == THING_CHANNEL]
    return MapReading(PixelProbs(pixels), list(things.values()), thing_probs, outputs["embeddings"][rows])


def semantic_reading(scores: np.ndarray, classes: ClassTable) -> MapReading:
    """From (C, h, w) scores of any scale. Each connected region of a thing class is an object."""
    is_thing = _channels(classes) == THING_CHANNEL
    winners = scores.argmax(axis=0)
    confidence = scores.max(axis=0) / scores.sum(axis=0).clip(min=1e-30)
    regions = []
    for label in np.intersect1d(winners, np.flatnonzero(is_thing)):
        _, numbers, stats, _ = cv2.connectedComponentsWithStats((winners == label).view(np.uint8))
        regions += [(area, label, numbers, n) for n, area in enumerate(stats[1:, cv2.CC_STAT_AREA], 1)]
    regions = sorted(regions, key=lambda region: -region[0])[:_MAX_REGIONS]
    masks = [numbers == number for _, _, numbers, number in regions]
    class_probs = np.zeros((len(regions), len(scores)), np.float32)
    class_probs[range(len(masks)), [region[1] for region in regions]] = [confidence[m].mean() for m in masks]

    any_thing = scores[is_thing].max(axis=0, initial=0)
    pixels = np.concatenate([any_thing[None], scores[~is_thing], np.full_like(scores[:1], 1e-30)])
    pixels /= pixels.sum(axis=0)
    return MapReading(PixelProbs(pixels), masks, class_probs[:, is_thing], class_probs)


def query_scores(outputs: Values, grid_hw: tuple[int, ...]) -> np.ndarray:
    """(C, h, w): over the queries, the sum of class probability times mask."""
    probs = outputs["class_probs"][:, :-1]
    rows = np.flatnonzero(probs.sum(axis=1) >= min(_PLAUSIBLE, probs.sum(axis=1).max()))
    return np.tensordot(probs[rows].T, _mask_probs(outputs, rows, grid_hw), 1)


def softmax_scores(logits: np.ndarray, grid_hw: tuple[int, ...]) -> np.ndarray:
    """(C, h, w), not yet divided by their sum."""
    enlarged = np.stack([cv2.resize(channel, grid_hw[::-1]) for channel in logits])
    return np.exp(enlarged - enlarged.max(axis=0))


def _mask_probs(outputs: Values, rows: np.ndarray, grid_hw: tuple[int, ...]) -> np.ndarray:
    """(N, h, w) over the image, which may cover only a part of the masks."""
    height, width = outputs.get("extent_hw", (1, 1))
    window = np.array([0, 0, 1 / width, 1 / height])
    logits = [stretch(outputs["mask_logits"][row], window, WHOLE, (grid_hw[0], grid_hw[1])) for row in rows]
    return 1 / (1 + np.exp(-np.array(logits, np.float32).reshape(-1, *grid_hw).clip(min=-80)))


def _channels(classes: ClassTable) -> np.ndarray:
    """(C,): of each class in `PixelProbs`."""
    is_stuff = np.array([not category.isthing for category in classes.known])
    return np.where(is_stuff, is_stuff.cumsum(), THING_CHANNEL)
