import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from toys import read_json, save
from videos import GREEN, RED, ColourModel, picture

import wildseg
from wildseg import Category, Objects, PixelProbs, Scene, Segment
from wildseg.core.evidence import UNKNOWN_INDEX
from wildseg.metrics.anomaly import AnomalyTally
from wildseg.model.exemplars import ExemplarClass, ExemplarConfig, Exemplars, veto_threshold
from wildseg.networks.frozen.sam import best_blend

THINGS = [Category(1, "horse", True), Category(2, "chair", True), Category(3, "camel", True)]
HORSE, CHAIR, CAMEL, STRANGE = np.eye(4)


def reconsidered(class_index, looks, box_share=0.1, *, taught=False):
    classes = (
        ExemplarClass("horse", 0.4),
        ExemplarClass("chair"),
        *[ExemplarClass("camel", is_taught=True)] * taught,
    )
    embeddings = {"horse": np.stack([HORSE] * 3), "chair": CHAIR[None]} | (
        {"camel": CAMEL[None]} if taught else {}
    )
    exemplars = Exemplars(ExemplarConfig("", classes), embeddings)
    return exemplars.reconsider(THINGS, np.array([class_index]), np.array([box_share]), looks[None])[0][0]


def test_a_large_unfamiliar_horse_is_unknown_but_a_small_one_and_any_chair_stay():
    assert reconsidered(0, 0.6 * HORSE + 0.8 * STRANGE) == 0
    assert reconsidered(0, STRANGE) == UNKNOWN_INDEX
    assert reconsidered(0, STRANGE, box_share=0.01) == 0
    assert reconsidered(1, STRANGE) == 1


def test_a_taught_class_takes_only_what_is_most_like_it():
    assert reconsidered(UNKNOWN_INDEX, CAMEL, taught=True) == 2
    assert reconsidered(0, 0.6 * HORSE + 0.8 * CAMEL, taught=True) == 2
    assert reconsidered(0, 0.8 * HORSE + 0.6 * CAMEL, taught=True) == 0
    assert reconsidered(UNKNOWN_INDEX, 0.28 * CAMEL + 0.96 * STRANGE, taught=True) == UNKNOWN_INDEX


@pytest.mark.parametrize(("count", "cosine", "threshold"), [(10, 0.8, 0.48), (10, 0.3, -1), (5, 0.8, -1)])
def test_only_a_class_with_a_typical_look_can_veto(count, cosine, threshold):
    embeddings = np.hstack([np.full((count, 1), cosine**0.5), (1 - cosine) ** 0.5 * np.eye(count)])
    assert veto_threshold(embeddings) == approx(threshold)


def test_training_keeps_exemplars_of_known_classes_only(toy_model):
    classes = read_json(toy_model / "model.json")["exemplars"]["classes"]
    assert [entry["name"] for entry in classes] == ["disc", "square"]


def test_a_box_fits_its_mask():
    mask = np.zeros((1, 4, 4), np.float32)
    mask[0, 1:3, 2:] = 1
    objects = Objects(np.array([[0.2, 0.2, 0.6, 1]]), mask, np.zeros(1, int), np.ones(1), np.ones((1, 1)))
    assert objects.boxes_xyxy()[0] == approx([0.4, 0.4, 0.6, 0.8])


def test_the_unknown_threshold_trades_unknown_objects(toy_model, shapes):
    def count(threshold):
        model = wildseg.load(toy_model, unknown_threshold=threshold)
        return sum(len(model.segment(shapes / f"images/{n}.png").unknowns) for n in range(1, 9))

    assert count(0.05) >= count(None) > count(1) == 0


def test_maps_by_hand():
    road, unknown = Category(9, "road", False), Category(255, "unknown", True)
    segments = (Segment(1, THINGS[0], 0.9), Segment(2, road, 0.7), Segment(3, unknown, 0.6))
    probs = np.float32([[1, 0, 0], [0.1, 0.8, 0.1], [1, 0, 0], [0, 0.2, 0.8]]).T[:, None]
    scene = Scene(np.int32([[1, 2, 3, 0]]), segments, pixels=PixelProbs(probs))
    assert scene.confidence()[0] == approx([0.9, 0.8, 0.6, 0])
    assert scene.unknown_scores()[0] == approx([0.05, 0.1, 0.8, 0.4])


@given(st.lists(st.tuples(st.integers(0, 9), st.booleans()), min_size=1, max_size=30))
def test_ap_and_fpr95_follow_their_definitions(pixels):
    levels, truth = np.array([*pixels, (3, True), (4, False)]).T
    truth, tally = truth > 0, AnomalyTally()
    tally.add(~truth[None], truth[None], levels[None], Scene(np.zeros((1, len(truth)), np.int32), ()))
    ap = np.mean([truth[levels >= level].mean() for level in levels[truth]])
    bar = max(level for level in levels if (levels[truth] >= level).mean() >= 0.95)
    assert [tally.scores()[key] for key in ("ap", "fpr95")] == approx(
        [100 * ap, 100 * (levels[~truth] >= bar).mean()]
    )


def test_anomaly_masks_are_scored_from_maps_or_else_from_objects(tmp_path):
    for number in range(8):
        mask = np.zeros((96, 160))
        mask[10:34, 10 * number : 10 * number + 24] = 1
        save(tmp_path / f"road/masks/{number}.png", mask)
        save(tmp_path / f"road/images/{number}.png", picture((GREEN, 10 * number, 10), (RED, 100, 60)))
    for maps in (True, False):
        out = tmp_path / str(maps)
        assert wildseg.segment(tmp_path / "road", out, model=ColourModel(), maps=maps).images == 8
        scores = wildseg.evaluate(tmp_path / "road", out).to_dict()
        assert (scores["ap"], scores["covered"], scores["false_objects"]) == (approx(100), 100, 1)
    assert len(list((tmp_path / "True/confidence").iterdir())) == 8


def test_sams_reading_is_the_one_nearest_to_the_networks_own_mask():
    left, everything = np.tile(np.repeat([1, 0], 32), (64, 1)), np.ones((64, 64))
    readings = np.float32([everything, left, 1 - left]) * 40 - 20
    own = np.tile(np.repeat(np.float32([0.8, 0.2]), [10, 6]), (16, 1))
    mask = best_blend(readings, own, np.array([0.0, 0, 1, 1])) > 0.5
    assert mask[:, :63].all() and not mask[:, 65:].any()
