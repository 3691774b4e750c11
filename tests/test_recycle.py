import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from pytest import approx
from safetensors.numpy import load_file
from test_mask2former import tiny
from toys import read_json, run, torchrun, write_json, write_shapes
from videos import write_video

import wildseg
from wildseg import Category, ClassTable, Objects, PixelProbs, WildsegError
from wildseg.core.evidence import UNKNOWN_INDEX, Evidence
from wildseg.core.thresholds import Thresholds
from wildseg.datasets.labels import IGNORED_ID, read_labels
from wildseg.datasets.sources import list_sources
from wildseg.media.images import read_image
from wildseg.training.corpus import gather_corpus
from wildseg.training.recipe import load_recipe
from wildseg.training.recycling import loop
from wildseg.training.recycling.judging import is_among, kept_round, thumbnail
from wildseg.training.recycling.label_store import LabelStore
from wildseg.training.recycling.ledger import RoundScore
from wildseg.training.recycling.members import member_recipes
from wildseg.training.recycling.teacher import balancing_weights, pseudo_label, reweighted
from wildseg.training.recycling.unlabelled import gather_images

CLASSES = ClassTable.of([Category(1, "cat", True), Category(8, "road", False), Category(9, "sky", False)])
THING, ROAD, SKY, VOID = np.eye(4, dtype=np.float32)


@pytest.fixture(scope="module")
def few(tmp_path_factory):
    return write_shapes(tmp_path_factory.mktemp("few"), images=10, seed=1) / "panoptic.json"


@pytest.fixture(scope="module")
def footage(tmp_path_factory):
    return write_shapes(tmp_path_factory.mktemp("footage"), images=6, seed=2) / "images"


def test_unsure_pixels_and_doubtful_objects_are_ignored_and_unknown_ones_stay_void(tmp_path):
    unsure = np.float32([0, 0.35, 0.33, 0.32])
    probs = np.stack([ROAD, unsure, SKY, VOID, THING, THING, THING, THING]).T[:, None]
    windows = np.array([[place / 8, 0, (place + 1) / 8, 1] for place in (4, 5, 6)])
    objects = Objects(
        windows,
        np.ones((3, 2, 2), np.float32),
        np.array([0, 0, UNKNOWN_INDEX]),
        np.array([0.9, 0.3, 0.9]),
        np.ones((3, 1)),
    )
    store = LabelStore(tmp_path, CLASSES)
    store.add(
        tmp_path / "a.jpg",
        pseudo_label(
            Evidence(PixelProbs(probs), objects, CLASSES, True, objects.scores < 0.5),
            Thresholds(),
            0.4,
            (1, 8),
        ),
    )
    scene = read_labels(store.sample(tmp_path / "a.jpg")).scene
    names = {0: "void", IGNORED_ID: "?"} | {segment.id: segment.name for segment in scene.segments}
    assert [names[value] for value in scene.ids[0]] == ["road", "?", "sky", "void", "cat", "?", "void", "?"]


def test_the_balance_moves_probability_to_rare_stuff_only():
    weights = balancing_weights(np.array([900, 100]), 0.5)
    probs = reweighted(PixelProbs(np.float32([0.1, 0.6, 0.2, 0.1])[:, None, None]), weights).probs
    assert probs.ravel() == approx([0.1, 0.4, 0.4, 0.1])


def test_true_labels_keep_their_share_of_an_epoch(few, recipe):
    corpus = gather_corpus([few], "train", None, load_recipe(recipe, {}))
    mixed = corpus.with_pseudo_labels(corpus.training[:1] * 96, 0.25)
    assert (len(corpus.training), len(corpus.held_out)) == (8, 2)
    assert np.mean(np.array(mixed.epoch) < 8) == 0.25


def test_the_papers_recipe_is_paired_with_its_larger_crop():
    first, second = member_recipes([load_recipe("video-640", {})])
    assert (first.network.crop, second.network.crop, second.network.size.short_side) == (640, 768, 768)
    assert first.seed != second.seed and first.validation.share > 0


def test_videos_are_sampled_and_copies_of_labelled_images_are_left_out(tmp_path, footage):
    write_video(tmp_path / "in/drive.mp4", [read_image(footage / "1.png")] * 50)
    for name in ("1.png", "2.png"):
        shutil.copy(footage / name, tmp_path / "in" / f"copy {name}")
    found = gather_images(
        list_sources([tmp_path / "in"], "train"), [footage / "2.png"], tmp_path / "frames", 2, 60, []
    )
    assert sorted(path.stem for path in found) == ["00000000", "00000013", "00000025", "00000038", "copy 1"]


