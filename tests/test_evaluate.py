import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from toys import CATEGORIES, read_json, run, write_json, write_panoptic

import wildseg
from wildseg import WildsegError
from wildseg.metrics.quality import quality, share_false_unknowns

SQUARE, DISC, PENTAGON, SKY, GROUND, UNKNOWN = 1, 2, 5, 20, 21, 255
WITH_UNKNOWN = [*CATEGORIES, {"id": UNKNOWN, "name": "unknown", "isthing": 1}]


def row(text):
    return [[0 if mark == "." else int(mark) for mark in text]]


def score(folder, truth, prediction, categories=WITH_UNKNOWN, **options):
    """Each side is a row of segment ids, and their classes."""
    write_panoptic(folder / "truth", [(row(truth[0]), truth[1])], categories[:-1])
    write_panoptic(folder / "run", [(row(prediction[0]), prediction[1])], categories)
    return wildseg.evaluate(folder / "truth", folder / "run", resamples=0, **options)


@pytest.mark.parametrize(
    ("truth", "prediction", "tp_fp_fn", "pq"),
    [
        (("111122", {1: SQUARE, 2: SKY}), ("111...", {1: SQUARE}), (1, 0, 0), 75),
        (("111122", {1: SQUARE, 2: SKY}), ("11....", {1: SQUARE}), (0, 1, 1), 0),  # exactly 0.5
        (("11....", {1: SQUARE}), ("111111", {1: SQUARE}), (1, 0, 0), 100),  # void leaves the union
        (
            ("1.22...", {1: SQUARE, 2: SKY}),
            ("1.22222", {1: SQUARE, 2: SQUARE}),
            (1, 0, 0),
            100,
        ),  # 60% on void
        (("1.222..", {1: SQUARE, 2: SKY}), ("1.22222", {1: SQUARE, 2: SQUARE}), (1, 1, 0), 100 / 1.5),  # 40%
        (("1222", {1: SQUARE, 2: (SQUARE, 1)}), ("1222", {1: SQUARE, 2: SQUARE}), (1, 0, 0), 100),
        (("1222", {1: SQUARE, 2: (DISC, 1)}), ("1222", {1: SQUARE, 2: SQUARE}), (1, 1, 0), 100 / 1.5),
        (("1122", {1: (SQUARE, 1), 2: (SQUARE, 1)}), ("1122", {1: SQUARE, 2: SQUARE}), (0, 1, 0), 0),
        (("1111", {1: SQUARE}), ("....", {}), (0, 0, 1), 0),
    ],
)
def test_hand_worked_cases(tmp_path, truth, prediction, tp_fp_fn, pq):
    square = score(tmp_path, truth, prediction).classes["square"]
    assert (square.tp, square.fp, square.fn) == tp_fp_fn
    assert square.pq == approx(pq)


def test_absent_classes_and_groups_are_left_out(tmp_path):
    report = score(tmp_path, ("1122", {1: SQUARE, 2: DISC}), ("11..", {1: SQUARE}))
    assert (report["all"].pq, report["all"].classes) == (50, 2)
    assert report.classes["pentagon"] is None and "stuff" not in report.groups
    assert "n/a" in run("evaluate", tmp_path / "truth", tmp_path / "run").stdout.split("stuff")[1]


def test_hidden_classes_are_pooled_and_each_has_its_recall(tmp_path):
    truth = ("112233", {1: DISC, 2: DISC, 3: PENTAGON})
    report = score(tmp_path, truth, ("112233", {1: UNKNOWN, 2: UNKNOWN, 3: SQUARE}), unknown="disc,pentagon")
    assert report["unknown"].pq == approx(100 * 2 / 2.5)
    assert {name: each.recall for name, each in report.hidden_classes.items()} == {"disc": 100, "pentagon": 0}
    assert (report["things"].fp, report["things"].classes) == (1, 1)


def test_without_a_split_unknown_objects_count_as_void(tmp_path):
    report = score(tmp_path, ("1122", {1: SQUARE, 2: SKY}), ("1122", {1: SQUARE, 2: UNKNOWN}))
    assert "unknown" not in report.groups and report["all"].fp == 0


def test_zero_shot_vector_of_the_paper():
    counts = share_false_unknowns(np.array([[817, 1165, 1917, 817 * 0.8015], [100, 0, 1205, 100 * 0.8248]]))
    assert counts[:, 1].tolist() == [788, 377]
    assert quality(counts[:1]).round(1).tolist() == approx([30.2, 80.15, 37.7], abs=0.051)
    assert quality(counts[1:]).round(1).tolist() == [9.3, 82.5, 11.2]


def test_zero_shot_from_files(tmp_path):
    names = {1: "car", 2: "bear", 3: "person", UNKNOWN: "unknown"}
    categories = [{"id": key, "name": name, "isthing": 1} for key, name in names.items()]
    truth = ("123456", {1: 1, 2: 1, 3: 2, 4: (2, 1), 5: (1, 1), 6: 3})
    # A car and the bear are found. The car crowd excuses; the bear crowd and the person give two FPs.
    prediction = ("1.3456", dict.fromkeys([1, 3, 4, 5, 6], UNKNOWN))
    report = score(tmp_path, truth, prediction, categories, unknown="zero-shot")
    counts = {name: (each.tp, each.fp, each.fn) for name, each in report.groups.items()}
    assert counts == {"all": (0, 0, 1), "things": (0, 0, 1), "unknown": (1, 1, 1), "unseen": (1, 1, 0)}


