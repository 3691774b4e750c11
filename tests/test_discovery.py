import shutil

import numpy as np
import pytest
from PIL import Image
from reviewing import Looker
from toys import read_json, run, save
from videos import GREEN, RED, ColourModel, picture, write_video

import wildseg
from wildseg import WildsegError
from wildseg.discovery import grouping


@pytest.fixture
def results(tmp_path):
    """Three bright unknown objects in photos, and two dim ones: in a photo, and throughout a video."""
    for number, colour in enumerate([GREEN, GREEN, GREEN, (0, 150, 0)]):
        save(tmp_path / f"in/{number}.png", picture((colour, 30, 30), (RED, 100, 30)))
    write_video(tmp_path / "in/clip.mp4", [picture(((0, 160, 0), 30 + n, 30)) for n in range(40)])
    return wildseg.segment(tmp_path / "in", tmp_path / "results", model=Looker()).folder


@pytest.mark.parametrize("count", [1, 60, 700])
def test_groups_are_found_without_their_number(count, monkeypatch):
    monkeypatch.setattr(grouping, "_MAX_LINKED", 100)
    random = np.random.default_rng(0)
    kinds = np.minimum(random.geometric(0.4, count), 12)
    embeddings = np.eye(64)[kinds] + 0.05 * random.normal(size=(count, 64))
    groups = grouping.group_embeddings(
        embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True), kinds == 2
    )
    assert len(set(zip(kinds, groups, strict=True))) == len(set(kinds)) == len(set(groups))


def test_a_track_counts_once_and_larger_groups_come_first(results):
    found = wildseg.discover(results, model=Looker())
    assert [sorted(group.objects) for group in found.groups] == [["0#3", "1#3", "2#3"], ["3#3", "clip/2"]]
    assert [group["size"] for group in read_json(found.json)["groups"]] == [3, 2]
    assert Image.open(found.sheet).height > 256


def test_scenes_become_supervisions_detections():
    scene = next(ColourModel().stream([picture((RED, 10, 20), (GREEN, 60, 30))]))
    detections = scene.to_supervision()
    assert detections.xyxy.tolist() == [[10, 20, 34, 44], [60, 30, 84, 54]] and detections.area.tolist() == [
        576,
        576,
    ]
    assert list(detections["class_name"]) == ["red", "unknown"] and detections.tracker_id.tolist() == [1, 3]
    assert (
        len(ColourModel().segment(picture()).to_supervision()) == 0
        and len(scene.to_supervision(stuff=True)) == 3
    )


def pentagons(shapes):
    entries = read_json(shapes / "instances.json")["annotations"]
    return [(shapes / f"images/{e['image_id']}.png", e["bbox"]) for e in entries if e["category_id"] == 5]


def test_a_taught_class_is_found_and_the_old_model_is_left_alone(tmp_path, toy_model, shapes):
    before = {path: path.read_bytes() for path in toy_model.glob("*.*") if path.is_file()}
    photos, boxes = zip(*pentagons(shapes)[:4], strict=True)
    taught = wildseg.teach("pentagon", photos, tmp_path / "taught", model=toy_model, boxes=boxes)
    wildseg.segment(shapes / "panoptic.json", tmp_path / "out", model=taught, overlays=False)
    assert wildseg.evaluate(shapes / "panoptic.json", tmp_path / "out").classes["pentagon"].pq > 40
    assert before == {path: path.read_bytes() for path in before}
    again = wildseg.teach("<b>", [photos[0]], tmp_path / "again", model=taught)
    assert [thing.name for thing in wildseg.load(again).classes.things] == [
        "square",
        "disc",
        "pentagon",
        "<b>",
    ]


def test_the_commands_go_from_a_run_to_a_model(tmp_path, toy_model, shapes):
    wildseg.segment(shapes / "images", tmp_path / "out", model=toy_model, overlays=False)
    assert "contact-sheet.jpg" in run("discover", tmp_path / "out").stdout
    result = run(
        "teach", "pentagon", "--results", tmp_path / "out", "--group", 1, "--out", tmp_path / "model"
    )
    assert result.returncode == 0, result.stderr
    summary = wildseg.segment(
        [path for path, _ in pentagons(shapes)], tmp_path / "after", model=tmp_path / "model"
    )
    assert summary.things["pentagon"] > 2 * summary.unknowns


def test_faulty_lessons_are_explained(tmp_path, toy_model, shapes):
    photo = shapes / "images/1.png"
    for name, options, message in (
        ("sky", {}, "is stuff"),
        ("Unknown", {}, "needs a name"),
        ("x", {"boxes": [[100, 0, 50, 50]]}, "within 128x96"),
        ("x", {"boxes": [[0, 0, 5, 5]] * 2}, "one box for each"),
        ("x", {"masks": [np.zeros((96, 128), bool)]}, "mask is empty"),
        ("x", {"masks": [np.ones((9, 9), bool)]}, "its mask is 9x9"),
        ("x", {"group": 1}, "go together"),
    ):
        with pytest.raises(WildsegError, match=message):
            wildseg.teach(name, [photo], tmp_path / "out", model=toy_model, **options)
    copy = shutil.copytree(toy_model, tmp_path / "copy")
    with pytest.raises(WildsegError, match="choose a new folder"):
        wildseg.teach("x", [photo], copy, model=copy, boxes=[[0, 0, 50, 50]])
