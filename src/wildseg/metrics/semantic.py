"""mIoU, weighted IoU and video consistency, a frame at a time."""

from dataclasses import dataclass

import numpy as np

from wildseg.core.classes import Category

WINDOWS = (8, 16)


@dataclass(frozen=True)
class SemanticScores:
    """Percentages. `totals` has what applies of miou, weighted_iou, pixel_accuracy, vc8, vc16, vpq, stq."""

    totals: dict[str, float]
    class_iou: dict[str, float | None]  # None for a class with no true pixel


class SemanticTally:
    """Frames are (H, W) maps of 1 + a class's index, or 0: not scored in the truth, wrong in a prediction."""

    def __init__(self, classes: tuple[Category, ...]) -> None:
        self._classes = classes
        self._true, self._predicted, self._shared = np.zeros((3, len(classes) + 1), np.int64)
        self._consistency = VideoConsistency()

    def add(self, truth: np.ndarray, prediction: np.ndarray, video: str | None) -> None:
        size = len(self._true)
        self._true += np.bincount(truth.ravel(), minlength=size)
        self._predicted += np.bincount(prediction[truth > 0], minlength=size)
        self._shared += np.bincount(truth[truth == prediction], minlength=size)
        if video is not None:
            self._consistency.add(truth, prediction, video)

    def stq_miou(self) -> float:
        """From 0 to 1, over every class that either side has. Predicted void is one more class, of IoU 0."""
        unions = self._predicted + self._true - self._shared
        shared = np.concatenate([[0], self._shared[1:]])
        unions[0] = self._predicted[0]
        return float((shared[unions > 0] / unions[unions > 0]).mean())

    def scores(self, least_pixels: int = 1) -> SemanticScores:
        """A class with fewer true pixels is left out of mIoU, unless all have fewer."""
        true = self._true[1:]
        predicted = self._predicted[1:]
        shared = self._shared[1:]
        ious = 100 * shared / np.maximum(true + predicted - shared, 1)
        present = true >= np.clip(true.max(initial=1), 1, least_pixels)
        totals = {}
        if present.any():
            totals["miou"] = float(ious[present].mean())
            totals["weighted_iou"] = float(np.average(ious, weights=true))
            totals["pixel_accuracy"] = float(100 * shared.sum() / true.sum())
        by_class = {c.name: float(ious[row]) if present[row] else None for row, c in enumerate(self._classes)}
        return SemanticScores(totals | self._consistency.scores(), by_class)


class VideoConsistency:
    """VC as VSPW's script computes it. It keeps, for each pixel, how long its labels have held."""

    def __init__(self) -> None:
        self._video: tuple[str, tuple[int, ...]] | None = None
        self._last: np.ndarray = np.zeros(0)  # (2, H, W): truth, prediction
        self._held: np.ndarray = np.zeros(0)  # likewise, in frames
        self._sums = {window: [0.0, 0] for window in WINDOWS}

    def add(self, truth: np.ndarray, prediction: np.ndarray, video: str) -> None:
        frames = np.stack([truth, prediction])
        if self._video == (video, frames.shape):
            # A window counts only once a frame follows it, for the script leaves out each video's last.
            for window, sums in self._sums.items():
                steady = self._held >= window
                if true_pixels := np.count_nonzero(steady[0]):
                    sums[0] += np.count_nonzero(steady[0] & steady[1]) / true_pixels
                    sums[1] += 1
            self._held = self._held * (frames == self._last) + 1
        else:
            self._video = (video, frames.shape)
            self._held = np.ones(frames.shape, np.int32)
        self._last = frames

    def scores(self) -> dict[str, float]:
        return {
            f"vc{window}": float(100 * total / count)
            for window, (total, count) in self._sums.items()
            if count
        }
