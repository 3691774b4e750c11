import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from toys import read_json, run, save, write_json

import wildseg
from wildseg import Category, ClassTable, Scene, Segment, WildsegError
from wildseg.datasets.labels import read_labels
from wildseg.datasets.layouts import open_dataset
from wildseg.model.predictor import Predictor
from wildseg.results.folders import PanopticFolder
from wildseg.results.photos import ResultsWriter
from wildseg.support.jobs import claim


@pytest.fixture(scope="module")
def model(toy_model):
    return wildseg.load(toy_model)


@pytest.fixture
def photos(tmp_path, shapes):
    (tmp_path / "photos").mkdir()
    for number, name in enumerate(["007.png", "b.png", "c.png"], 1):
        shutil.copy(shapes / f"images/{number}.png", tmp_path / "photos" / name)
    return tmp_path / "photos"


def test_each_bad_image_gets_one_line_and_the_rest_finish(tmp_path, photos, toy_model):
    (photos / "empty.jpg").touch()
    (photos / "text.jpg").write_text("not a photo")
    (photos / "a-cut.png").write_bytes((photos / "b.png").read_bytes()[:3000])
    result = run("segment", photos, tmp_path / "missing.jpg", "--model", toy_model, "--out", tmp_path / "out")
    named = [re.fullmatch(r"error: .*/(\S+): .+", line)[1] for line in result.stderr.splitlines()]
    assert named == ["missing.jpg", "a-cut.png", "empty.jpg", "text.jpg"]
    assert result.returncode == 1 and "Segmented 3 images (4 failed)" in result.stdout
    assert sorted(path.name for path in (tmp_path / "out/overlay").iterdir()) == ["007.jpg", "b.jpg", "c.jpg"]


def test_results_are_coco_panoptic(tmp_path, photos, model):
    wildseg.segment(photos, tmp_path / "out", model=model)
    content = read_json(tmp_path / "out/panoptic.json")
    assert [entry["image_id"] for entry in content["annotations"]] == [7, "b", "c"]
    assert content["categories"][-1] == {"id": 255, "name": "unknown", "isthing": 1}
    for entry in content["annotations"]:
        ids = np.asarray(Image.open(tmp_path / "out/panoptic" / entry["file_name"])) @ [1, 256, 65536]
        assert np.array_equal(ids, model.segment(photos / entry["file_name"]).ids)
        assert {info["id"] for info in entry["segments_info"]} == set(ids.ravel()) - {0}
        for info in entry["segments_info"]:
            rows, columns = np.nonzero(ids == info["id"])
            assert info["bbox"] == [columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1]
            assert info["area"] == len(rows) and 0 < info["score"] <= 1


def test_a_rerun_does_only_what_is_left(tmp_path, photos, model, monkeypatch):
    calls, real = [], Predictor.decide

    def interrupted(predictor, image, readings):
        calls.append(image)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return real(predictor, image, readings)

    whole = wildseg.segment(photos, tmp_path / "whole", model=model)
    monkeypatch.setattr(Predictor, "decide", interrupted)
    with pytest.raises(KeyboardInterrupt):
        wildseg.segment(photos, tmp_path / "out", model=model)
    assert not (tmp_path / "out/panoptic.json").exists()
    with (tmp_path / "out/.wildseg/journal.jsonl").open("a") as journal:
        journal.write('\n{"name": "c", "sta')
    assert wildseg.segment(photos, tmp_path / "out", model=model).things == whole.things and len(calls) == 4
    assert read_json(tmp_path / "out/panoptic.json") == read_json(tmp_path / "whole/panoptic.json")
    save(photos / "b.png", np.zeros((5, 5, 3)))
    wildseg.segment(photos, tmp_path / "out", model=model)
    assert len(calls) == 5 and Image.open(tmp_path / "out/panoptic/b.png").size == (5, 5)


def test_other_folders_are_left_alone(tmp_path, photos, model):
    with pytest.raises(WildsegError, match="already holds other files"):
        wildseg.segment(photos, photos, model=model)
    assert len(list(photos.iterdir())) == 3
    wildseg.segment(photos, tmp_path / "out", model=model)
    with pytest.raises(WildsegError, match="differs in its inputs"):
        wildseg.segment(photos / "b.png", tmp_path / "out", model=model)
    with (
        claim(tmp_path / "busy", {}),
        ThreadPoolExecutor() as pool,
        pytest.raises(WildsegError, match="another run"),
    ):
        pool.submit(wildseg.segment, photos, tmp_path / "busy", model=model).result()


