import csv
import json

import numpy as np
import pytest
from PIL import Image
from toys import read_json, save, write_json
from videos import GREEN, RED, ColourModel, picture, write_video
from words import ColourMatcher

import wildseg
from wildseg import WildsegError
from wildseg.cli.app import app
from wildseg.discovery import embeddings
from wildseg.discovery.catalogue import Catalogue
from wildseg.discovery.find import Search

DIM = (0, 150, 0)


@pytest.fixture
def results(tmp_path):
    """Frogs in the second photo and in the video, and a bucket in the first. All have a red object."""
    for number, colour in enumerate([DIM, GREEN]):
        save(tmp_path / f"in/{number}.png", picture((colour, 30, 30), (RED, 100, 30)))
    write_video(tmp_path / "in/clip.mp4", [picture((GREEN, 30 + n, 30), (RED, 100, 30)) for n in range(4)])
    return wildseg.segment(tmp_path / "in", tmp_path / "results", model=ColourModel()).folder


@pytest.fixture(autouse=True)
def matcher(monkeypatch):
    matcher = ColourMatcher()
    monkeypatch.setattr("wildseg.discovery.find.TextMatcher", lambda device: matcher)
    return matcher


def test_matches_come_best_first_and_are_named_as_in_the_table_of_objects(results):
    found = wildseg.find(results, "frog", min_score=0)
    assert [match.file_name for match in found] == ["1.png", "clip.mp4", "0.png"]
    assert [round(match.score) for match in found] == [1, 1, 0]
    with (results / "objects.csv").open(encoding="utf-8-sig") as file:
        rows = {(row["file_name"], int(row["segment_id"])): row["class"] for row in csv.DictReader(file)}
    assert [rows[match.file_name, match.segment_id] for match in found] == ["unknown"] * 3
    assert Image.open(found.sheet).width > 3 * 224
    assert [match.file_name for match in wildseg.find(results, " bucket ")] == ["0.png"]


def test_a_known_class_is_found_by_its_name_even_when_its_photo_is_gone(results):
    (results.parent / "in/0.png").unlink()
    found = wildseg.find(results, "Reds", min_score=0.5, sheet=results.parent / "sheet.png")
    assert [(match.file_name, match.name) for match in found] == [
        (name, "red") for name in ("0.png", "1.png", "clip.mp4")
    ]
    sheet = Image.open(found.sheet)
    assert sheet.getpixel((120, 140)) == (0, 0, 0) and sheet.getpixel((350, 140))[0] > 150


def test_each_crop_is_looked_at_once_even_if_a_search_is_cut_short(results, matcher, monkeypatch):
    def embed_one(crops):
        if matcher.crops_seen:
            raise KeyboardInterrupt
        return ColourMatcher.embed_crops(matcher, crops)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(embeddings, "_BATCH", 1)
        patch.setattr(matcher, "embed_crops", embed_one)
        wildseg.find(results, "frog")
    for text in ("frog", "bucket"):
        assert len(Search(Catalogue(results), matcher).ranked(text)) == matcher.crops_seen == 3


def test_the_command_prints_a_table_or_json(results, capsys):
    def printed(*arguments):
        app(["find", str(results), *arguments], standalone_mode=False)
        return capsys.readouterr().out

    assert "clip.mp4 at" in printed("frog") and "No object matches" in printed("piano")
    [match] = json.loads(printed("bucket", "--json"))
    assert match["file_name"] == "0.png" and match["segment_id"] == 3 and match["score"] > 0.9


def test_a_text_cannot_choose_where_the_sheet_goes(results):
    assert wildseg.find(results, "../../frog", min_score=0).sheet == results / "discovery/found-frog.jpg"


def test_bad_input_is_explained(results):
    for text, options, message in (("  ", {}, "describes nothing"), ("frog", {"min_score": 2}, "between")):
        with pytest.raises(WildsegError, match=message):
            wildseg.find(results, text, **options)
    content = read_json(results / "panoptic.json")
    content["info"]["format_version"] = 99
    write_json(results / "panoptic.json", content)
    with pytest.raises(WildsegError, match=r"panoptic\.json: has format version 99"):
        wildseg.find(results, "frog")


class Looker(ColourModel):
    describer_name = None

    def __init__(self, describer_name, tells_apart):
        super().__init__()
        self.describer_name, self._tells_apart = describer_name, tells_apart

    def describe(self, crops):
        return np.eye(2)[(crops[:, 60:100, 60:100, 1].mean(axis=(1, 2)) > 170) * self._tells_apart]


def test_groups_follow_the_model_and_are_offered_their_commonest_guess(results):
    content = read_json(results / "panoptic.json")
    content["annotations"][1]["segments_info"][2] |= {"guess": "frog", "guess_score": 0.8}
    write_json(results / "panoptic.json", content)
    assert wildseg.discover(results, model=Looker("blind", 0)).guesses == ("frog",)
    assert wildseg.discover(results, model=Looker("sharp", 1)).guesses == ("frog", None)
