"""Score unknown-score maps against anomaly masks: 0 normal, 1 anomaly, 255 ignored."""

import cv2
import numpy as np

from wildseg.core.scene import Scene

LEVELS = 2**16
_LEAST_ANOMALY_PIXELS = 500


class AnomalyTally:
    """Pixels of all images are pooled, in a histogram of their scores."""

    def __init__(self) -> None:
        self._counts = np.zeros((2, LEVELS), np.int64)  # normal, anomalous
        self._images = 0
        self._anomalies = 0
        self._covered = 0
        self._false_objects = 0
        self._false_unknowns = 0

    def add(self, is_normal: np.ndarray, is_anomaly: np.ndarray, levels: np.ndarray, scene: Scene) -> None:
        for counts, mask in zip(self._counts, (is_normal, is_anomaly), strict=True):
            counts += np.bincount(levels[mask], minlength=LEVELS)
        positions = scene.positions()
        is_thing = np.array([False, *(s.isthing for s in scene.segments)])
        count, regions = cv2.connectedComponents(is_anomaly.view(np.uint8))
        sizes = np.bincount(regions[is_anomaly], minlength=count)
        covered = np.bincount(regions[is_anomaly & is_thing[positions]], minlength=count)
        on_normal = np.bincount(positions[is_normal], minlength=len(is_thing))[1:]
        self._images += 1
        self._anomalies += int((sizes > _LEAST_ANOMALY_PIXELS).sum())
        self._covered += int(((sizes > _LEAST_ANOMALY_PIXELS) & (2 * covered > sizes)).sum())
        false = [s for s, n in zip(scene.segments, on_normal, strict=True) if s.isthing and 2 * n > s.area]
        self._false_objects += len(false)
        self._false_unknowns += sum(segment.is_unknown for segment in false)

    def scores(self) -> dict[str, float]:
        """Percentages, but for the false objects and false unknowns, which are means for each image."""
        false, true = self._counts[:, ::-1].cumsum(axis=1)
        scores = {
            "false_objects": self._false_objects / self._images,
            "false_unknowns": self._false_unknowns / self._images,
        }
        if self._anomalies:
            scores["covered"] = 100 * self._covered / self._anomalies
        if true[-1] and false[-1]:
            precisions = true / np.maximum(true + false, 1)
            scores["ap"] = float(100 * (np.diff(true, prepend=0) * precisions).sum() / true[-1])
            scores["fpr95"] = float(100 * false[np.argmax(true >= 0.95 * true[-1])] / false[-1])
        return scores
