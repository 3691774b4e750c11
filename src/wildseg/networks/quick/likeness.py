"""Cells that look alike share their evidence, so that one wall does not fall apart into three classes."""

from torch import Tensor
from torch.nn import functional

_TEMPERATURE = 0.1
_SHARED = 0.8


def shared_by_likeness(logits: Tensor, features: Tensor) -> Tensor:
    """(h, w, K) logits, blended with those of the cells whose (h, w, D) features are nearest."""
    features = functional.normalize(features, dim=2)
    # A quarter of the cells stand for all.
    weights = (features @ features[::2, ::2].flatten(0, 1).T / _TEMPERATURE).softmax(dim=2)
    return (1 - _SHARED) * logits + _SHARED * weights @ logits[::2, ::2].flatten(0, 1)
