"""Follow objects from one key frame to the next, by their masks and their embeddings."""

import math
from dataclasses import dataclass

import numpy as np

from wildseg.core.evidence import UNKNOWN_INDEX, Objects
from wildseg.core.grids import stretch_mask
from wildseg.fusion.mask_matching import mask_ious, pair_off
from wildseg.video.motion import Motion

_COAST_SECONDS = 0.35  # a missed object is still drawn, where the motion takes it
_MEMORY_SECONDS = 2.0  # and can be recognised for this long
_SURE_IOU = 0.6
_LIKELY_IOU = 0.25
_PLAUSIBLE_COSINE = 0.5
_SAME_COSINE = 0.75
_REACH = 2.0  # how far from its place an object that the flow has lost may be, in its own sizes
_REACH_PER_SECOND = 3.0
_MAX_AREA_RATIO = 4.0
_DUPLICATE_IOU = 0.6
_NESTED_SHARE = 0.8  # of the smaller mask, which lies within the larger
_CLASS_MARGIN = 1.2  # by which a class's evidence must lead before a track takes that class


@dataclass
class Track:
    window_xyxy: np.ndarray
    mask_probs: np.ndarray
    embedding: np.ndarray
    votes: np.ndarray  # (things + 1,): summed scores, with unknown last
    class_index: int
    score: float
    seen_at: float
    area: float  # when it was last seen
    sightings: int = 1
    id: int = 0  # given when it is first drawn
    # While it is unknown, a guesser looks at it now and then.
    looks: int = 0
    looked_at: float = 0.0
    word_sums: np.ndarray | None = None  # (W,): summed probabilities
    guess: str | None = None
    guess_score: float = 0.0


