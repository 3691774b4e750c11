"""The everyday words, and how an ImageNet-21k classifier's outputs become theirs.

`benchmarks/names/build.py` makes the files that are read here.
"""

import functools
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

WORDS_FILE = Path(__file__).with_name("words.tsv")
CORRECTION_FILE = Path(__file__).with_name("correction.safetensors")
EMBEDDINGS_FILE = Path(__file__).with_name("embeddings.safetensors")


@functools.cache
def outputs_by_word() -> dict[str, list[int]]:
    lines = WORDS_FILE.read_text(encoding="utf-8").splitlines()
    rows = (line.partition("\t") for line in lines if not line.startswith("#"))
    return {word: [int(output) for output in outputs.split()] for word, _, outputs in rows}


def pooled(classifier_probs: np.ndarray) -> np.ndarray:
    """(N, 21843) -> (N, W): a word has the sum of all its kinds."""
    return np.stack([classifier_probs[:, each].sum(axis=1) for each in outputs_by_word().values()], axis=1)


@functools.cache
def word_embeddings() -> np.ndarray:
    """(W, D): SigLIP's."""
    return load_file(EMBEDDINGS_FILE)["words"].astype(np.float32)


@dataclass(frozen=True, eq=False)
class Correction:
    """The classifier learnt from whole, sharp photos. This linear map is fitted to unknown objects."""

    sharpness: np.ndarray  # (): the factor on every word's log-probability
    places: np.ndarray  # (S,): the words that had examples
    weights: np.ndarray  # (W, S)
    biases: np.ndarray  # (S,)
    least_prob: np.ndarray  # (): of a guess

    @classmethod
    def load(cls) -> Correction:
        return cls(**load_file(CORRECTION_FILE))

    def word_probs(self, pooled_probs: np.ndarray) -> np.ndarray:
        """(N, W) -> (N, W)."""
        log_probs, profiles = correction_inputs(pooled_probs)
        logits = self.sharpness * log_probs
        logits[:, self.places] += profiles @ self.weights + self.biases
        return softmax(logits)


def correction_inputs(pooled_probs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Both (N, W). The second has a far lower floor, since unlikely words describe a crop too."""
    profiles = np.log(pooled_probs + 1e-9)
    return np.log(pooled_probs + 1e-4), profiles - profiles.mean(axis=1, keepdims=True)


def softmax(logits: np.ndarray) -> np.ndarray:
    """Over the last axis. scipy's takes a fifth of a second to import."""
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return odds / odds.sum(axis=-1, keepdims=True)
