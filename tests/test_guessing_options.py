"""Guesses on their way from a model to its results. The guesser is a stand-in."""

from types import SimpleNamespace

import numpy as np
import pytest
from toys import read_json, save
from videos import GREEN, RED, ColourModel, picture

import wildseg
from wildseg import Model, WildsegError
from wildseg.model.word_lists import word_list
from wildseg.naming.guessing import Guesser


def test_guesses_reach_scenes_results_and_the_table(tmp_path):
    model = ColourModel()
    model.guesser = Guesser(("bin", "=cone"), lambda crops: np.tile([0.25, 0.75], (len(crops), 1)))
    photo = save(tmp_path / "a.png", picture((RED, 9, 9), (GREEN, 60, 9)))
    assert [(s.name, s.guess) for s in model.segment(photo).objects] == [("red", None), ("unknown", "=cone")]
    assert wildseg.segment(photo, tmp_path / "out", model=model).guesses == {"=cone": 1}
    assert (
        read_json(tmp_path / "out/panoptic.json")["annotations"][0]["segments_info"][-1]["guess"] == "=cone"
    )
    assert '"unknown",0.9,"\'=cone",0.75,' in (tmp_path / "out/objects.csv").read_text(encoding="utf-8")


def test_word_lists(tmp_path):
    path = tmp_path / "WORDS.TXT"
    path.write_bytes("\ufefftraffic  cone\r\n\r\nbin\r\nbin".encode())
    for words in (path, str(path), "traffic cone, bin,", ["traffic cone", "bin"]):
        assert word_list(words) == ("traffic cone", "bin")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"words": []}, "is empty"),
        ({"words": "absent.txt"}, "absent.txt"),
        ({"words": "bin", "guess": False}, "turns off"),
        ({"words": "bin", "model": ColourModel()}, "wildseg.load"),
    ],
)
def test_wrong_words_are_refused_before_anything_is_written(tmp_path, options, message):
    with pytest.raises(WildsegError, match=message):
        wildseg.segment(save(tmp_path / "a.png", picture()), tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_guesses_are_on_by_default_and_tell_jobs_apart():
    models = [Model("coco", **options) for options in ({}, {"guess": False}, {"words": "bin"})]
    assert len({model.fingerprint() for model in models}) == 3
    for model in models:
        model.predictors = [SimpleNamespace(runners={}), SimpleNamespace(runners={"classifier": print})]
    assert len(models[0].guesser.words) >= 1000 and models[1].guesser is None