class Tracker:
    def __init__(self, things: int, tracks: list[Track] | None = None) -> None:
        self._things = things
        self.tracks = tracks or []

    def update(
        self, found: Objects, is_sure: np.ndarray, time: float, motion: Motion | None, past_weight: float
    ) -> list[Track]:
        """The tracks to draw. Any of `found` can continue a track, but only one that `is_sure` starts one."""
        self.tracks = [track for track in self.tracks if time - track.seen_at <= _MEMORY_SECONDS]
        for track in self.tracks:
            if motion is None or motion.is_cut:
                track.mask_probs = np.zeros_like(track.mask_probs)
            else:
                track.mask_probs, track.window_xyxy = motion.carried_mask(track.mask_probs, track.window_xyxy)
        ious = mask_ious(found, as_objects(self.tracks))
        mutual_ious = mask_ious(found, found)
        repeats = mutual_ious > _DUPLICATE_IOU
        # An object's outline wavers between a part and the whole, and both can be found at once.
        variants = _nested(found, found, mutual_ious) & (mutual_ious > 1 / _MAX_AREA_RATIO)
        affinities = self._affinities(found, is_sure, ious, time)
        affinities[~is_sure & variants[:, is_sure].any(axis=1)] /= 2
        partners = pair_off(affinities)
        taken: list[int] = []
        # One object can be found twice, as under two classes: the oldest track has it.
        for row in sorted(partners, key=partners.__getitem__):
            if not repeats[row, taken].any():
                self._continue(self.tracks[partners[row]], found, row, time, past_weight)
                taken.append(row)
        is_covered = ious[taken].max(axis=0, initial=0) > _DUPLICATE_IOU
        self.tracks = [
            t for t, gone in zip(self.tracks, is_covered, strict=True) if t.seen_at == time or not gone
        ]
        is_new = is_sure & ~variants[:, taken].any(axis=1)
        for row in np.flatnonzero(is_new).tolist():
            if row not in partners and not repeats[row, taken].any():
                self.tracks.append(self._start(found, row, time))
                taken.append(row)
        return [t for t in self.tracks if time - t.seen_at <= (_COAST_SECONDS if t.sightings > 1 else 0)]

    def _affinities(self, found: Objects, is_sure: np.ndarray, ious: np.ndarray, time: float) -> np.ndarray:
        """(found, tracks); 0 where they cannot be the same object."""
        affinities = np.zeros_like(ious)
        areas = found.areas().clip(min=1e-9)
        centres = (found.windows_xyxy[:, :2] + found.windows_xyxy[:, 2:]) / 2
        nested = _nested(found, as_objects(self.tracks), ious)
        for column, track in enumerate(self.tracks):
            iou = ious[:, column]
            cosines = _cosines(found.embeddings, track.embedding)
            overlaps = (iou > _SURE_IOU) | (
                ((iou > _LIKELY_IOU) | nested[:, column]) & (cosines > _PLAUSIBLE_COSINE)
            )
            centre = (track.window_xyxy[:2] + track.window_xyxy[2:]) / 2
            reach = math.sqrt(track.area) * (_REACH + _REACH_PER_SECOND * (time - track.seen_at))
            nearness = 1 - np.linalg.norm(centres - centre, axis=1) / reach
            is_alike = (cosines > _SAME_COSINE) & (
                np.abs(np.log(areas / track.area)) < math.log(_MAX_AREA_RATIO)
            )
            agrees = found.class_indices == track.class_index
            affinity = 2 * iou + cosines + 0.5 * nearness.clip(min=0) + 0.8 * agrees + 0.2 * is_sure
            established = 0.2 * (1 - 1 / track.sightings)
            is_possible = overlaps | (is_alike & is_sure & (nearness > 0))
            affinities[:, column] = np.where(is_possible, affinity + established, 0)
            affinities[~is_sure & ~agrees, column] /= 2
        return affinities

    def _start(self, found: Objects, row: int, time: float) -> Track:
        track = Track(
            window_xyxy=found.windows_xyxy[row],
            mask_probs=found.mask_probs[row],
            embedding=found.embeddings[row],
            votes=np.zeros(self._things + 1),
            class_index=int(found.class_indices[row]),
            score=float(found.scores[row]),
            seen_at=time,
            area=max(float(found[[row]].areas()[0]), 1e-9),
        )
        _vote(track, track.class_index, track.score)
        return track

    def _continue(self, track: Track, found: Objects, row: int, time: float, past_weight: float) -> None:
        window = found.windows_xyxy[row]
        mask = found.mask_probs[row]
        embedding = found.embeddings[row]
        if time - track.seen_at <= _COAST_SECONDS and track.mask_probs.any():
            weight = min(past_weight, 0.4)  # under a half: the past decides only where the network is unsure
            mask = (1 - weight) * mask + weight * stretch_mask(
                track.mask_probs, track.window_xyxy, window, len(mask)
            )
        if embedding.shape == track.embedding.shape:
            embedding = embedding + 2 * track.embedding
        track.window_xyxy = window
        track.mask_probs = mask
        track.embedding = embedding / max(float(np.linalg.norm(embedding)), 1e-9)
        track.score += (float(found.scores[row]) - track.score) / min(track.sightings + 1, 4)
        track.area = max(float(found[[row]].areas()[0]), 1e-9)
        track.seen_at, track.sightings = time, track.sightings + 1
        _vote(track, int(found.class_indices[row]), float(found.scores[row]))


def as_objects(tracks: list[Track]) -> Objects:
    if not tracks:
        return Objects.none()
    return Objects(
        np.array([track.window_xyxy for track in tracks]),
        np.array([track.mask_probs for track in tracks]),
        np.array([track.class_index for track in tracks], int),
        np.array([track.score for track in tracks]),
        np.zeros((len(tracks), 0), np.float32),
    )


def _vote(track: Track, class_index: int, score: float) -> None:
    """A class must lead even without its latest vote, so that a young track does not flicker."""
    if track.votes[class_index] > _CLASS_MARGIN * track.votes[track.class_index]:
        track.class_index = class_index
    # "No class fits" is also how a known object looks when small or hidden, so doubt counts twice.
    track.votes[class_index] += score**2 if class_index == UNKNOWN_INDEX else score


def _nested(first: Objects, second: Objects, ious: np.ndarray) -> np.ndarray:
    """(N, M) bool: whether they have one class, and one lies within the other."""
    areas = first.areas()[:, None]
    others = second.areas()
    shared = ious / (1 + ious) * (areas + others)
    is_inside = shared > _NESTED_SHARE * np.minimum(areas, others)
    return is_inside & (first.class_indices[:, None] == second.class_indices)


def _cosines(embeddings: np.ndarray, other: np.ndarray) -> np.ndarray:
    """An ensemble's embeddings may come from different models, and then say nothing."""
    return embeddings @ other if embeddings.shape[1:] == other.shape else np.zeros(len(embeddings))
