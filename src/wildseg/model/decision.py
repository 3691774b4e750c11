"""The dual decision: known if a class claims it, unknown if none does and it is an object all the same."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from wildseg.core.boxes import box_area, box_iou, suppress
from wildseg.core.evidence import UNKNOWN_INDEX, Objects
from wildseg.core.thresholds import Thresholds
from wildseg.methods.method import Method
from wildseg.networks.reading import FinderCandidates, KnownCandidates, MaskMaker

_SAME_OBJECT_IOU = 0.5
_MAX_OBJECTS = 100
_MAX_UNKNOWNS = 50
_USUAL_CRISPNESS = 0.8
_BEST_CRISPNESS = 0.95


class Shortlist(NamedTuple):
    """Distinct candidates, by falling score."""

    rows: np.ndarray
    class_indices: np.ndarray  # UNKNOWN_INDEX for an unknown object
    scores: np.ndarray


def shortlist_known(known: KnownCandidates, thresholds: Thresholds) -> Shortlist:
    """The paper lists every class above `reject`. With none, a box is listed for its best class alone."""
    probs = np.where(_is_usable(known.boxes_xyxy)[:, None], known.class_probs, 0)
    if thresholds.reject is None:
        could_pass = _weighed(probs, _BEST_CRISPNESS, thresholds) >= max(thresholds.known, 1e-6)
        rows, classes = np.nonzero(could_pass & (probs == probs.max(axis=1, keepdims=True, initial=0)))
    else:
        rows, classes = np.nonzero((probs > thresholds.reject) | (probs >= thresholds.known))
    kept = suppress(known.boxes_xyxy[rows], probs[rows, classes], classes, _SAME_OBJECT_IOU)[:_MAX_OBJECTS]
    return Shortlist(rows[kept], classes[kept], probs[rows[kept], classes[kept]])


def discounted(found: FinderCandidates, thresholds: Thresholds) -> FinderCandidates:
    """A small object that looks like a known class is mostly a missed one. Large ones are seldom missed."""
    if not thresholds.familiar_share:
        return found
    miss_rates = 1 / (1 + box_area(found.boxes_xyxy) / thresholds.familiar_share)
    return replace(found, objectness=found.objectness * (1 - found.familiarity * miss_rates))


def shortlist_unknown(found: FinderCandidates, known_objects: Objects) -> Shortlist:
    """All that has not become a known object, so that no real object falls between the two decisions."""
    is_claimed = (box_iou(found.boxes_xyxy, known_objects.boxes_xyxy()) > _SAME_OBJECT_IOU).any(axis=1)
    return _distinct(found, ~is_claimed, _MAX_UNKNOWNS)


def shortlist_rejected(
    found: FinderCandidates, known: KnownCandidates, listed: Shortlist, thresholds: Thresholds, method: Method
) -> Shortlist:
    """The paper's rule. A claim between `reject` and `known` gives no object, and still uses up a place."""
    assert thresholds.reject is not None
    claims = known.claims if method.needs_rejection else np.zeros(len(known.boxes_xyxy))
    if found.boxes_xyxy is not known.boxes_xyxy:
        is_same_object = box_iou(found.boxes_xyxy, known.boxes_xyxy) > _SAME_OBJECT_IOU
        claims = np.where(is_same_object, claims, 0).max(axis=1, initial=0)
    is_rejected = (claims <= thresholds.reject) & (claims < thresholds.known)
    return _distinct(found, is_rejected, min(_MAX_UNKNOWNS, _MAX_OBJECTS - len(listed.rows)))


def _distinct(found: FinderCandidates, is_free: np.ndarray, count: int) -> Shortlist:
    rows = np.flatnonzero(_is_usable(found.boxes_xyxy) & is_free & (found.objectness > 0))
    rows = rows[
        suppress(found.boxes_xyxy[rows], found.objectness[rows], np.zeros_like(rows), _SAME_OBJECT_IOU)[
            :count
        ]
    ]
    return Shortlist(rows, np.full(len(rows), UNKNOWN_INDEX), found.objectness[rows])


def accepted(shortlist: Shortlist, make_masks: MaskMaker, thresholds: Thresholds) -> Objects:
    """Those that pass once their masks have had a say. One that no mask could lift gets none."""
    at_best = _weighed(shortlist.scores, _BEST_CRISPNESS, thresholds)
    rows, class_indices, scores = (
        column[thresholds.accepts(shortlist.class_indices, at_best)] for column in shortlist
    )
    if not len(rows):
        return Objects.none()
    windows, masks, embeddings = make_masks(rows)
    scores = _weighed(scores, _crispness(masks).clip(max=_BEST_CRISPNESS), thresholds)
    return Objects(windows, masks, class_indices, scores, embeddings)[
        thresholds.accepts(class_indices, scores)
    ]


def _crispness(mask_probs: np.ndarray) -> np.ndarray:
    """(N,): the IoU that each mask's own probabilities expect it to have with the truth."""
    inside = mask_probs >= 0.5
    return mask_probs.sum(axis=(1, 2), where=inside) / (np.maximum(mask_probs, inside).sum(axis=(1, 2)) + 1)


def _weighed(scores: np.ndarray, crispness: np.ndarray | float, thresholds: Thresholds) -> np.ndarray:
    raised = scores * np.exp(thresholds.mask_weight * (crispness - _USUAL_CRISPNESS))
    return raised / (raised + (1 - scores))


def _is_usable(boxes_xyxy: np.ndarray) -> np.ndarray:
    return (boxes_xyxy[:, 2:] > boxes_xyxy[:, :2]).all(axis=1)
