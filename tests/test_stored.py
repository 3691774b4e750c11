"""What each release wrote still opens, whole. See stored/README.md."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from toys import read_json

import wildseg
from wildseg.discovery.catalogue import Catalogue


@pytest.fixture(
    params=sorted(Path(__file__).with_name("stored").glob("*.tar.xz")), ids=lambda path: path.name
)
def stored(request, tmp_path, monkeypatch):
    shutil.unpack_archive(request.param, tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)  # the model names its pretrained parts by relative paths


def test_the_model_gives_the_results_that_it_gave(stored, float32):
    model = wildseg.load("model", device="cpu")
    wildseg.segment("photos", "again", model=model)
    assert [c.name for c in model.classes] == ["square", "disc", "sky", "ground", "taught", "unknown"]
    report = wildseg.evaluate("results/panoptic.json", "again", resamples=0)
    assert report["things"].pq > 97 and report["stuff"].pq > 97


def test_the_results_open_with_their_scenes_tracks_and_edits(stored):
    catalogue = Catalogue(Path("results"))
    assert len(catalogue.pictures) == 4 + 3 and catalogue.unknowns
    for picture in catalogue.pictures:
        scene, path = catalogue.scene(picture), picture.results.labels_path(picture.entry["name"])
        assert np.array_equal(scene.ids, np.asarray(Image.open(path)) @ [1, 256, 65536])
        assert [s.area for s in scene.segments] == [scene.mask(s).sum() for s in scene.segments]
    groups = read_json(Path("results/discovery/groups.json"))["groups"]
    found = wildseg.discover("results", model="model").groups
    assert [(g.name, len(g.objects)) for g in found] == [(g["name"], g["size"]) for g in groups]
    assert found[0].name == "pentagon"


def test_results_with_guesses_and_instances_open(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("stored") / "results/guesses.tar.xz", tmp_path)
    catalogue = Catalogue(tmp_path / "results")
    guesses = {key: (each.guess, each.guess_score) for key, each in catalogue.unknowns.items()}
    assert guesses == {"a#3": ("cone", 0.75), "clip/3": ("cone", 0.75)}
    assert [catalogue.file_name(picture) for picture in catalogue.pictures] == ["a.png", *["clip.mp4"] * 3]
    report = wildseg.evaluate(tmp_path / "results/instances.json", tmp_path / "results", resamples=0)
    assert report["things"].pq == report["unknown"].pq == 100


def test_the_soft_outputs_fuse(stored):
    wildseg.ensemble(["soft", "soft"], "fused")
    assert wildseg.evaluate("soft", "fused", resamples=0)["all"].pq > 90
