"""Choosing examples, and teaching by name. test_discovery.py teaches the toy model from photos."""

import numpy as np
import pytest
import torch
from PIL import Image
from pytest import approx
from toys import COLOURS, read_json
from videos import GREEN, RED, ColourModel, picture
from words import ColourMatcher, embedded

import wildseg
from wildseg import Category, ClassTable, Objects, WildsegError
from wildseg.core.evidence import UNKNOWN_INDEX
from wildseg.discovery.examples import agreeing, main_examples
from wildseg.model.exemplars import ExemplarConfig, Exemplars
from wildseg.model.named_classes import named_class
from wildseg.model.second_opinion import SecondOpinion

CAMEL, PERSON, TREE = np.eye(3)


@pytest.mark.parametrize(
    ("photos", "choices"),
    [
        ([[CAMEL, PERSON]], [0]),
        ([[PERSON, CAMEL], [CAMEL]], [1, 0]),
        ([[CAMEL, TREE], [PERSON, TREE, CAMEL], [CAMEL]], [0, 2, 0]),
        ([[CAMEL], [CAMEL], [PERSON, TREE]], [0, 0, None]),
        ([[CAMEL, PERSON], [CAMEL, PERSON]], [0, 0]),
    ],
)
def test_an_example_that_disagrees_is_chosen_again(photos, choices):
    assert agreeing([np.array(candidates) for candidates in photos]) == choices


def test_the_object_that_the_photos_share_beats_a_more_prominent_one():
    class Looker(ColourModel):
        def describe(self, crops):
            return np.eye(3)[crops.mean(axis=(1, 2)).argmax(axis=1)]

    both = picture((GREEN, 68, 36), (RED, 5, 5))

    def colours(*photos, name="tomato"):
        return [each.mean(axis=(0, 1)).argmax() for each in main_examples(photos, name, Looker())]

    assert colours(both) == [1]
    assert colours(both, picture((RED, 60, 30))) == [0, 0]
    assert colours(both, name="Red") == [0]


def test_a_named_class_takes_unknown_objects_and_large_rivals_that_look_like_it():
    things = ["sheep", "cow", "horse", "dog", "pig", "toaster"]
    classes = ClassTable.of(Category(id, name, True) for id, name in enumerate([*things, "goat"], 1))
    exemplars = Exemplars(ExemplarConfig(""), {}).with_class(*named_class("goat", things, ColourMatcher()))
    cases = [  # its class so far, its side, what it looks like, and its class afterwards
        (UNKNOWN_INDEX, 0.1, "goat", 6),
        (UNKNOWN_INDEX, 0.5, "bucket", UNKNOWN_INDEX),
        (0, 0.5, "goat", 6),
        (0, 0.5, "sheep", 0),
        (0, 0.1, None, 0),
        (5, 0.5, None, 5),
    ]
    before, sides, looks, after = zip(*cases, strict=True)
    unseen = list(filter(None, looks))

    class Encoder:
        batch_size = 1

        def __call__(self, values):
            return {"embeddings": embedded(unseen.pop(0))}

    windows = np.outer(sides, [0, 0, 1, 1])
    objects = Objects(
        windows, np.ones((6, 2, 2), np.float32), np.array(before), np.full(6, 0.3), np.ones((6, 1))
    )
    changed, is_taught = SecondOpinion(exemplars).reconsider(
        picture(), objects, classes, {"crop-encoder": Encoder()}
    )
    assert tuple(changed.class_indices) == after and not unseen
    assert changed.scores == approx(np.where(is_taught, 0.79, 0.3)) and is_taught.sum() == 2


class PentagonsAreFrogs(torch.nn.Module):
    def __init__(self, name):
        super().__init__()

    def forward(self, crops):
        is_orange = (crops[:, 112, 112] - torch.tensor(COLOURS[5])).abs().amax(dim=1) < 30
        return {"embeddings": torch.from_numpy(embedded("bucket", "frog"))[is_orange.long()]}


def test_a_name_is_enough_and_photos_can_follow(tmp_path, toy_model, shapes, monkeypatch):
    monkeypatch.setattr("wildseg.discovery.teach.TextMatcher", ColourMatcher)
    monkeypatch.setattr("wildseg.networks.frozen.siglip.CropEncoder", PentagonsAreFrogs)
    named = wildseg.teach("frog", out=tmp_path / "named", model=toy_model)
    entries = [e for e in read_json(shapes / "instances.json")["annotations"] if e["category_id"] == 5][:6]
    photos = [Image.open(shapes / f"images/{entry['image_id']}.png") for entry in entries]
    frogs = [s for scene in wildseg.load(named).segment(photos) for s in scene.objects if s.name == "frog"]
    assert len(frogs) >= 4 and min(frog.score for frog in frogs) > 0.7
    with pytest.raises(WildsegError, match="knows 'Frog' already"):
        wildseg.teach("Frog", out=tmp_path / "again", model=named)

    for place, photo in enumerate([photos[0], np.asarray(photos[0])]):  # one image is a list of one
        shown = wildseg.teach("frog", photo, tmp_path / str(place), model=named, boxes=entries[0]["bbox"])
        model = wildseg.load(shown)
        assert [thing.name for thing in model.classes.things] == ["square", "disc", "frog"]
        assert "crop-encoder" not in model.predictors[0].runners
        assert Image.open(shown / "examples.jpg").getpixel((120, 140)) == approx(COLOURS[5], abs=25)
