"""Classes added to a model, which becomes the base of the new one."""

import shutil

import numpy as np
import pytest
from toys import read_json, write_json

import wildseg
from wildseg import Category, ClassTable, Objects, PixelProbs, WildsegError
from wildseg.core.evidence import UNKNOWN_INDEX, Evidence
from wildseg.core.thresholds import Thresholds
from wildseg.fusion.merge import merge_evidence
from wildseg.model.layering import in_classes, layered, unknowns_alone
from wildseg.model.store import open_model
from wildseg.training.base_model import Start

OWN = ClassTable.of([Category(1, "mug", True), Category(2, "mat", False)])
BASE = ClassTable.of([Category(1, "cup", True), Category(2, "table", True), Category(3, "floor", False)])
BOTH = ClassTable.union([BASE, OWN])


def strip(classes, pixels, *objects):
    """Of 8 cells in a row. `pixels` has a channel for each; an object is (first, last + 1, class, score)."""
    probs = np.eye(3, dtype=np.float32)[pixels].T[:, None]
    starts, ends, indices, scores = np.array(objects, float).reshape(-1, 4).T
    windows = np.column_stack([starts / 8, 0 * starts, ends / 8, 0 * starts + 1])
    masks = np.ones((len(objects), 64, 64), np.float32)
    found = Objects(windows, masks, indices.astype(int), scores, np.ones((len(objects), 1)))
    return Evidence(PixelProbs(probs), found, classes, finds_unknowns=True)


def names(top, base):
    evidence = layered(in_classes(top, BOTH), in_classes(base, BOTH))
    scene = merge_evidence(evidence, Thresholds(stuff_pixels=0), (1, 8))
    by_id = {segment.id: segment.name for segment in scene.segments}
    return " ".join(by_id.get(number, "-") for number in scene.ids[0])


def test_an_own_object_goes_first_however_low_its_score():
    base = strip(BASE, [0] * 6 + [1] * 2, (0, 6, 1, 0.99), (0, 2, 0, 0.98))
    assert names(strip(OWN, [2] * 8, (0, 2, 0, 0.4)), base) == "mug mug table table table table floor floor"


def test_own_stuff_takes_the_bases_stuff_and_what_it_matches_but_not_what_lies_on_it():
    base = strip(BASE, [1] * 8, (0, 2, 1, 0.9), (4, 5, 0, 0.9), (6, 7, UNKNOWN_INDEX, 0.9))
    assert names(strip(OWN, [1, 1, 2, 1, 1, 1, 1, 1]), base) == "mat mat floor mat cup mat unknown mat"


def test_a_finder_lends_only_the_unknown_objects_that_are_off_its_stuff():
    base = strip(
        BASE, [0] * 4 + [1] * 4, (0, 1, 0, 0.9), (2, 4, UNKNOWN_INDEX, 0.9), (5, 7, UNKNOWN_INDEX, 0.9)
    )
    assert names(strip(OWN, [1] * 8), unknowns_alone(base)) == "mat mat unknown unknown mat mat mat mat"


def labelled(scene):
    return {(segment.name, segment.area) for segment in scene.segments}


def test_the_base_stays_as_it_was_and_travels_with_the_model(tmp_path, shapes, recipe, toy_model):
    content = read_json(shapes / "instances.json")
    content["categories"][0]["name"] = "box"  # with the id that squares have in the base
    data = write_json(tmp_path / "data/instances.json", content)
    shutil.copytree(shapes / "images", data.parent / "images")
    base = shutil.copytree(toy_model, tmp_path / "base")
    options = {"recipe": recipe, "steps": 1, "changes": {"thresholds.known": 1, "validation.share": 0}}
    out = wildseg.train(data, tmp_path / "out", model=base, **options)
    with pytest.raises(WildsegError, match="differs in its"):
        wildseg.train(data, out, **options)
    shutil.rmtree(base)
    before, after = wildseg.load(toy_model), wildseg.load(out)
    assert {category.name for category in set(after.classes) - set(before.classes)} == {"box", "pentagon"}
    for number in range(1, 4):
        photo = shapes / f"images/{number}.png"
        assert labelled(after.segment(photo)) == labelled(before.segment(photo)) != set()


def test_own_classes_go_first_and_taught_ones_take_the_bases_objects(tmp_path, shapes, toy_model):
    base = shutil.copytree(toy_model, tmp_path / "base")
    (base / "model.json").write_text((base / "model.json").read_text().replace('"square"', '"box"'))
    top = shutil.copytree(toy_model, tmp_path / "top")
    Start(base=open_model(base)).finish(top, open_model(top).spec)
    model = wildseg.load(top)
    scenes = [model.segment(shapes / f"images/{number}.png") for number in range(1, 13)]
    found = {segment.name for scene in scenes for segment in scene.segments}
    assert "box" in model.classes.by_name and found == {"square", "disc", "sky", "ground", "unknown"}
    scene = next(scene for scene in scenes if scene.unknowns)
    taught = wildseg.teach(
        "star", [scene.image], tmp_path / "taught", model=top, boxes=[scene.unknowns[0].bbox]
    )
    assert "star" in {segment.name for segment in wildseg.load(taught).segment(scene.image).segments}


def test_a_model_of_the_same_classes_goes_on_training(tmp_path, shapes, recipe, toy_model):
    options = {"recipe": recipe, "unknown": "pentagon", "steps": 1, "changes": {"schedule.learning_rate": 0}}
    out = wildseg.train(shapes / "panoptic.json", tmp_path / "out", model=toy_model, **options)
    spec, earlier = (read_json(folder / "model.json") for folder in (out, toy_model))
    assert spec["base"] is None
    assert spec["training"]["best"]["things_pq"] > 0.8 * earlier["training"]["best"]["things_pq"] > 0


def test_a_base_that_cannot_serve_is_refused_before_training(tmp_path, shapes, recipe, toy_model):
    with pytest.raises(WildsegError, match="may have seen the hidden class 'disc'"):
        wildseg.train(
            shapes / "panoptic.json", tmp_path / "out", model=toy_model, recipe=recipe, unknown="disc"
        )
    content = read_json(shapes / "instances.json")
    content["categories"][0]["name"] = "sky"
    data = write_json(tmp_path / "data/instances.json", content)
    shutil.copytree(shapes / "images", data.parent / "images")
    with pytest.raises(WildsegError, match="'sky' is a thing in one"):
        wildseg.train(data, tmp_path / "out", model=toy_model, recipe=recipe)
    assert not (tmp_path / "out").exists()