@pytest.mark.parametrize(
    ("by_round", "kept"),
    [
        ([(50, 50), (60, 60), (64, 54)], 2),  # the two images disagree on the last two rounds
        ([(50, 50), (60, 60), (58, 56)], 1),
        ([(50, 50), (58, 40)], 0),
    ],
)
def test_the_latest_round_is_kept_unless_it_is_clearly_worse(by_round, kept):
    rows = [
        RoundScore(n, "", "", 0, np.mean(scores), 0, image_scores=scores) for n, scores in enumerate(by_round)
    ]
    assert kept_round(rows).round == kept


def test_a_held_out_image_is_known_in_another_size_and_encoding(tmp_path, footage):
    Image.open(footage / "1.png").resize((256, 192)).save(tmp_path / "copy.jpg", quality=90)
    judges = thumbnail(read_image(footage / "1.png"))[None]
    assert is_among(read_image(tmp_path / "copy.jpg"), judges)
    assert not is_among(read_image(footage / "2.png"), judges)


def test_a_probe_teaches_stuff_that_the_trained_member_has_not_learnt(tmp_path, few, footage, recipe):
    content = read_json(few)
    content["categories"] = [category | {"isthing": 0} for category in content["categories"]]
    data = write_json(shutil.copytree(few.parent, tmp_path / "stuff") / few.name, content)
    changes = {"recycling": {"scales": [], "mirrored_scales": [1.4]}}
    member, teacher, student = wildseg.recycle(
        data, tmp_path / "out", unlabelled=footage, recipes=recipe, rounds=1, steps=1, changes=changes
    ).scores
    assert (member.model, teacher.model, student.model) == ("member-1", "teacher", "member-1")
    assert member.score < 30 and teacher.score > 60


def test_a_recycled_model_keeps_its_base(tmp_path, few, footage, recipe, toy_model):
    wildseg.recycle(
        few, tmp_path / "out", unlabelled=footage, model=toy_model, recipes=recipe, rounds=1, steps=1
    )
    assert wildseg.load(tmp_path / "out").predictors[0].base.classes == wildseg.load(toy_model).classes


def test_the_command_prints_each_round_and_keeps_the_best_single_model(tmp_path, few, footage, recipe):
    unlabelled = shutil.copytree(footage, tmp_path / "footage")
    (unlabelled / "broken.jpg").write_bytes(b"")
    result = run(
        "recycle",
        few,
        "--unlabelled",
        unlabelled,
        "--out",
        tmp_path / "out",
        "--recipe",
        recipe,
        "--steps",
        25,
    )
    assert result.returncode == 1 and "broken.jpg" in result.stderr and "Traceback" not in result.stderr
    rows = read_json(tmp_path / "out/recycling.json")["scores"]
    stages = [(n, name) for n in (0, 1) for name in ("member-1", "member-2", "teacher")] + [(2, "member-1")]
    assert [(row["round"], row["model"]) for row in rows] == stages and rows[-1]["pseudo_labelled"] == 6
    (kept,) = (row for row in rows if row["is_kept"])
    assert kept["model"] == "member-1" and kept["selection_score"] > rows[0]["selection_score"]
    assert (
        f"{kept['score']:.1f}" in result.stdout
        and wildseg.load(tmp_path / "out").segment(footage / "1.png").segments
    )


def test_harmful_labels_leave_the_first_model_in_place(tmp_path, few, footage, recipe, monkeypatch):
    def swapped(evidence, *arguments):
        scene, stuff = pseudo_label(evidence, *arguments), evidence.classes.stuff
        segments = [
            s if s.isthing else replace(s, category=stuff[1 - stuff.index(s.category)])
            for s in scene.segments
        ]
        return replace(scene, segments=tuple(segments))

    monkeypatch.setattr(loop, "pseudo_label", swapped)
    changes = {"recycling.labelled_share": 0, "validation.rounds": 1}
    many = [shutil.copytree(footage, tmp_path / str(number)) for number in range(8)]
    outcome = wildseg.recycle(
        few, tmp_path / "out", unlabelled=many, recipes=recipe, rounds=1, steps=25, changes=changes
    )
    assert outcome.scores[0].is_kept and outcome.scores[-1].score < outcome.scores[0].score
    first = tmp_path / "out/rounds/0/member-1/model.safetensors"
    assert (tmp_path / "out/model.safetensors").read_bytes() == first.read_bytes()


