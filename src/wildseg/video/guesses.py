"""A steady guess at what a tracked unknown object is, from all the looks at it so far."""

from dataclasses import replace

import numpy as np

from wildseg.core.segment import Segment
from wildseg.naming.guessing import Guesser
from wildseg.video.tracking import Track

_WAIT_FOR_EACH_LOOK = 0.2  # seconds: a look costs a network pass, and each adds less than the last
_LONGEST_WAIT = 4.0
_MARGIN = 1.5  # a guess stays until another word, or the bar for any guess, is this much above it


def with_guesses(
    segments: tuple[Segment, ...], tracks: list[Track], guesser: Guesser, image: np.ndarray, time: float
) -> tuple[Segment, ...]:
    """It looks again at the unknown objects that are due, and notes that in their tracks."""
    by_id = {track.id: track for track in tracks}
    due = [s for s in segments if s.is_unknown and _is_due(by_id[s.id], time)]
    for segment, probs in zip(due, guesser.guess_probs(image, np.array([s.xyxy for s in due])), strict=True):
        _note_look(by_id[segment.id], probs, guesser, time)
    return tuple(
        replace(s, guess=by_id[s.id].guess, guess_score=by_id[s.id].guess_score) if s.is_unknown else s
        for s in segments
    )


def _is_due(track: Track, time: float) -> bool:
    wait = min(_WAIT_FOR_EACH_LOOK * track.looks, _LONGEST_WAIT)
    return track.seen_at == time and (not track.looks or time - track.looked_at >= wait)


def _note_look(track: Track, probs: np.ndarray, guesser: Guesser, time: float) -> None:
    track.word_sums = probs if track.word_sums is None else track.word_sums + probs
    track.looks += 1
    track.looked_at = time
    means = track.word_sums / track.looks
    held = float(means[guesser.words.index(track.guess)]) if track.guess else 0.0
    if track.guess and _MARGIN * held >= max(means.max(), guesser.least_prob):
        track.guess_score = held
    else:
        track.guess, track.guess_score = guesser.choose(means)
