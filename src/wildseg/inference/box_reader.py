"""One image's pass through a Panoptic FPN, from pixels to evidence."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from wildseg.boxes import box_iou
from wildseg.evidence import Objects, PixelProbs
from wildseg.inference.reader import Reader, Reading, as_array
from wildseg.networks.box_coding import HEAD_WEIGHTS, decode, scaled
from wildseg.networks.config import SIZE_MULTIPLE
from wildseg.networks.detr import Detector
from wildseg.networks.inputs import autocast, resized
from wildseg.networks.panoptic_fpn import Features, PanopticFPN
from wildseg.networks.pooling import pool_mean
from wildseg.openset.decision import Candidates, Thresholds, decide, object_scores

_SAME_OBJECT_IOU = 0.5
_PROPOSAL_POOL = 1000

# (Q, 4) corners as shares of the image, and (Q, C) known-class probabilities
Detections = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class BoxReader(Reader):
    network: PanopticFPN
    trunk: nn.Module
    detector: Detector | None

    @torch.no_grad()
    def read(self, image: np.ndarray, scale: float = 1.0) -> "BoxReading":
        size_hw = self.config.size.fit_hw(image.shape, scale)
        return BoxReading(self, self.trunk(resized(image, size_hw)), size_hw, self.detect(image, scale))

    @torch.no_grad()
    def detect(self, image: np.ndarray, scale: float = 1.0) -> Detections | None:
        if self.detector is None:
            return None
        with autocast(self.device):
            boxes, probs = self.detector(resized(image, self.config.detector_size.fit_hw(image.shape, scale)))
        return as_array(boxes), as_array(probs)


class BoxReading(Reading):
    @torch.no_grad()
    def __init__(
        self, reader: BoxReader, features: Features, size_hw: tuple[int, int], detections: Detections | None
    ) -> None:
        self._reader, self._size_hw, self._detections = reader, size_hw, detections
        self._scale = torch.tensor(size_hw[::-1] * 2, dtype=torch.float32, device=reader.device)
        self._padded_hw = [side + -side % SIZE_MULTIPLE for side in size_hw]
        self._masks: dict[int, tuple[Tensor, Tensor, Tensor]] = {}
        with autocast(reader.device):
            self._dense = reader.network.dense(features)
            best = self._dense.proposals.best(size_hw, reader.config.proposals, _PROPOSAL_POOL)
            self._proposals, self._proposal_scores = best
            self._box_features = reader.network.box_features([self._dense], [self._proposals])
        probs = self._dense.pixel_logits.float().softmax(dim=0).contiguous()
        self.pixels = PixelProbs(
            as_array(probs), (size_hw[0] / self._padded_hw[0], size_hw[1] / self._padded_hw[1])
        )

    @torch.no_grad()
    def candidates(self, forgotten: Sequence[int] = ()) -> Candidates:
        reader, known = self._reader, len(self._reader.classes.things)
        bias = torch.zeros(reader.network.class_outputs, device=reader.device)
        bias[list(forgotten)] = -1e4
        with autocast(reader.device):
            outputs = reader.network.box_outputs(self._box_features, bias)
        pixel_boxes = decode(outputs.deltas, self._proposals, HEAD_WEIGHTS)
        boxes = as_array((pixel_boxes / self._scale).clamp(0, 1))
        probs = as_array(outputs.class_logits.softmax(dim=1))
        scores = as_array(outputs.objectness_logits.sigmoid()), as_array(self._proposal_scores)
        objectness = object_scores(reader.method, probs, known, *scores) * (known > 0)
        if reader.config.thingness:
            objectness = objectness * self._thingness(pixel_boxes)
        if self._detections is None:
            return Candidates(boxes, probs[:, :known], objectness, needs_rejection=reader.method != "eopsn")
        detected_probs = self._detections[1].copy()
        detected_probs[:, list(forgotten)] = 0
        return _with_detections(boxes, objectness, self._detections[0], detected_probs)

    @torch.no_grad()
    def objects(self, candidates: Candidates, thresholds: Thresholds) -> Objects:
        decision = decide(candidates, thresholds)
        chosen = decision.candidates.tolist()
        fresh = sorted(set(chosen) - self._masks.keys())
        network = self._reader.network
        with autocast(self._reader.device):
            boxes = torch.from_numpy(candidates.boxes_xyxy[fresh]).to(self._scale) * self._scale
            windows = scaled(boxes, network.mask_margin)
            masks = network.mask_logits([self._dense], [windows]).sigmoid()
            embeddings = network.box_outputs(network.box_features([self._dense], [boxes])).embeddings
        columns = (windows / self._scale, masks, functional.normalize(embeddings, dim=1))
        self._masks.update(zip(fresh, zip(*columns, strict=True), strict=True))
        shares, mask_probs, unit_embeddings = (
            as_array(torch.stack([self._masks[index][place] for index in chosen]) if chosen else column)
            for place, column in enumerate(columns)
        )
        return Objects(shares, mask_probs, decision.class_indices, decision.scores, unit_embeddings)

    def _thingness(self, boxes_xyxy: Tensor) -> np.ndarray:
        """How much the middle of each box looks like part of an object."""
        logits = self._dense.thing_logits
        stride = self._padded_hw[0] // len(logits)
        return as_array(pool_mean(logits.sigmoid()[..., None], scaled(boxes_xyxy, 0.5), stride)[:, 0])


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
