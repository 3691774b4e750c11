"""What an unknown object probably is."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from wildseg.core.scene import Scene
from wildseg.media.crops import crop, letterboxed
from wildseg.naming.matching import LIKELY_MATCH, TextMatcher, checked_text, match_probs
from wildseg.naming.vocabulary import Correction, outputs_by_word, pooled
from wildseg.networks.frozen.graphs import run_on_crops
from wildseg.runtime.graph import Runner
from wildseg.support.errors import WildsegError

MAX_WORDS = 5000


@dataclass(frozen=True)
class Guesser:
    words: tuple[str, ...]
    crop_probs: Callable[[list[np.ndarray]], np.ndarray]  # N crops, for N above 0 -> (N, W)
    least_prob: float = LIKELY_MATCH

    def guess_probs(self, photo: np.ndarray, boxes_xyxy: np.ndarray) -> np.ndarray:
        """(N, 4) in pixels -> (N, W) float32."""
        if not len(boxes_xyxy):
            return np.zeros((0, len(self.words)), np.float32)
        return self.crop_probs([crop(photo, box) for box in boxes_xyxy]).astype(np.float32)

    def choose(self, probs: np.ndarray) -> tuple[str | None, float]:
        """The guess and its score, from one object's (W,) or from a mean of several. If unsure, (None, 0)."""
        best = int(probs.argmax())
        return (self.words[best], float(probs[best])) if probs[best] >= self.least_prob else (None, 0.0)

    def named(self, scene: Scene, photo: np.ndarray) -> Scene:
        """With a guess on each unknown object that has one."""
        segments = {segment.id: segment for segment in scene.segments}
        boxes = np.array([segment.xyxy for segment in scene.unknowns])
        for segment, probs in zip(scene.unknowns, self.guess_probs(photo, boxes), strict=True):
            guess, score = self.choose(probs)
            segments[segment.id] = replace(segment, guess=guess, guess_score=score)
        return replace(scene, segments=tuple(segments.values()))


def open_guesser(
    classifier: Runner | None, words: Sequence[str] = (), device: str | None = None
) -> Guesser | None:
    """Among the user's `words`, by SigLIP; or else among everyday ones, if the model has a classifier."""
    if words:
        return matching_guesser(checked_words(words), TextMatcher(device))
    return everyday_guesser(classifier) if classifier else None


def everyday_guesser(classifier: Runner) -> Guesser:
    correction = Correction.load()
    return Guesser(
        tuple(outputs_by_word()),
        lambda crops: correction.word_probs(pooled_probs(classifier, crops)),
        float(correction.least_prob),
    )


def pooled_probs(classifier: Runner, crops: list[np.ndarray]) -> np.ndarray:
    return pooled(run_on_crops(classifier, letterboxed(crops), "probs"))


def matching_guesser(words: tuple[str, ...], matcher: TextMatcher) -> Guesser:
    texts = matcher.embed_texts(words)
    return Guesser(words, lambda crops: match_probs(matcher.embed_crops(crops), texts))


def checked_words(words: Sequence[str]) -> tuple[str, ...]:
    """Each once. A string is a list of one."""
    listed = [words] if isinstance(words, str) else words
    if len(listed) > MAX_WORDS:
        raise WildsegError(f"there are {len(listed):,} words to guess from, and the limit is {MAX_WORDS:,}")
    return tuple(dict.fromkeys(map(checked_text, listed)))
