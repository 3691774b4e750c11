"""Which round's model is handed back, and which images must stay unseen for that choice."""

from collections.abc import Sequence

import cv2
import numpy as np

from wildseg.training.recycling.ledger import RoundScore

_THUMBNAIL = (32, 32)
_SAME_PICTURE = 6  # the most that a thumbnail's pixel changes when its image is encoded again or resized


def kept_round(rows: Sequence[RoundScore]) -> RoundScore:
    """The latest model that none clearly beats, since a few images cannot tell close ones apart.

    It is never one that scores below the best of those that saw the labels alone.
    """
    bar = max(row.selection_score for row in rows if not row.round)
    unbeaten = (
        row
        for row in rows
        if row.selection_score >= bar and not any(_clearly_beats(other, row) for other in rows)
    )
    return max(unbeaten, key=lambda row: (row.round, row.selection_score))


def _clearly_beats(one: RoundScore, other: RoundScore) -> bool:
    """By more than the standard error of their difference, image by image."""
    differences = np.subtract(one.image_scores, other.image_scores)
    error = differences.std(ddof=1) / len(differences) ** 0.5 if len(differences) > 1 else 0
    return one.selection_score - other.selection_score > error


def thumbnail(photo: np.ndarray) -> np.ndarray:
    return cv2.resize(photo, _THUMBNAIL, interpolation=cv2.INTER_AREA).mean(axis=2)


def is_among(photo: np.ndarray, thumbnails: np.ndarray) -> bool:
    """Footage often holds the very frames that were labelled, in another encoding."""
    return bool((np.abs(thumbnails - thumbnail(photo)).max(axis=(1, 2)) <= _SAME_PICTURE).any())
