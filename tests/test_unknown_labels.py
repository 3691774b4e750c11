"""Objects of the category `unknown` train the finder, and calibrate it."""

import shutil

import pytest
from toys import read_json, write_json

import wildseg
from wildseg.datasets.labels import read_labels
from wildseg.methods.rois import NO_CLASS
from wildseg.networks.targets import make_targets
from wildseg.training import calibration
from wildseg.training.corpus import gather_corpus
from wildseg.training.recipe import load_recipe


@pytest.fixture(scope="module")
def wild(tmp_path_factory, shapes):
    """The pentagons are labelled as unknown objects."""
    path = shutil.copytree(shapes, tmp_path_factory.mktemp("wild") / "data") / "panoptic.json"
    content = read_json(path)
    content["categories"][2]["name"] = "unknown"
    return write_json(path, content)


def has_unknown(sample):
    return any(annotation.category.is_unknown for annotation in sample.annotations)


def test_an_unknown_object_has_a_box_and_a_mask_but_no_class(wild, recipe):
    corpus = gather_corpus([wild], "train", None, load_recipe(recipe, {}))
    labels = read_labels(next(filter(has_unknown, corpus.training)))
    targets = make_targets(labels, corpus.classes, (96, 128), stride=1)
    unknown = labels.scene.unknowns[0]
    row = targets.boxes_xyxy.tolist().index(list(unknown.xyxy))
    inside = (targets.instances == row).numpy()
    assert targets.class_indices[row] == NO_CLASS and (inside == labels.scene.mask(unknown)).all()
    assert targets.semantic[inside].unique().tolist() == [3]  # void, after thing, sky and ground


def test_their_images_repeat_and_the_baselines_never_see_them(wild, recipe):
    changes = {"sampling.unknown_repeats": 3}
    corpus = gather_corpus([wild], "train", None, load_recipe(recipe, changes))
    assert {(has_unknown(s), corpus.epoch.count(n)) for n, s in enumerate(corpus.training)} == {
        (True, 3),
        (False, 1),
    }
    baseline = gather_corpus([wild], "train", None, load_recipe(recipe, {"method.name": "void-train"}))
    assert not any(map(has_unknown, baseline.training))


def test_they_are_learnt_and_set_the_threshold(tmp_path, wild, recipe, monkeypatch):
    monkeypatch.setattr(calibration, "_MIN_TRUE_SEGMENTS", 4)
    changes = {"validation.share": 0.3, "validation.rounds": 1, "thresholds.objectness": 0.999}
    changes["schedule.learning_rate"] = 4e-3
    model = wildseg.train(wild, tmp_path / "model", recipe=recipe, steps=120, changes=changes)
    wildseg.segment(wild, tmp_path / "run", model=model, overlays=False)
    assert wildseg.evaluate(wild, tmp_path / "run", resamples=0)["unknown"].pq > 30
