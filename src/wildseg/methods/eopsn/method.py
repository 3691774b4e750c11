"""An unknown object is one of a class that training discovered."""

import numpy as np

from wildseg.methods.method import BoxScores, Method


class Eopsn(Method):
    supervised_by = "wildseg.methods.eopsn.supervision:ExemplarMining"
    needs_rejection = False  # discovered classes compete like known ones

    @property
    def extra_classes(self) -> int:
        return self.config.eopsn.slots

    def unknown_scores(self, scores: BoxScores) -> np.ndarray:
        return scores.other_probs[:, 1:].max(axis=1)
