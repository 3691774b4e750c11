"""The dual decision: known if a class claims it, unknown if none does and it is an object all the same."""

from dataclasses import dataclass, replace
from typing import Annotated, NamedTuple

import numpy as np

from wildseg.boxes import suppress
from wildseg.evidence import UNKNOWN_INDEX, Objects
from wildseg.openset.config import MethodName
from wildseg.settings import Amount, Count, Range, Share

_NMS_IOU = 0.5
_MAX_OBJECTS = 100
_MAX_UNKNOWNS = 50
_USUAL_CRISPNESS, _BEST_CRISPNESS = 0.8, 0.95


@dataclass(frozen=True)
class Thresholds:
    """Defaults are the paper's."""

    known: Share = 0.5  # the class probability of a known object
    reject: Share = 0.05  # a candidate with no class above this may be unknown
    objectness: Share = 0.45  # and is unknown above this
    stuff_score: Share = 0.0  # the mean probability of a stuff segment
    stuff_pixels: Count = 4096  # its area, in pixels of the original image
    stuff_share: Share = 0.0  # and as a share of the image
    stuff_odds: Annotated[float, Range(1)] = 1.0  # above 1, stuff is painted again at the end, favoured so
    small_first: Amount = 0.0  # in the merge's order, the score that an object loses for each e-fold of area
    mask_weight: Amount = 0.0  # how much a crisp mask adds to an object's log-odds, and a hazy one takes

    def keeping_all_stuff(self) -> Thresholds:
        return replace(self, stuff_score=0, stuff_pixels=0, stuff_share=0, stuff_odds=1)

    def before_masks(self) -> Thresholds:
        """For the candidates that a crisp mask could lift over the bars."""
        lift = self.mask_weight * (_BEST_CRISPNESS - _USUAL_CRISPNESS)
        known, objectness = _with_odds(np.array([self.known, self.objectness]), -lift).tolist()
        return replace(self, known=self._above_reject(known), objectness=objectness)

    def bars(self, class_indices: np.ndarray) -> np.ndarray:
        return np.where(class_indices == UNKNOWN_INDEX, self.objectness, self.known)

    def _above_reject(self, known: float) -> float:
        return min(max(known, self.reject + 1e-3), self.known)

    def relaxed(self) -> Thresholds:
        """For doubtful objects too. The same candidates count as rejected."""
        known = self._above_reject(self.known / 2)
        return replace(self, known=known, objectness=0.7 * self.objectness if self.objectness < 1 else 1.0)


@dataclass(frozen=True, eq=False)
class Candidates:
    boxes_xyxy: np.ndarray  # (N, 4), as shares of the image's width and height
    known_probs: np.ndarray  # (N, C), without the background
    objectness: np.ndarray  # (N,)
    rival_probs: np.ndarray | float = 0.0  # (N,): the best claim on the same object from another source
    needs_rejection: bool = True  # false for EOPSN, whose discovered classes compete like known ones


class Decision(NamedTuple):
    """Known objects by falling score, then unknown ones by falling score."""

    candidates: np.ndarray  # indices
    class_indices: np.ndarray  # UNKNOWN_INDEX for an unknown object
    scores: np.ndarray


def decide(candidates: Candidates, thresholds: Thresholds) -> Decision:
    """A best class probability between `reject` and `known` gives neither kind of object."""
    boxes, probs, objectness = candidates.boxes_xyxy, candidates.known_probs, candidates.objectness
    usable = np.isfinite(probs).all(axis=1) & (boxes[:, 2:] > boxes[:, :2]).all(axis=1)

    # The paper lists every class above `reject`, and drops those under `known` only in the merge.
    # They have no masks here, but they still use up places in the list.
    rows, classes = np.nonzero((probs > min(thresholds.reject, thresholds.known - 1e-6)) & usable[:, None])
    listed = suppress(boxes[rows], probs[rows, classes], classes, _NMS_IOU)[:_MAX_OBJECTS]
    known = listed[probs[rows[listed], classes[listed]] >= thresholds.known]

    claims = np.maximum(probs.max(axis=1, initial=0), candidates.rival_probs) * candidates.needs_rejection
    rejected = (claims <= thresholds.reject) & (claims < thresholds.known)
    open_rows = np.flatnonzero(usable & rejected & (objectness > thresholds.objectness))
    distinct = suppress(boxes[open_rows], objectness[open_rows], np.zeros_like(open_rows), _NMS_IOU)
    unknown = open_rows[distinct[: min(_MAX_UNKNOWNS, _MAX_OBJECTS - len(listed))]]

    return Decision(
        np.concatenate([rows[known], unknown]),
        np.concatenate([classes[known], np.full(len(unknown), UNKNOWN_INDEX)]),
        np.concatenate([probs[rows[known], classes[known]], objectness[unknown]]),
    )


def weigh_masks(objects: Objects, thresholds: Thresholds) -> Objects:
    """Of the objects that `before_masks` let through, those that pass once their masks have had a say.

    A mask's crispness is the IoU that it expects to have with the truth.
    """
    if not thresholds.mask_weight:
        return objects
    masks = objects.mask_probs
    inside = masks >= 0.5
    crispness = (masks * inside).sum(axis=(1, 2)) / (np.maximum(masks, inside).sum(axis=(1, 2)) + 1)
    lifts = thresholds.mask_weight * (crispness.clip(max=_BEST_CRISPNESS) - _USUAL_CRISPNESS)
    scores = _with_odds(objects.scores, lifts)
    return replace(objects, scores=scores)[scores >= thresholds.bars(objects.class_indices)]


def _with_odds(probs: np.ndarray, log_factor: np.ndarray | float) -> np.ndarray:
    raised = probs * np.exp(log_factor)
    return raised / (raised + (1 - probs))


def object_scores(
    method: MethodName,
    class_probs: np.ndarray,
    background: int,
    objectness: np.ndarray,
    proposal_scores: np.ndarray,
) -> np.ndarray:
    """What each method takes for the second decision, (N,). `class_probs` has all the head's outputs."""
    match method:
        case "dual-decision":
            return objectness
        case "supervised":
            return np.zeros_like(objectness)
        case "void-train":
            return proposal_scores * (class_probs.argmax(axis=1) == background + 1)
        case "eopsn":
            return class_probs[:, background + 1 :].max(axis=1)
        case _:
            return proposal_scores
