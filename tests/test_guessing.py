"""Guesses at unknown objects. timm's list of ImageNet-21k's classes says which output is which."""

import numpy as np
import pytest
from pytest import approx
from words import said

from wildseg import Category, Scene, Segment, WildsegError
from wildseg.media.crops import letterboxed
from wildseg.naming.guessing import Guesser, checked_words, open_guesser
from wildseg.naming.vocabulary import outputs_by_word, pooled

UNKNOWN = Category(255, "unknown", True)


class Classifier:
    batch_size = 1

    def __init__(self, **shares):
        self.probs = 0.99 * said(**shares) + 0.01 / said().size

    def __call__(self, values):
        return {"probs": self.probs}


def test_a_word_has_the_sum_of_its_kinds_and_the_nearest_word_wins():
    shares = pooled(
        said(white_rhinoceros=0.3, black_rhinoceros=0.2, beagle=0.1, polar_hare=0.15, ice_bear=0.25)
    )
    found = {word: share for word, share in zip(outputs_by_word(), shares[0], strict=True) if share}
    assert found == approx({"rhinoceros": 0.5, "dog": 0.1, "rabbit": 0.15, "polar bear": 0.25})
    assert sum(map(bool, outputs_by_word().values())) > 1000


def test_a_clear_object_is_guessed_and_an_unclear_one_is_not():
    def guess(**shares):
        guesser = open_guesser(Classifier(**shares))
        return guesser.choose(guesser.guess_probs(np.zeros((9, 9, 3), np.uint8), np.array([[0, 0, 5, 5]]))[0])

    assert guess(Arabian_camel=0.5, Bactrian_camel=0.5)[0] == "camel"
    kinds = ["zebra", "okapi", "banjo", "koala", "cello", "walrus", "hyena", "tapir"]
    assert guess(**dict.fromkeys(kinds, 1 / 8)) == (None, 0)
    assert open_guesser(None) is None


def test_only_unknown_objects_get_a_guess_and_they_stay_unknown():
    photo = np.repeat(np.uint8([255, 255, 90]), 40)[None, :, None].repeat(40, axis=0).repeat(3, axis=2)
    categories = (Category(1, "car", True), UNKNOWN, UNKNOWN)
    segments = tuple(Segment(n + 1, each, bbox=(40 * n + 5, 5, 30, 30)) for n, each in enumerate(categories))
    guesser = Guesser(("soot", "snow"), lambda crops: np.array([[0, each.mean() / 255] for each in crops]))
    named = guesser.named(Scene(np.zeros((40, 120), np.int32), segments), photo).segments
    assert [(s.name, s.guess, s.guess_score) for s in named] == [
        ("car", None, 0),
        ("unknown", "snow", 1),
        ("unknown", None, 0),
    ]
    assert guesser.guess_probs(photo, np.zeros((0, 4))).shape == (0, 2)


@pytest.mark.parametrize("height", [1, 10, 100_000])
def test_a_crop_keeps_its_shape(height):
    square = letterboxed([np.full((height, max(height // 5, 1) % 999, 3), 255, np.uint8)])[0]
    assert square.shape == (224, 224, 3) and square[0, 112, 0] > 128
    assert square[112, 0, 0] == (255 if height == 1 else 128)


def test_a_list_of_words_is_tidied_or_refused():
    assert checked_words([" traffic\tcone", "bin", "bin"]) == ("traffic cone", "bin")
    assert checked_words("cone") == ("cone",)
    for words in ([""], ["?"], [3], ["x" * 201], ["a\x1bb"], ["a"] * 5001):
        with pytest.raises(WildsegError):
            checked_words(words)
