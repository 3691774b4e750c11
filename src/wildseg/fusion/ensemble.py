"""Fuse the evidence of several views or models, one at a time, so that memory does not grow with them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from wildseg.core.boxes import mirrored_boxes
from wildseg.core.classes import ClassTable
from wildseg.core.evidence import THING_CHANNEL, UNKNOWN_INDEX, Evidence, Objects, PixelProbs
from wildseg.core.grids import stretch_mask
from wildseg.fusion.mask_matching import match_masks

MODES = ("mean", "max")

_MASK_SIZE = 128
_ROOM = 0.1  # an object's masks are summed in its first window, with this much more on each side


def fuse(
    sources: Iterable[Evidence],
    classes: ClassTable,
    mode: str = "mean",
    *,
    are_views: bool = False,
    unknowns_apart: bool = False,
) -> Evidence:
    """Classes match by name. The first source sets the resolution.

    "mean" averages each class over the sources that know it, and keeps an object that at least half of
    them found. With "max", the most confident source decides each pixel and each object.
    A view that misses an object scores it 0. A model does not, or the mean would fall below the thresholds
    that have already been applied.
    `unknowns_apart` is for sources that list one object both as doubtfully known and as unknown.
    """
    pixels = _PixelFusion(classes, mode)
    objects = _ObjectFusion(classes, mode, are_views, unknowns_apart)
    finds_unknowns = False
    for source in sources:
        pixels.add(source)
        objects.add(source)
        finds_unknowns |= source.finds_unknowns
    return Evidence(pixels.result(), objects.result(), classes, finds_unknowns)


def mirrored(evidence: Evidence) -> Evidence:
    """The evidence of a mirrored image, as that of the image itself."""
    pixels = evidence.pixels
    objects = evidence.objects
    probs = pixels.unpadded()[..., ::-1]
    windows = mirrored_boxes(objects.windows_xyxy, 1)
    objects = replace(
        objects, windows_xyxy=windows, mask_probs=np.ascontiguousarray(objects.mask_probs[..., ::-1])
    )
    return replace(evidence, pixels=PixelProbs(np.ascontiguousarray(probs)), objects=objects)


class _PixelFusion:
    def __init__(self, classes: ClassTable, mode: str) -> None:
        self._mode = mode
        self._channels = {c.name: channel for channel, c in enumerate(classes.stuff, 1)}
        self._probs: np.ndarray | None = None
        self._voters = np.zeros(len(classes.stuff) + 2, np.float32)

    def add(self, source: Evidence) -> None:
        own = source.pixels.unpadded(None if self._probs is None else self._probs.shape[1:])
        if self._probs is None:
            self._probs = np.zeros((len(self._voters), *own.shape[1:]), np.float32)
        channels = [THING_CHANNEL, *(self._channels[c.name] for c in source.classes.stuff), -1]
        probs = np.zeros_like(self._probs)
        probs[channels] = own
        if self._mode == "max":
            np.copyto(self._probs, probs, where=probs.max(axis=0) > self._probs.max(axis=0))
        elif source.classes.stuff or not self._channels:  # a model without stuff calls all of it void
            self._probs += probs
            self._voters[channels] += 1

    def result(self) -> PixelProbs:
        assert self._probs is not None
        probs = self._probs / self._voters.clip(min=1)[:, None, None]
        return PixelProbs(probs / probs.sum(axis=0).clip(min=1e-12))


@dataclass
class _Cluster:
    window_xyxy: np.ndarray
    mask_sum: np.ndarray
    class_scores: np.ndarray  # (things + 1,), with unknown last
    class_votes: np.ndarray
    embedding: np.ndarray
    window_sum: np.ndarray

    @property
    def votes(self) -> int:
        return int(self.class_votes.sum())


def _on_mean_window(cluster: _Cluster) -> _Cluster:
    """So that a fused window, like any other, tells where the network's box was."""
    window = cluster.window_sum / cluster.votes
    return replace(
        cluster,
        window_xyxy=window,
        mask_sum=stretch_mask(cluster.mask_sum, cluster.window_xyxy, window, _MASK_SIZE),
    )


class _ObjectFusion:
    def __init__(self, classes: ClassTable, mode: str, are_views: bool, unknowns_apart: bool) -> None:
        self._are_views = are_views
        self._unknowns_apart = unknowns_apart
        self._mode = mode
        self._indices = {c.name: index for index, c in enumerate(classes.things)}
        self._clusters: list[_Cluster] = []
        self._voters = np.zeros(len(classes.things) + 1)

    def add(self, source: Evidence) -> None:
        objects = source.objects
        indices = np.array([*(self._indices[c.name] for c in source.classes.things), UNKNOWN_INDEX])
        self._voters[indices if source.finds_unknowns else indices[:-1]] += 1
        partners = match_masks(objects, self._as_objects(self._clusters), unknowns_apart=self._unknowns_apart)
        for row, (window, mask) in enumerate(zip(objects.windows_xyxy, objects.mask_probs, strict=True)):
            if row not in partners:
                room = _ROOM * np.tile(window[2:] - window[:2], 2) * [-1, -1, 1, 1]
                blank = np.zeros((_MASK_SIZE, _MASK_SIZE), np.float32)
                self._clusters.append(
                    _Cluster(
                        window + room,
                        blank,
                        np.zeros_like(self._voters),
                        np.zeros_like(self._voters),
                        objects.embeddings[row],
                        np.zeros(4),
                    )
                )
            cluster = self._clusters[partners.get(row, -1)]
            index = indices[objects.class_indices[row]]
            cluster.mask_sum += stretch_mask(mask, window, cluster.window_xyxy, _MASK_SIZE)
            combine = np.maximum if self._mode == "max" else np.add
            cluster.class_scores[index] = combine(cluster.class_scores[index], objects.scores[row])
            cluster.class_votes[index] += 1
            cluster.window_sum += window

    def result(self) -> Objects:
        voters = self._voters[self._as_objects(self._clusters).class_indices]
        needed = voters / 2 if self._mode == "mean" else np.zeros_like(voters)
        return self._as_objects(
            [_on_mean_window(c) for c, least in zip(self._clusters, needed, strict=True) if c.votes >= least]
        )

    def _as_objects(self, clusters: list[_Cluster]) -> Objects:
        support = np.array([cluster.class_scores for cluster in clusters]).reshape(-1, len(self._voters))
        if self._mode == "mean":
            support = support / self._voters.clip(min=1)
        best = support.argmax(axis=1)
        scores = support.max(axis=1)
        if self._mode == "mean" and not self._are_views:
            scores = np.array(
                [c.class_scores[i] / c.class_votes[i] for c, i in zip(clusters, best, strict=True)]
            )
        # Embeddings of different models cannot be compared, so each object keeps its first.
        embeddings = np.zeros(
            (len(clusters), max((len(c.embedding) for c in clusters), default=0)), np.float32
        )
        for row, cluster in zip(embeddings, clusters, strict=True):
            row[: len(cluster.embedding)] = cluster.embedding
        return Objects(
            np.array([cluster.window_xyxy for cluster in clusters]).reshape(-1, 4),
            np.array([c.mask_sum / c.votes for c in clusters], np.float32).reshape(
                -1, _MASK_SIZE, _MASK_SIZE
            ),
            np.where(best == len(self._indices), UNKNOWN_INDEX, best),
            scores,
            embeddings,
        )
