"""The baselines take the proposal's score for an unknown object's."""

import numpy as np

from wildseg.methods.method import BoxScores, Method

_SUPERVISION = "wildseg.methods.baselines.supervision"


class Supervised(Method):
    supervised_by = f"{_SUPERVISION}:ClosedSet"
    finds_unknowns = False

    def unknown_scores(self, scores: BoxScores) -> np.ndarray:
        return np.zeros_like(scores.objectness)


class VoidIgnorance(Method):
    supervised_by = "wildseg.methods.supervision:Supervision"


class VoidBackground(Method):
    supervised_by = f"{_SUPERVISION}:VoidAsBackground"


class VoidSuppression(Method):
    supervised_by = f"{_SUPERVISION}:SuppressedVoid"


class VoidTrain(Method):
    supervised_by = f"{_SUPERVISION}:VoidAsClass"
    extra_classes = 1

    def unknown_scores(self, scores: BoxScores) -> np.ndarray:
        background, void = scores.other_probs.T
        is_void = void > np.maximum(background, scores.known_probs.max(axis=1))
        return np.where(is_void, scores.proposal_scores, 0)
