"""Labels for the frames that the network does not see, moved there from key frames."""

from collections.abc import Iterable

import cv2
import numpy as np

from wildseg.core.evidence import PixelProbs
from wildseg.core.scene import VOID_ID, Scene
from wildseg.core.segment import Segment, measure
from wildseg.media.ignore_mask import IgnoreMask
from wildseg.video.key_frames import KeyFrame
from wildseg.video.motion import Motion

_SURE_DEPTH = 3.0  # in pixels of the flow: any deeper inside its segment, a label is no surer
_LEAST_TRUST = 0.01  # where neither key frame explains a pixel, time and depth still decide


def carried(key: KeyFrame, motion: Motion, ignore: IgnoreMask | None) -> Scene:
    return _scene(_moved_ids(key, motion, ignore), key.segments, _moved_probs(key, motion))


class Interval:
    """Between two key frames. Where they disagree on a pixel, it takes the label of the one that is nearer in
    time, explains it better, and has it deeper inside a segment. So an outline comes to lie between theirs.
    """

    def __init__(self, start: KeyFrame, end: KeyFrame, ignore: IgnoreMask | None) -> None:
        self._start = start
        self._end = end
        self._ignore = ignore
        self._start_depths = _depths(start)
        self._end_depths = _depths(end)
        earlier = {segment.id: segment for segment in start.segments}
        self._segments = (earlier | {segment.id: segment for segment in end.segments}).values()
        self._least_areas = {
            s.id: min(s.area, earlier[s.id].area) / 2 for s in end.segments if s.id in earlier
        }

    def scene_at(self, time: float, from_start: Motion, from_end: Motion) -> Scene:
        progress = (time - self._start.time) / (self._end.time - self._start.time)
        start_ids = _moved_ids(self._start, from_start, self._ignore)
        end_ids = _moved_ids(self._end, from_end, self._ignore)
        start_claims = (1 - progress) * _claims(self._start_depths, from_start)
        end_claims = progress * _claims(self._end_depths, from_end)
        ids = np.where(cv2.resize(end_claims - start_claims, end_ids.shape[::-1]) > 0, end_ids, start_ids)

        is_late = progress > 0.5
        probs = _moved_probs(self._end, from_end) if is_late else _moved_probs(self._start, from_start)
        scene = _scene(ids, self._segments, probs)
        # Both can outvote a small object that they put in different places. Then the nearer one has it.
        areas = {segment.id: segment.area for segment in scene.segments}
        lost = [id for id, least in self._least_areas.items() if areas.get(id, 0) < least]
        if not lost:
            return scene
        nearer_ids = end_ids if is_late else start_ids
        return _scene(np.where(np.isin(nearer_ids, lost), nearer_ids, ids), self._segments, probs)


def _scene(ids: np.ndarray, segments: Iterable[Segment], probs: PixelProbs) -> Scene:
    return Scene(
        ids, tuple(segment for segment in measure(list(segments), ids) if segment.area), pixels=probs
    )


def _moved_ids(key: KeyFrame, motion: Motion, ignore: IgnoreMask | None) -> np.ndarray:
    ids = motion.carried(key.ids[None], cv2.INTER_NEAREST)[0]
    if ignore:
        ids[ignore.fitted(ids.shape)] = VOID_ID
    return ids


def _moved_probs(key: KeyFrame, motion: Motion) -> PixelProbs:
    cells = np.arange(key.probs[0].size, dtype=np.int32).reshape(1, *key.probs.shape[1:])
    sources = motion.carried(cells, cv2.INTER_NEAREST)[0]
    return PixelProbs(key.probs.reshape(len(key.probs), -1).take(sources, axis=1))


def _depths(key: KeyFrame) -> np.ndarray:
    """(h, w) as the flow: how far each pixel is from an outline."""
    ids = cv2.resize(key.ids, key.grey.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT).astype(float)
    is_inside = cv2.morphologyEx(ids, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) == 0
    return (cv2.distanceTransform(is_inside.view(np.uint8), cv2.DIST_L2, 3) + 0.5).clip(max=_SURE_DEPTH)


def _claims(depths: np.ndarray, motion: Motion) -> np.ndarray:
    return motion.carried(depths[None], cv2.INTER_LINEAR)[0] * (motion.trust + _LEAST_TRUST)
