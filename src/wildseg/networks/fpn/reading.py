"""One image's pass through a Panoptic FPN's graphs, on any runtime."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from wildseg.core.boxes import suppress
from wildseg.core.evidence import PixelProbs
from wildseg.methods.method import BoxScores
from wildseg.networks.config import Blueprint, padded_extent
from wildseg.networks.reading import FinderCandidates, KnownCandidates, MaskMaker, Masks, Reading
from wildseg.runtime.graph import Runner, Runners, Values

_PROPOSAL_POOL = 1000
_PROPOSAL_IOU = 0.7


class FpnReading(Reading):
    def __init__(
        self, blueprint: Blueprint, runners: Runners, features: Values, size_hw: tuple[int, int]
    ) -> None:
        self._blueprint = blueprint
        self._runners = runners
        self._features = features
        self._size_hw = size_hw
        self._scale = np.array(size_hw[::-1] * 2, np.float32)  # from shares to pixels
        self._dense = runners["heads"](features)
        self._masks = _BoxMasks(runners["masks"], self._dense, self._scale)
        self.pixels = PixelProbs(np.ascontiguousarray(self._dense["pixel_probs"]), padded_extent(size_hw))

    def known(self) -> KnownCandidates:
        return self._box_head[0]

    def found(self) -> FinderCandidates:
        if "finder" in self._runners:
            return self._found
        return self._scouted if "scout" in self._runners else self._box_head[1]

    def masks_in(self, boxes_xyxy: np.ndarray) -> MaskMaker:
        return partial(self._masks.of, boxes_xyxy)

    @cached_property
    def _found(self) -> FinderCandidates:
        outputs = self._runners["finder"](self._features)
        boxes = (outputs["boxes_xyxy"] / self._scale).clip(0, 1)
        _, known, classless = outputs["kinds"].T
        objectness = outputs["fit"] * (known + classless)
        return FinderCandidates(boxes, objectness, self.masks_in(boxes), known / (known + classless + 1e-9))

    @cached_property
    def _scouted(self) -> FinderCandidates:
        outputs = self._runners["scout"](self._features)
        boxes = (outputs["boxes_xyxy"] / self._scale).clip(0, 1)
        return FinderCandidates(boxes, outputs["scores"], self.masks_in(boxes))

    @cached_property
    def _box_head(self) -> tuple[KnownCandidates, FinderCandidates]:
        blueprint = self._blueprint
        things = len(blueprint.classes.things)
        proposals, proposal_scores = best_proposals(
            *(self._dense[name] for name in ("proposals_xyxy", "proposal_scores", "proposal_groups")),
            size_hw=self._size_hw,
            count=blueprint.config.proposals if things else 0,
        )
        if len(proposals):
            bias = np.zeros(class_outputs(blueprint), np.float32)
            outputs = self._runners["boxes"](self._dense | {"boxes_xyxy": proposals, "class_bias": bias})
            boxes = (outputs["refined_xyxy"] / self._scale).clip(0, 1)
            probs, other_probs = np.hsplit(outputs["class_probs"], [things])
            scores = BoxScores(probs, other_probs, outputs["objectness"], proposal_scores)
            objectness = blueprint.method.unknown_scores(scores)
            if blueprint.config.thingness:
                objectness = objectness * outputs["thingness"]
        else:
            boxes, probs, objectness = proposals, np.zeros((0, things)), proposal_scores
        masks = self.masks_in(boxes)
        return KnownCandidates(boxes, probs, masks), FinderCandidates(boxes, objectness, masks)


class _BoxMasks:
    """Apart from the reading, which keeps its candidates: a circle of references would hold the maps."""

    def __init__(self, runner: Runner, dense: Values, scale: np.ndarray) -> None:
        self._runner = runner
        self._dense = dense
        self._scale = scale
        self._by_box: dict[bytes, tuple[np.ndarray, ...]] = {}  # calibration decides more than once

    def of(self, boxes_xyxy: np.ndarray, rows: np.ndarray) -> Masks:
        boxes = (boxes_xyxy[rows] * self._scale).astype(np.float32)
        if fresh := {key: box for box in boxes if (key := box.tobytes()) not in self._by_box}:
            outputs = self._runner({**self._dense, "boxes_xyxy": np.stack([*fresh.values()])})
            outputs["windows_xyxy"] = outputs["windows_xyxy"] / self._scale
            self._by_box.update(
                zip(fresh, zip(*(outputs[name] for name in Masks._fields), strict=True), strict=True)
            )
        return Masks(*map(np.stack, zip(*(self._by_box[box.tobytes()] for box in boxes), strict=True)))


def class_outputs(blueprint: Blueprint) -> int:
    """Of the box head: the things, the background, and the method's own classes."""
    return len(blueprint.classes.things) + 1 + blueprint.method.extra_classes


def best_proposals(
    boxes_xyxy: np.ndarray,
    scores: np.ndarray,
    groups: np.ndarray,
    *,
    size_hw: tuple[int, int],
    count: int,
    pool_size: int = _PROPOSAL_POOL,
    suppress: Callable[[np.ndarray, np.ndarray, np.ndarray, float], np.ndarray] = suppress,
) -> tuple[np.ndarray, np.ndarray]:
    """Up to `count` boxes within the image and their scores, from the `pool_size` best of each group."""
    members = (np.flatnonzero(groups == group) for group in range(int(groups[-1]) + 1))
    pool = np.concatenate([rows[np.argsort(-scores[rows])[:pool_size]] for rows in members])
    boxes = boxes_xyxy[pool].clip(0, np.array(size_hw[::-1] * 2, np.float32))
    usable = (boxes[:, 2:] - boxes[:, :2] >= 1).all(axis=1) & np.isfinite(scores[pool])
    boxes, pool = boxes[usable], pool[usable]
    kept = suppress(boxes, scores[pool], groups[pool].astype(int), _PROPOSAL_IOU)[:count]
    return boxes[kept], scores[pool[kept]]
