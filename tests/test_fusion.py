import weakref

import numpy as np
import pytest
from PIL import Image
from pytest import approx
from toys import run

import wildseg
from wildseg import Category, ClassTable, Objects, PixelProbs, WildsegError
from wildseg.core.evidence import UNKNOWN_INDEX, Evidence
from wildseg.core.thresholds import Thresholds
from wildseg.fusion.ensemble import fuse, mirrored
from wildseg.fusion.merge import merge_evidence

LEFT, RIGHT = [0.0, 0, 0.25, 1], [0.5, 0, 1.0, 1]


def table(things=(), stuff=()):
    names = [*things, *stuff]
    return ClassTable.of(Category(number, name, name in things) for number, name in enumerate(names))


def evidence(classes, stuff_probs=(), objects=(), finds_unknowns=True):
    """One cell of pixels. Each object is (window, class index, score)."""
    probs = np.array([0, *stuff_probs, 1 - sum(stuff_probs)], np.float32)[:, None, None]
    windows, indices, scores = zip(*objects, strict=True) if objects else ((), (), ())
    found = Objects(
        np.reshape(windows, (-1, 4)), np.ones((len(objects), 4, 4), np.float32), np.array(indices, int),
        np.array(scores), np.ones((len(objects), 1)),
    )  # fmt: skip
    return Evidence(PixelProbs(probs), found, classes, finds_unknowns)


def outcome(fused):
    return list(
        zip(fused.objects.class_indices.tolist(), fused.objects.scores.round(6).tolist(), strict=True)
    )


@pytest.mark.parametrize(("mode", "expected"), [("mean", [1.5 / 3, 1.5 / 3]), ("max", [0.1, 0.9])])
def test_pixels_fuse_by_class_name(mode, expected):
    classes, swapped = table(stuff=["sky", "road"]), table(stuff=["road", "sky"])
    sources = [evidence(classes, [0.7, 0.3]), evidence(swapped, [0.9, 0.1]), evidence(classes, [0.7, 0.3])]
    assert fuse(sources, classes, mode).pixels.probs[1:3, 0, 0] == approx(expected)


def test_a_model_has_no_say_on_a_class_that_it_lacks():
    both = table(stuff=["sky", "road"])
    fused = fuse([evidence(both, [0.2, 0.8]), evidence(table(stuff=["sky"]), [1.0])], both)
    assert fused.pixels.probs[1:3, 0, 0] == approx(np.array([0.6, 0.8]) / 1.4)


def test_an_object_needs_half_of_the_votes():
    classes = table(["cat", "dog"])
    views = [[(LEFT, 0, 0.9), (RIGHT, 1, 0.99)], [(LEFT, 0, 0.6)], [(LEFT, 1, 0.95)]]
    sources = [evidence(classes, objects=objects) for objects in views]
    assert outcome(fuse(sources, classes, are_views=True)) == [(0, 0.5)]
    assert outcome(fuse(sources, classes)) == [(0, 0.75)]  # no lower than the models' own scores
    assert outcome(fuse(sources, classes, "max")) == [(1, 0.95), (1, 0.99)]


def test_a_member_that_knows_the_class_names_anothers_unknown_object():
    both = table(["cat", "camel"])
    stranger = evidence(table(["cat"]), objects=[(LEFT, UNKNOWN_INDEX, 0.9), (RIGHT, UNKNOWN_INDEX, 0.5)])
    expert = evidence(table(["camel"]), objects=[(LEFT, 0, 0.8)])
    assert outcome(fuse([stranger, expert], both)) == [(1, 0.8), (UNKNOWN_INDEX, 0.5)]


def test_mirroring_undoes_a_mirrored_view_and_its_padding():
    classes = table(["cat"], ["sky"])
    sky_then_void_then_padding = np.eye(3, dtype=np.float32)[:, None, [2, 2, 1, 1, 0, 0]]
    seen = Evidence(
        PixelProbs(sky_then_void_then_padding, (1, 4 / 6)),
        evidence(classes, [0], [(LEFT, 0, 1)]).objects,
        classes,
        True,
    )
    scene = merge_evidence(fuse([mirrored(seen)], classes), Thresholds(stuff_pixels=0), (1, 8))
    assert scene.class_map(classes.known).tolist() == [[2, 2, 2, 2, 0, 0, 1, 1]]


def test_views_are_not_kept():
    classes, alive = table(["cat"], ["sky"]), weakref.WeakSet()

    def views():
        for _ in range(20):
            assert len(alive) <= 2
            alive.add(view := evidence(classes, [1.0], [(LEFT, 0, 0.9)]))
            yield view

    assert outcome(fuse(views(), classes)) == [(0, 0.9)]


def test_tta_agrees_with_the_plain_result(toy_model, shapes):
    model = wildseg.load(toy_model)
    plain, fused = (
        np.stack(
            [
                model.segment(shapes / f"images/{n}.png", tta=tta).class_map(model.classes.known)
                for n in (1, 2, 3)
            ]
        )
        for tta in (False, True)
    )
    assert (fused == 2).any() and 0.9 < (plain == fused).mean() < 1


def test_saved_soft_outputs_fuse_like_the_models_themselves(tmp_path, toy_model, shapes, recipe):
    other = wildseg.train(shapes / "instances.json", tmp_path / "other", recipe=recipe, steps=10)
    photos = [shapes / f"images/{number}.png" for number in (1, 2)]
    for name, model in (("a", toy_model), ("b", other), ("direct", [toy_model, other])):
        wildseg.segment(photos, tmp_path / name, model=model, save_soft=True)
    assert run("ensemble", tmp_path / "a", tmp_path / "b", "--out", tmp_path / "later").returncode == 0
    direct, later = (
        np.asarray(Image.open(tmp_path / name / "panoptic/1.png")) for name in ("direct", "later")
    )
    assert direct.any() and (direct == later).mean() > 0.999
    wildseg.segment(photos[0], tmp_path / "fewer", model=other, save_soft=True)
    with pytest.raises(WildsegError, match="only one has 2"):
        wildseg.ensemble([tmp_path / "a", tmp_path / "fewer"], tmp_path / "never")


def test_a_doubtful_known_object_and_its_unknown_twin_keep_their_own_votes():
    classes = ClassTable.of([Category(1, "cat", True)])

    def view(*scored):
        indices, scores = map(np.array, zip(*scored, strict=True))
        count = len(scored)
        objects = Objects(
            np.tile([0.2, 0.2, 0.8, 0.8], (count, 1)),
            np.ones((count, 4, 4), np.float32),
            indices,
            scores,
            np.ones((count, 1)),
        )
        return Evidence(PixelProbs(np.ones((2, 1, 1), np.float32) / 2), objects, classes, True)

    views = [view((0, 0.4), (UNKNOWN_INDEX, 0.9)), view((UNKNOWN_INDEX, 0.7))]
    fused = fuse(views, classes, are_views=True, unknowns_apart=True).objects
    assert fused.class_indices.tolist() == [0, UNKNOWN_INDEX] and fused.scores == approx([0.2, 0.8])
