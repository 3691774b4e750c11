"""Classes that were taught by their names alone. SigLIP looks only at objects that they could take."""

from collections.abc import Sequence

import numpy as np

from wildseg.model.exemplars import LEAST_BOX_SHARE, ExemplarClass, Exemplars
from wildseg.naming.matching import LIKELY_MATCH, TextMatcher, match_probs

_RIVALS = 5


def named_class(name: str, things: Sequence[str], matcher: TextMatcher) -> tuple[ExemplarClass, np.ndarray]:
    """With the embeddings of its name and its rivals': the known things that it could be mistaken for."""
    texts = matcher.embed_texts([name, *things])
    nearest = np.argsort(-texts[1:] @ texts[0])[:_RIVALS]
    entry = ExemplarClass(name, is_taught=True, is_named=True, rivals=tuple(things[n] for n in nearest))
    return entry, texts[[0, *nearest + 1]]


def could_take(
    named: Exemplars, names: np.ndarray, is_unknown: np.ndarray, box_shares: np.ndarray
) -> np.ndarray:
    """(N,) bool, for objects of the classes `names`."""
    rivals = [rival for entry in named.config.classes for rival in entry.rivals]
    return is_unknown | (np.isin(names, rivals) & (box_shares >= LEAST_BOX_SHARE))


def taken(
    named: Exemplars, names: np.ndarray, is_unknown: np.ndarray, crops: np.ndarray
) -> tuple[list[str], np.ndarray]:
    """From the crops' embeddings: each one's best class, and (N,) its probability, or 0 if that is low."""
    entries = named.config.classes
    probs = match_probs(crops, np.stack([named.embeddings[entry.name][0] for entry in entries]))
    for column, entry in enumerate(entries):
        cosines = crops @ named.embeddings[entry.name].T  # (N, 1 + R)
        is_beaten = (names[:, None] == np.array(entry.rivals, str)) & (cosines[:, :1] > cosines[:, 1:])
        probs[~(is_unknown | is_beaten.any(axis=1)), column] = 0
    best = probs.max(axis=1)
    return [entries[column].name for column in probs.argmax(axis=1)], np.where(best >= LIKELY_MATCH, best, 0)
