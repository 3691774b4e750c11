"""One image's pass through a Panoptic FPN, from pixels to evidence. Any runtime can supply the graphs."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from wildseg.boxes import box_iou, suppress
from wildseg.evidence import Objects, PixelProbs
from wildseg.inference.reader import Reader, Reading
from wildseg.media.resizing import resize
from wildseg.networks.config import SIZE_MULTIPLE
from wildseg.openset.decision import Candidates, Thresholds, decide, object_scores, weigh_masks

_SAME_OBJECT_IOU = 0.5
_PROPOSAL_POOL, _PROPOSAL_IOU = 1000, 0.7

# As in networks/graphs.py. Results are arrays, but for features and maps, which only go into other graphs.
Graph = Callable[..., Sequence[Any]]
# (Q, 4) corners as shares of the image, and (Q, C) known-class probabilities
Detections = Sequence[np.ndarray]


@dataclass(frozen=True)
class BoxReader(Reader):
    graphs: Mapping[str, Graph]  # trunk, heads, boxes, masks, and perhaps scout and detector
    class_outputs: int

    def read(self, image: np.ndarray, scale: float = 1.0) -> BoxReading:
        size_hw = self.config.size.fit_hw(image.shape, scale)
        return BoxReading(
            self, self.graphs["trunk"](resize(image, size_hw)), size_hw, self.detect(image, scale)
        )

    def detect(self, image: np.ndarray, scale: float = 1.0) -> Detections | None:
        if "detector" not in self.graphs:
            return None
        return self.graphs["detector"](resize(image, self.config.detector_size.fit_hw(image.shape, scale)))


class BoxReading(Reading):
    def __init__(
        self,
        reader: BoxReader,
        features: Sequence[Any],
        size_hw: tuple[int, int],
        detections: Detections | None,
    ) -> None:
        self._reader, self._detections, self._scale = (
            reader,
            detections,
            np.array(size_hw[::-1] * 2, np.float32),
        )
        self._masks: dict[int, tuple[np.ndarray, ...]] = {}
        probs, *results = reader.graphs["heads"](*features)
        self._field, self._thing_probs, self._maps = results[:3], results[3], results[4:]
        height, width = (side / (side + -side % SIZE_MULTIPLE) for side in size_hw)
        self.pixels = PixelProbs(np.ascontiguousarray(probs), (height, width))
        self._scouted = None
        if "scout" in reader.graphs:
            boxes, scores = reader.graphs["scout"](*features)
            self._scouted = (boxes / self._scale).clip(0, 1), scores

    def candidates(self, forgotten: Sequence[int] = ()) -> Candidates:
        """A detector supplies the known objects, and a scout the unknown ones, in place of the box head."""
        own = functools.cache(lambda: self._own_candidates(forgotten))
        if self._detections is None and self._scouted is None:
            return own()
        known_xyxy, probs = self._detections or (own().boxes_xyxy, own().known_probs)
        probs = probs.copy()
        probs[:, list(forgotten)] = 0
        open_xyxy, objectness = self._scouted or (own().boxes_xyxy, own().objectness)
        return _from_two_sources(open_xyxy, objectness, known_xyxy, probs)

    def objects(self, candidates: Candidates, thresholds: Thresholds) -> Objects:
        chosen, class_indices, scores = decide(candidates, thresholds.before_masks())
        if not len(chosen):
            return Objects.none()
        if fresh := sorted(set(chosen.tolist()) - self._masks.keys()):
            boxes = (candidates.boxes_xyxy[fresh] * self._scale).astype(np.float32)
            columns = self._reader.graphs["masks"](boxes, *self._maps)
            self._masks.update(zip(fresh, zip(*columns, strict=True), strict=True))
        windows, masks, embeddings = map(
            np.stack, zip(*(self._masks[index] for index in chosen), strict=True)
        )
        return weigh_masks(
            Objects(windows / self._scale, masks, class_indices, scores, embeddings), thresholds
        )

    @functools.cached_property
    def _proposals(self) -> tuple[np.ndarray, np.ndarray]:
        """Boxes and scores. Calibration asks for candidates twice, and these do not change."""
        reader, (boxes, scores, groups) = self._reader, self._field
        boxes = boxes.clip(0, self._scale)
        ranked = best_proposals(boxes, scores, groups) if reader.classes.things else np.zeros(0, int)
        kept = ranked[: reader.config.proposals]
        return boxes[kept], scores[kept]

    def _own_candidates(self, forgotten: Sequence[int]) -> Candidates:
        reader, known = self._reader, len(self._reader.classes.things)
        proposals, scores = self._proposals
        if not len(proposals):
            return Candidates(np.zeros((0, 4)), np.zeros((0, known)), np.zeros(0))
        bias = np.zeros(reader.class_outputs, np.float32)
        bias[list(forgotten)] = -1e4
        boxes, probs, objectness, thingness = reader.graphs["boxes"](
            proposals, bias, self._thing_probs, *self._maps
        )
        objectness = object_scores(reader.method, probs, known, objectness, scores)
        return Candidates(
            (boxes / self._scale).clip(0, 1),
            probs[:, :known],
            objectness * thingness if reader.config.thingness else objectness,
            needs_rejection=reader.method != "eopsn",
        )


def best_proposals(boxes_xyxy: np.ndarray, scores: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Indices, best first, from the best of each group of anchors: `ProposalField.best`, without torch."""
    members = (np.flatnonzero(groups == group) for group in range(int(groups[-1]) + 1))
    pool = np.concatenate([rows[np.argsort(-scores[rows])[:_PROPOSAL_POOL]] for rows in members])
    pool = pool[(boxes_xyxy[pool, 2:] - boxes_xyxy[pool, :2] >= 1).all(axis=1) & np.isfinite(scores[pool])]
    return pool[suppress(boxes_xyxy[pool], scores[pool], groups[pool].astype(int), _PROPOSAL_IOU)]


def _from_two_sources(
    boxes_xyxy: np.ndarray, objectness: np.ndarray, known_xyxy: np.ndarray, known_probs: np.ndarray
) -> Candidates:
    """The first boxes can only be unknown objects, and yield to the second, which can only be known ones."""
    same_object = box_iou(boxes_xyxy, known_xyxy) > _SAME_OBJECT_IOU
    rival_probs = (same_object * known_probs.max(axis=1)).max(axis=1, initial=0)
    after = (0, len(known_xyxy))
    return Candidates(
        np.concatenate([boxes_xyxy, known_xyxy]),
        np.pad(known_probs, ((len(boxes_xyxy), 0), (0, 0))),
        np.pad(objectness, after),
        np.pad(rival_probs, after),
    )
