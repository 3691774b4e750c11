"""The `coco` model itself. These tests download its pretrained parts once."""

import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from toys import read_json, run

import wildseg
from wildseg import WildsegError
from wildseg.model.store import open_model
from wildseg.training.recipe import load_recipe

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module", autouse=True)
def default_engine():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("WILDSEG_ENGINE")
        yield


@pytest.fixture(scope="module")
def coco(default_engine):
    try:
        return wildseg.load()
    except WildsegError as error:
        if "could not be downloaded" not in str(error):
            raise
        pytest.skip(str(error))


def test_the_shipped_model_is_small_and_follows_its_recipe():
    model, recipe = open_model("coco"), load_recipe("coco", {})
    assert sum(path.stat().st_size for path in model.folder.iterdir()) < 20e6
    assert (
        model.spec.network.pinned() == recipe.network.pinned()
        and model.spec.training["steps"] == recipe.schedule.steps
    )
    assert replace(model.spec.method, eopsn=recipe.method.eopsn) == recipe.method
    calibrated = {
        name: getattr(model.spec.thresholds, name)
        for name in ("known", "objectness", "stuff_score", "stuff_share")
    }
    assert model.spec.thresholds == replace(recipe.thresholds, **calibrated)


def test_the_examples_show_a_known_object_stuff_and_unknown_objects(coco):
    astronaut = coco.segment(ROOT / "examples/astronaut.jpg")
    rocket = wildseg.load(unknown_threshold=0.4).segment(ROOT / "examples/rocket.jpg")  # it scores just 0.45
    for scene, x, y, name in (
        (astronaut, 200, 350, "person"),
        (astronaut, 410, 170, "unknown"),
        (rocket, 322, 230, "unknown"),
        (rocket, 250, 60, "sky-other-merged"),
    ):
        assert [segment.name for segment in scene.segments if segment.id == scene.ids[y, x]] == [name]


def test_a_large_photo_gives_what_a_small_one_gives(coco):
    photo = Image.open(ROOT / "examples/astronaut.jpg")
    small, large = (coco.segment(photo.resize((side, side))) for side in (512, 3072))
    assert [s.name for s in small.segments] == [s.name for s in large.segments]
    assert (small.ids == large.ids[3::6, 3::6]).mean() > 0.97


def test_torch_in_float32_agrees_with_the_engine_and_trains(coco, monkeypatch, tmp_path, shapes, recipe):
    usual = coco.segment(ROOT / "examples/astronaut.jpg")
    monkeypatch.setenv("WILDSEG_ENGINE", "torch")
    monkeypatch.setattr("wildseg.runtime.devices.has_bfloat16", lambda device: False)
    plain = wildseg.load(device="cpu").segment(ROOT / "examples/astronaut.jpg")
    assert (usual.ids == plain.ids).mean() > 0.98
    model = wildseg.train(shapes, tmp_path, recipe=recipe, steps=2)
    assert read_json(model / "model.json")["training"]["skipped_steps"] == 0


def test_the_python_example_of_the_docs_runs(coco, monkeypatch, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(wildseg, "load", lambda: coco)
    names = {}
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs/photos.md").read_text(), re.DOTALL)[1], names)
    assert names["overlay"].size == (512, 512) and np.any(names["masks"])


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_photo_needs_under_2_5_gb_and_no_network(coco, tmp_path):
    Image.open(ROOT / "examples/rocket.jpg").resize((640, 480)).save(tmp_path / "photo.jpg")
    script = """
import pathlib, sys
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and sys.exit(event))
import wildseg
assert wildseg.segment("photo.jpg", "out", device="cpu").images == 1
print(pathlib.Path("/proc/self/status").read_text())
"""
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0 and not result.stderr
    assert 1024 * int(re.search(r"VmHWM:\s+(\d+) kB", result.stdout)[1]) < 2.5e9


def test_quick_starts_from_it_unless_classes_are_hidden(coco, tmp_path, shapes):
    for name, unknown in (("coco", None), (None, "pentagon")):
        out, changes = tmp_path / str(name), {"validation.share": 0, "schedule.batch_size": 1}
        wildseg.train(shapes / "instances.json", out, unknown=unknown, steps=1, changes=changes)
        assert read_json(out / "model.json")["training"]["started_from"] == name


def test_an_unfamiliar_animal_is_unknown_and_can_be_taught(coco, shared_data, tmp_path):
    def animal(model, clip, number):
        frame, mask = (
            sorted((shared_data / "davis" / clip / kind).iterdir())[number] for kind in ("frames", "masks")
        )
        scene = model.segment(frame)
        main = np.bincount(scene.ids[np.asarray(Image.open(mask)) > 0]).argmax()
        return next((segment.name for segment in scene.segments if segment.id == main), None)

    assert "unknown" in [animal(coco, "camel", number) for number in (10, 20, 30)]
    examples = sorted((shared_data / "davis/camel/frames").iterdir())[:3]
    taught = wildseg.load(wildseg.teach("camel", examples, tmp_path / "model", model=coco))
    assert [animal(taught, clip, 30) for clip in ("camel", "dog")] == ["camel", "dog"]
    assert animal(taught, "goat", 30) != "camel"


def test_pq_on_the_coco_sample(coco, shared_data, tmp_path):
    assert run("segment", shared_data / "coco", "--out", tmp_path, "--no-overlays").returncode == 0
    scores = json.loads(run("evaluate", shared_data / "coco", tmp_path, "--json").stdout)
    assert scores["images"] == 113 and scores["all"]["pq"] >= 40  # processors differ a little