def test_with_instance_truth_a_known_object_on_the_background_is_wrong(tmp_path):
    images = [{"id": 77, "file_name": "1.jpg", "height": 4, "width": 8}]
    square = {"image_id": 77, "category_id": SQUARE, "segmentation": [[0, 0, 4, 0, 4, 4, 0, 4]]}
    write_json(
        tmp_path / "truth.json", {"images": images, "annotations": [square], "categories": CATEGORIES[:3]}
    )
    write_panoptic(tmp_path / "run", [(row("11112233") * 4, {1: SQUARE, 2: SQUARE, 3: SKY})])
    report = wildseg.evaluate(tmp_path / "truth.json", tmp_path / "run")
    assert (report["all"].tp, report["all"].fp) == (1, 1)


def test_classes_pair_by_name(tmp_path):
    write_panoptic(tmp_path / "truth", [(row("1122"), {1: SQUARE, 2: DISC})])
    swapped = [{"id": 1, "name": "disc", "isthing": 1}, {"id": 2, "name": "square", "isthing": 1}]
    write_panoptic(tmp_path / "run", [(row("1122"), {1: 2, 2: 1})], swapped)
    assert wildseg.evaluate(tmp_path / "truth", tmp_path / "run")["all"].pq == 100


@pytest.mark.parametrize(
    ("predictions", "message"),
    [
        ([(row("11"), {1: SKY})], "no prediction for 2.png"),
        ([(row("111"), {1: SKY})] * 2, "is 3x1, but the truth of 1.png is 2x1"),
        ([(row("12"), {1: SKY})] * 2, "segment 2 is in the PNG but not in the JSON"),
        ([(row("11"), {1: SKY, 2: DISC})] * 2, "segment 2 is in the JSON but not in the PNG"),
        ([(row("11"), {1: 99})] * 2, "category_id 99"),
    ],
)
def test_faulty_predictions_never_score(tmp_path, predictions, message):
    write_panoptic(tmp_path / "truth", [(row("11"), {1: SKY})] * 2)
    write_panoptic(tmp_path / "run", predictions)
    with pytest.raises(WildsegError, match=message):
        wildseg.evaluate(tmp_path / "truth", tmp_path / "run")


def test_intervals_are_binomial_and_comparisons_are_paired(tmp_path):
    right, wrong = (row("1"), {1: SKY}), (row("1"), {1: GROUND})
    write_panoptic(tmp_path / "truth", [right] * 100)
    write_panoptic(tmp_path / "better", [right] * 50 + [wrong] * 50, CATEGORIES)
    write_panoptic(tmp_path / "worse", [right] * 44 + [wrong] * 56, CATEGORIES)
    report = wildseg.evaluate(tmp_path / "truth", tmp_path / "better", baseline=tmp_path / "worse")
    # With a share p right, sky scores 2p / (1 + p) and ground 0; p lies in 0.5 +- 0.1.
    assert report["all"].pq_interval == approx((100 * 0.4 / 1.4, 100 * 0.6 / 1.6), abs=0.6)
    change = report.difference["all"]
    assert change.pq == approx(100 * (0.5 / 1.5 - 0.44 / 1.44))
    assert change.significant and change.baseline_pq > report["all"].pq_interval[0]


def random_scene(random, ids, crowds):
    noisy = np.where(random.random(ids.shape) < 0.25, random.integers(7, size=ids.shape), ids)
    classes = [SQUARE, SQUARE, SQUARE, DISC, SKY, GROUND]
    present = [key for key in random.permutation(7).tolist() if key and (noisy == key).any()]
    return noisy * 40_000, {
        key * 40_000: (classes[key - 1], int(key < 5 and random.random() < crowds)) for key in present
    }


@given(st.integers(0, 2**32))
def test_equals_hotcoco_on_random_scenes(tmp_path_factory, seed):
    from hotcoco import panoptic

    random, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("random")
    layouts = random.integers(7, size=(4, 8, 8))
    truth = write_panoptic(folder / "truth", [random_scene(random, ids, 0.3) for ids in layouts])
    prediction = write_panoptic(folder / "run", [random_scene(random, ids, 0) for ids in layouts])
    theirs = panoptic.PanopticEval(str(truth), str(prediction))
    theirs.evaluate()
    ours = wildseg.evaluate(truth, prediction, resamples=0)
    for name, expected in ((name, theirs.results()[name.title()]) for name in ours.groups):
        assert [ours[name].pq, ours[name].sq, ours[name].rq] == approx(
            [100 * expected[k] for k in ("pq", "sq", "rq")]
        )
    assert wildseg.evaluate(prediction, prediction, resamples=0)["all"].pq == 100


@pytest.mark.parametrize(("oracle", "options"), [("closed", []), ("k20", ["--unknown", "k20"])])
def test_matches_panopticapi(shared_data, oracle, options):
    result = run("evaluate", shared_data / "coco", shared_data / "oracles" / oracle, "--json", *options)
    found = json.loads(result.stdout)
    for group, expected in read_json(shared_data / "oracles/expected.json")[oracle].items():
        assert {key: found[group][key] for key in expected} == approx(expected, abs=1e-4)
