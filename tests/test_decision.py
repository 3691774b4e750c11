from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.ops import batched_nms

from wildseg.core.boxes import suppress
from wildseg.core.classes import Category, ClassTable
from wildseg.core.evidence import UNKNOWN_INDEX
from wildseg.core.thresholds import Thresholds
from wildseg.methods.config import MethodConfig
from wildseg.methods.method import BoxScores, open_method
from wildseg.model.predictor import Predictor, ViewReading
from wildseg.model.views import ImageView
from wildseg.networks.reading import FinderCandidates, KnownCandidates, Masks

PAPER = Thresholds()
PHOTO = np.arange(48, dtype=np.uint8).reshape(4, 4, 3)
NO_GAP = Thresholds(reject=None)


def apart(count):
    return np.array([[place, 0, place + 1, 1] for place in range(count)], float) / max(count, 1)


def numbered_masks(boxes):
    return lambda rows: Masks(boxes[rows], np.ones((len(rows), 2, 2), np.float32), rows[:, None])


def outcome(
    probs,
    objectness,
    boxes=None,
    *,
    found_boxes=None,
    familiarity=0.0,
    method="dual-decision",
    thresholds=PAPER,
):
    """Each object's row, class index and score. Without `found_boxes`, one head judges the boxes twice."""
    boxes, probs = apart(len(probs)) if boxes is None else np.array(boxes, float), np.array(probs, float)
    found_boxes = boxes if found_boxes is None else found_boxes
    found = FinderCandidates(
        found_boxes, np.array(objectness, float), numbered_masks(found_boxes), familiarity
    )
    classes = ClassTable.of([Category(1, "cat", True)])
    family = SimpleNamespace(method=open_method(MethodConfig(method)), classes=classes)
    seen = ViewReading(
        ImageView(),
        SimpleNamespace(pixels=None, found=lambda: found),
        KnownCandidates(boxes, probs, numbered_masks(boxes)),
    )
    objects = Predictor(family, {}, classes, thresholds).decide(PHOTO, [seen]).objects
    columns = objects.embeddings.ravel(), objects.class_indices, objects.scores.round(9)
    return list(zip(*(column.tolist() for column in columns), strict=True))


def test_a_confident_class_is_known_whatever_the_objectness():
    assert outcome([[0.1, 0.7]], [0.0]) == [(0, 1, 0.7)]


def test_a_rejected_object_is_unknown_and_scored_by_its_objectness():
    assert outcome([[0.05, 0.04]], [0.46]) == [(0, UNKNOWN_INDEX, 0.46)]


def test_a_rejected_non_object_is_background():
    assert outcome([[0.01, 0.01]], [0.45]) == []


def test_a_weak_class_is_neither_known_nor_unknown():
    assert outcome([[0.3, 0.01]], [0.99]) == []


@given(st.lists(st.floats(0, 1), min_size=1, max_size=40))
def test_with_no_reject_every_real_object_is_known_or_unknown(claims):
    found = outcome([[claim] for claim in claims], [0.9] * len(claims), thresholds=NO_GAP)
    assert sorted(row[:2] for row in found) == [
        (row, 0 if claim >= 0.5 else UNKNOWN_INDEX) for row, claim in enumerate(claims)
    ]


def test_with_no_reject_weak_claims_use_up_no_places():
    classes = [found[1] for found in outcome([[0.3]] * 150, [0.9] * 150, thresholds=NO_GAP)]
    assert classes == [UNKNOWN_INDEX] * 50


def test_a_small_object_that_looks_familiar_is_taken_for_a_missed_known_one():
    boxes = [[0, 0, 0.1, 0.1], [0.1, 0, 0.2, 0.1], [0.2, 0, 0.59, 1]]  # 1%, 1% and 39% of the image
    options = {"familiarity": np.array([1.0, 0, 1]), "thresholds": replace(NO_GAP, familiar_share=0.01)}
    found = outcome([[0.0]] * 3, [0.8] * 3, boxes, **options)
    assert found == [(1, UNKNOWN_INDEX, 0.8), (2, UNKNOWN_INDEX, 0.78)]


def test_a_claim_from_another_source_blocks_an_unknown():
    assert outcome([[0.4], [0.01]], [0.9, 0.8], found_boxes=apart(2) + 0.01) == [(1, UNKNOWN_INDEX, 0.8)]


def test_discovered_classes_need_no_rejection():
    assert outcome([[0.3]], [0.6], method="eopsn") == [(0, UNKNOWN_INDEX, 0.6)]


def test_overlaps_are_suppressed_within_a_class_only():
    probs = [[0.6, 0], [0.9, 0], [0, 0.7], [0, 0], [0, 0]]
    found = outcome(probs, [0, 0, 0, 0.5, 0.8], [[0, 0, 0.5, 0.5]] * 5)
    assert found == [(1, 0, 0.9), (2, 1, 0.7), (4, UNKNOWN_INDEX, 0.8)]


@pytest.mark.parametrize(("known", "unknowns_left"), [(10, 50), (70, 30), (120, 0)])
def test_unknowns_are_the_first_to_be_cut(known, unknowns_left):
    classes = [found[1] for found in outcome([[0.9]] * known + [[0.0]] * 60, [0.9] * (known + 60))]
    assert classes == [0] * min(known, 100) + [UNKNOWN_INDEX] * unknowns_left


def test_broken_rows_are_dropped():
    assert outcome([[np.nan], [0.9], [0.9]], [0.9] * 3, [[0, 0, 1, 1], [0, np.nan, 1, 1], [1, 0, 1, 1]]) == []


def test_no_candidates_and_no_classes():
    assert outcome(np.zeros((0, 3)), [], np.zeros((0, 4))) == []
    assert outcome(np.zeros((1, 0)), [0.9]) == [(0, UNKNOWN_INDEX, 0.9)]


def test_a_known_object_is_never_unknown_too():
    assert outcome([[0.4]], [0.9], thresholds=replace(PAPER, known=0.3, reject=0.5)) == [(0, 0, 0.4)]


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("dual-decision", [0.9, 0.8]),
        ("void-suppression", [0.6, 0.5]),
        ("void-train", [0.6, 0.0]),
        ("eopsn", [0.7, 0.2]),
        ("supervised", [0.0, 0.0]),
    ],
)
def test_each_method_has_its_own_second_decision(method, expected):
    probs = np.array([[0.1, 0.2, 0.7], [0.1, 0.7, 0.2]])
    scores = BoxScores(probs[:, :1], probs[:, 1:], np.array([0.9, 0.8]), np.array([0.6, 0.5]))
    assert open_method(MethodConfig(method)).unknown_scores(scores).tolist() == expected


@given(st.integers(0, 2**32))
def test_suppression_equals_torchvision(seed):
    random = np.random.default_rng(seed)
    corners = random.random((40, 2)) / 2
    boxes = np.concatenate([corners, corners + 0.1 + random.random((40, 2)) / 3], axis=1)
    scores, groups = random.random(40), random.integers(3, size=40)
    expected = batched_nms(torch.tensor(boxes), torch.tensor(scores), torch.tensor(groups), 0.5)
    assert suppress(boxes, scores, groups, 0.5).tolist() == expected.tolist()
