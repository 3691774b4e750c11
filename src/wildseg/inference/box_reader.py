"""One image's pass through a Panoptic FPN, from pixels to evidence. Any runtime can supply the graphs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from wildseg.boxes import box_iou, suppress
from wildseg.evidence import Objects, PixelProbs
from wildseg.inference.reader import Reader, Reading
from wildseg.media.resizing import resize
from wildseg.networks.config import SIZE_MULTIPLE
from wildseg.openset.decision import Candidates, Thresholds, decide, object_scores

_SAME_OBJECT_IOU = 0.5
_PROPOSAL_POOL, _PROPOSAL_IOU = 1000, 0.7

# As in networks/graphs.py. Results are arrays, but for features and maps, which only go into other graphs.
Graph = Callable[..., Sequence[Any]]
# (Q, 4) corners as shares of the image, and (Q, C) known-class probabilities
Detections = Sequence[np.ndarray]


@dataclass(frozen=True)
class BoxReader(Reader):
    graphs: Mapping[str, Graph]  # trunk, heads, boxes, masks, and perhaps detector
    class_outputs: int

    def read(self, image: np.ndarray, scale: float = 1.0) -> "BoxReading":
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
        probs, boxes, scores, groups, self._thing_probs, *self._maps = reader.graphs["heads"](*features)
        height, width = (side / (side + -side % SIZE_MULTIPLE) for side in size_hw)
        self.pixels = PixelProbs(np.ascontiguousarray(probs), (height, width))
        boxes = boxes.clip(0, self._scale)
        # A model with no things has no use for proposals, but a graph needs one to work on.
        kept: Any = (
            _best_proposals(boxes, scores, groups)[: reader.config.proposals] if reader.classes.things else []
        )
        self._proposals = boxes[kept] if len(kept) else (self._scale * [0, 0, 1, 1]).astype(np.float32)[None]
        self._proposal_scores = scores[kept] if len(kept) else np.zeros(1, np.float32)

    def candidates(self, forgotten: Sequence[int] = ()) -> Candidates:
        reader, known = self._reader, len(self._reader.classes.things)
        bias = np.zeros(reader.class_outputs, np.float32)
        bias[list(forgotten)] = -1e4
        boxes, probs, objectness, thingness = reader.graphs["boxes"](
            self._proposals, bias, self._thing_probs, *self._maps
        )
        boxes = (boxes / self._scale).clip(0, 1)
        objectness = object_scores(reader.method, probs, known, objectness, self._proposal_scores) * (
            known > 0
        )
        if reader.config.thingness:
            objectness = objectness * thingness
        if self._detections is None:
            return Candidates(boxes, probs[:, :known], objectness, needs_rejection=reader.method != "eopsn")
        detected_probs = self._detections[1].copy()
        detected_probs[:, list(forgotten)] = 0
        return _with_detections(boxes, objectness, self._detections[0], detected_probs)

    def objects(self, candidates: Candidates, thresholds: Thresholds) -> Objects:
        chosen, class_indices, scores = decide(candidates, thresholds)
        if not len(chosen):
            return Objects.none()
        if fresh := sorted(set(chosen.tolist()) - self._masks.keys()):
            boxes = (candidates.boxes_xyxy[fresh] * self._scale).astype(np.float32)
            columns = self._reader.graphs["masks"](boxes, *self._maps)
            self._masks.update(zip(fresh, zip(*columns, strict=True), strict=True))
        windows, masks, embeddings = map(
            np.stack, zip(*(self._masks[index] for index in chosen), strict=True)
        )
        return Objects(windows / self._scale, masks, class_indices, scores, embeddings)


def _best_proposals(boxes_xyxy: np.ndarray, scores: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Indices, best first, from the best of each group of anchors."""
    members = (np.flatnonzero(groups == group) for group in range(int(groups[-1]) + 1))
    pool = np.concatenate([rows[np.argsort(-scores[rows])[:_PROPOSAL_POOL]] for rows in members])
    pool = pool[(boxes_xyxy[pool, 2:] - boxes_xyxy[pool, :2] >= 1).all(axis=1) & np.isfinite(scores[pool])]
    return pool[suppress(boxes_xyxy[pool], scores[pool], groups[pool].astype(int), _PROPOSAL_IOU)]


def _with_detections(
    boxes_xyxy: np.ndarray, objectness: np.ndarray, detected_xyxy: np.ndarray, detected_probs: np.ndarray
) -> Candidates:
    """Detections can only be known objects. Proposals can only be unknown ones, and yield to them."""
    same_object = box_iou(boxes_xyxy, detected_xyxy) > _SAME_OBJECT_IOU
    rival_probs = (same_object * detected_probs.max(axis=1)).max(axis=1)
    after = (0, len(detected_xyxy))
    return Candidates(
        np.concatenate([boxes_xyxy, detected_xyxy]),
        np.pad(detected_probs, ((len(boxes_xyxy), 0), (0, 0))),
        np.pad(objectness, after),
        np.pad(rival_probs, after),
    )
