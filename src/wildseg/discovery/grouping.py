"""Group embeddings, with no number of groups given."""

import numpy as np

_LEAST_COSINE = 0.3  # the mean cosine between two groups that are joined
_LEAST_BLURRED_COSINE = 0.6  # blur alone makes any two small objects look alike
_MAX_LINKED = 2000  # linking takes the square of this in time and memory


def group_embeddings(embeddings: np.ndarray, is_blurred: np.ndarray) -> np.ndarray:
    """(N, D) of unit length -> (N,) group numbers, by average linkage."""
    groups = np.zeros(len(embeddings), int)
    groups[~is_blurred] = _grouped(embeddings[~is_blurred], _LEAST_COSINE)
    groups[is_blurred] = groups.max() + 1 + _grouped(embeddings[is_blurred], _LEAST_BLURRED_COSINE)
    return groups


def _grouped(embeddings: np.ndarray, least_cosine: float) -> np.ndarray:
    if len(embeddings) <= _MAX_LINKED:
        return _linked(embeddings, least_cosine)
    # An even sample is linked, and every other object joins the group of its nearest one.
    sample = np.linspace(0, len(embeddings) - 1, _MAX_LINKED).astype(int)
    numbers = _linked(embeddings[sample], least_cosine)
    parts = (
        part @ embeddings[sample].T for part in np.array_split(embeddings, len(embeddings) // _MAX_LINKED)
    )
    nearest, cosine = map(
        np.concatenate, zip(*((p.argmax(axis=1), p.max(axis=1)) for p in parts), strict=True)
    )
    groups = numbers[nearest]
    is_left = cosine < least_cosine
    is_left[sample] = False
    if is_left.sum() > len(embeddings) / 2:  # the sample explains little: going on would take the square of N
        groups[is_left] = numbers.max() + 1 + np.arange(is_left.sum())
    elif is_left.any():
        groups[is_left] = numbers.max() + 1 + _grouped(embeddings[is_left], least_cosine)
    return groups


def _linked(embeddings: np.ndarray, least_cosine: float) -> np.ndarray:
    from scipy.cluster.hierarchy import fcluster, linkage  # a run that is grouped already opens without it

    if len(embeddings) < 2:
        return np.zeros(len(embeddings), int)
    distances = (1 - embeddings @ embeddings.T)[np.triu_indices(len(embeddings), 1)].clip(min=0)
    return fcluster(linkage(distances, "average"), 1 - least_cosine, "distance").astype(int)