def test_paths_pictures_and_arrays_agree(model, photos):
    picture = Image.open(photos / "b.png")
    first, *others = map(
        model.segment, (photos / "b.png", str(photos / "b.png"), picture, np.asarray(picture))
    )
    assert first.segments and all(np.array_equal(first.ids, other.ids) for other in others)


@pytest.mark.parametrize("size_hw", [(1, 1), (37, 1001), (513, 257), (3000, 1)])
def test_any_size_gives_a_result_of_that_size(model, size_hw):
    scene = model.segment(np.full((*size_hw, 3), 127, np.uint8))
    assert scene.ids.shape == size_hw == scene.draw().size[::-1]


def test_a_strip_longer_than_jpeg_allows_is_written(tmp_path, model):
    save(tmp_path / "strip.png", np.full((3, 70_000, 3), (90, 150, 240)))
    assert not wildseg.segment(tmp_path / "strip.png", tmp_path / "out", model=model).faults
    assert Image.open(tmp_path / "out/panoptic/strip.png").size == (70_000, 3)


def test_known_only_leaves_unknown_objects_void(model, shapes):
    path = next(path for path in sorted(shapes.glob("images/*")) if model.segment(path).unknowns)
    scene, closed = model.segment(path), model.segment(path, known_only=True)
    assert not closed.unknowns and not closed.ids[scene.mask(scene.unknowns[0])].any()


@given(st.lists(st.integers(1, 2**24 - 1), min_size=1, max_size=6, unique=True), st.integers(0, 2**32))
def test_scenes_survive_writing_and_reading(tmp_path_factory, segment_ids, seed):
    folder, cat = tmp_path_factory.mktemp("results"), Category(0, "../cat", True)
    ids = np.random.default_rng(seed).choice([0, *segment_ids], (5, 7)).astype(np.int32)
    scene = Scene(ids, tuple(Segment(key, cat).measured(ids == key) for key in segment_ids))
    writer = ResultsWriter(PanopticFolder(folder, ClassTable.of([cat])), folder, overlays=False)
    writer.add("a", "", scene)
    writer.results.write_index(lambda: [writer.entry("a", "a.jpg")])
    read = read_labels(open_dataset(folder, "val").samples[0]).scene
    assert np.array_equal(read.ids, ids) and read.segments == scene.segments


def test_guesses_are_written_and_read(tmp_path):
    classes = ClassTable.of([])
    segment = Segment(1, classes.unknown, 0.5, 1, (0, 0, 1, 1), guess="goat", guess_score=0.75)
    folder = PanopticFolder(tmp_path, classes)
    entry = folder.write_labels("a", Scene(np.ones((1, 1), np.int32), (segment,)))
    assert folder.read_scene(entry).segments == (segment,)


def test_faulty_models_are_explained(tmp_path, toy_model):
    folder = shutil.copytree(toy_model, tmp_path / "model")
    (folder / "model.safetensors").write_bytes(b"cut")
    with pytest.raises(WildsegError, match=r"model\.safetensors: cannot be loaded"):
        wildseg.load(folder)
    write_json(folder / "model.json", read_json(folder / "model.json") | {"format_version": 99})
    with pytest.raises(WildsegError, match="upgrade wildseg"):
        wildseg.load(folder)
    with pytest.raises(WildsegError, match="did you mean 'coco'"):
        wildseg.load("cocoa")


def test_missing_weights_give_one_line(tmp_path, photos):
    result = run("segment", photos, "--out", tmp_path / "out", HF_HUB_CACHE=str(tmp_path), HF_HUB_OFFLINE="1")
    assert result.returncode == 1 and len(result.stderr.splitlines()) == 1
    assert re.search(r"error: the weights facebook/dinov2-small .*hf download", result.stderr)


def test_help_and_scoring_do_not_import_torch(tmp_path, shapes):
    for arguments in (["--help"], ["train", "--help"], ["evaluate", shapes, shapes], ["check", shapes]):
        result = run(*arguments, cwd=tmp_path, PYTHONPROFILEIMPORTTIME="1")
        imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
        assert result.returncode == 0 and "typer" in imported and "torch" not in imported