def test_a_run_interrupted_in_every_stage_ends_as_an_unbroken_one(
    tmp_path, few, footage, recipe, monkeypatch
):
    def recycled(name):
        return wildseg.recycle(few, tmp_path / name, unlabelled=footage, recipes=recipe, rounds=1, steps=3)

    whole, calls = recycled("whole"), []

    def failing_after(function):
        def call(*arguments):
            result = function(*arguments)
            calls.append(function.__name__)
            if function.__name__ == "run_session" or calls.count("add") % 3 == 0:
                raise KeyboardInterrupt
            return result

        return call

    monkeypatch.setattr(loop, "run_session", failing_after(loop.run_session))
    monkeypatch.setattr(LabelStore, "add", failing_after(LabelStore.add))
    for _ in range(5):
        with pytest.raises(KeyboardInterrupt):
            recycled("broken")
    assert recycled("broken").scores == whole.scores == recycled("broken").scores
    assert calls == ["run_session"] * 2 + ["add"] * 6 + ["run_session"]
    ours, theirs = (
        load_file(tmp_path / name / "rounds/1/member-1/model.safetensors") for name in ("broken", "whole")
    )
    assert all(np.array_equal(ours[name], theirs[name]) for name in theirs)


def test_mask2former_recycles_beside_a_quick_member(tmp_path, few, footage, recipe, parts):
    settings = tiny(parts)["network"]
    (tmp_path / "queries.toml").write_text(
        f"base = 'video-base'\n[network]\nbackbone = '{settings['backbone']}'\n"
        + "crop = 64\nsize.short_side = 64\n"
        + "".join(f"head.{key} = {value}\n" for key, value in settings["head"].items())
    )
    changes = {
        "schedule.batch_size": 1,
        "sampling.points": 64,
        "recycling": {"scales": [1], "mirrored_scales": [1.2]},
    }
    outcome = wildseg.recycle(
        few,
        tmp_path / "out",
        unlabelled=footage,
        recipes=[tmp_path / "queries.toml", recipe],
        rounds=1,
        steps=2,
        ensemble="max",
        changes=changes,
    )
    assert [(row.model, row.pseudo_labelled) for row in outcome.scores[-2:]] == [
        ("member-1", 6),
        ("member-2", 6),
    ]
    assert (
        read_json(tmp_path / "out/rounds/1/member-1/model.json")["network"]["architecture"] == "vit-adapter"
    )


def test_two_processes_share_the_labelling(tmp_path, few, footage, recipe):
    (tmp_path / "probe.py").write_text(
        "import os, sys, wildseg\n"
        "from wildseg.training.recycling.label_store import LabelStore\n"
        "add = LabelStore.add\n"
        "def noted(self, image, scene):\n"
        "    open(f'{image.stem}.{os.environ[\"RANK\"]}.done', 'x').close()\n"
        "    add(self, image, scene)\n"
        "LabelStore.add = noted\n"
        "_, data, footage, recipe = sys.argv\n"
        "wildseg.recycle(data, 'out', unlabelled=footage, recipes=recipe, rounds=1, steps=2, device='cpu')\n"
    )
    result = torchrun("probe.py", few, footage, recipe, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    images, ranks, _ = zip(*(path.name.split(".") for path in tmp_path.glob("*.done")), strict=True)
    assert sorted(images) == list("123456") and sorted(ranks) == list("000111")
    assert read_json(tmp_path / "out/recycling.json")["scores"][-1]["pseudo_labelled"] == 6


def test_faulty_requests_are_explained_before_any_training(tmp_path, few, footage, recipe):
    for data, options, message in (
        (few, {"unlabelled": tmp_path / "nowhere"}, "no such file"),
        (few, {"unlabelled": few.parent / "images"}, "labelled already"),
        (few, {"unlabelled": footage, "rounds": 0}, "at least one round"),
        (write_shapes(tmp_path / "two", images=2), {"unlabelled": footage}, "too few labelled"),
    ):
        with pytest.raises(WildsegError, match=message):
            wildseg.recycle(data, tmp_path / "out", recipes=recipe, **options)
