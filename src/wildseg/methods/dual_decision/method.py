"""An unknown object is one that the objectness head believes in."""

import numpy as np

from wildseg.methods.method import BoxScores, Method


class DualDecision(Method):
    supervised_by = "wildseg.methods.dual_decision.supervision:PseudoLabelledVoid"
    learns_objectness = True

    def unknown_scores(self, scores: BoxScores) -> np.ndarray:
        return scores.objectness
