import os
import shutil
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from pytest import approx
from test_mask2former import tiny
from toys import read_json, write_json

import wildseg
from wildseg import WildsegError
from wildseg.model.loading import stored_graphs
from wildseg.model.store import open_model
from wildseg.model.views import ImageView
from wildseg.runtime import cache
from wildseg.runtime.graph import Graph, Input, Weights
from wildseg.runtime.int8 import quantised


@pytest.fixture
def compiled(monkeypatch, tmp_path):
    monkeypatch.delenv("WILDSEG_ENGINE")
    monkeypatch.setenv("WILDSEG_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache/graphs"


def settings(network, parts, recipe):
    if network == "resnet":
        return recipe, {"network": {"architecture": "resnet", "backbone": str(parts / "resnet")}}
    changes = tiny(parts, "swin" if network == "whole" else network, False if network == "whole" else 64)
    return "video-base", changes | {"method.name": "dual-decision"}


@pytest.fixture(scope="module")
def toy_export(tmp_path_factory, toy_model):
    return wildseg.export(tmp_path_factory.mktemp("export") / "onnx", model=toy_model)


@pytest.fixture(scope="module", params=["quick", "semantic", "resnet", "vit-adapter", "beit", "whole"])
def model_and_export(request, tmp_path_factory, shapes, parts, recipe):
    if request.param == "quick":
        return request.getfixturevalue("toy_model"), request.getfixturevalue("toy_export")
    folder = tmp_path_factory.mktemp(request.param)
    options = {"recipe": recipe, "unknown": "square,disc,pentagon"}
    if request.param != "semantic":
        options = dict(zip(("recipe", "changes"), settings(request.param, parts, recipe), strict=True))
    model = wildseg.train(shapes / "panoptic.json", folder / "model", steps=2, **options)
    return model, wildseg.export(folder / "onnx", model=model)


def assert_same_candidates(ours, theirs, scores):
    """Near ties may change the order, so each box is paired with the nearest in place and scores."""
    tables = [np.column_stack([each.boxes_xyxy, getattr(each, scores)]) for each in (ours, theirs)]
    assert tables[0].shape == tables[1].shape
    if len(tables[0]):
        partners = np.abs(tables[0][:, None] - tables[1]).max(axis=2).argmin(axis=1)
        assert tables[0] == approx(tables[1][partners], abs=5e-3)
        rows = np.arange(min(len(partners), 8))
        for found, wanted in zip(ours.masks(rows), theirs.masks(partners[rows]), strict=True):
            assert np.abs(found - wanted).max() < 2e-2


def test_an_export_gives_torchs_boxes_probabilities_and_masks(model_and_export, shapes, float32):
    original, exported = (wildseg.load(each, device="cpu").predictors[0] for each in model_and_export)
    original = replace(original, family=exported.family)  # a model of whole images is exported with a crop
    for size in ((128, 96), (75, 170), (300, 20)):
        image = np.asarray(Image.open(shapes / "images/1.png").resize(size))
        ours, theirs = (next(each.read([image], ImageView())).reading for each in (exported, original))
        assert np.abs(ours.pixels.probs - theirs.pixels.probs).max() < 2e-3
        assert_same_candidates(ours.known(), theirs.known(), "class_probs")
        assert_same_candidates(ours.found(), theirs.found(), "objectness")


def test_another_runtime_accepts_an_export_and_it_names_no_path(model_and_export, onnxruntime):
    folder = model_and_export[1]
    for graph in stored_graphs(open_model(folder)):
        session = onnxruntime.InferenceSession(graph.file)
        assert tuple(output.name for output in session.get_outputs()) == graph.outputs
        assert b"site-packages" not in graph.file.read_bytes()


class Scaling(torch.nn.Module):
    def forward(self, values):
        return {"scaled": 1.001 * values}


def scaling_graph(key, loads):
    weights = Weights(lambda: loads.append(key) or Scaling(), detail=key)
    return Graph("scaling", weights, {"values": Input((0,), np.ones(3, np.float32))}, ("scaled",))


def test_the_cache_compiles_once_and_mends_itself(compiled):
    loads = []

    def scaled(key="first"):
        runner = cache.compiled_runners([scaling_graph(key, loads)])["scaling"]
        return runner({"values": np.float32([1000])})["scaled"].tolist() == approx([1001])

    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(scaled, ["first"] * 3)) and len(loads) == 1
    (path,) = compiled.glob("*.blob")
    for damaged in (b"", path.read_bytes()[:-9], path.read_bytes()[:-9] + bytes(range(9))):
        path.unlink()
        path.write_bytes(damaged)
        assert scaled() and scaled()
    assert len(loads) == 4 and scaled("second") and len(loads) == 5


def test_a_fresh_a_cached_and_an_unwritable_cache_give_the_same_bytes(tmp_path, toy_export, shapes, compiled):
    def results(name):
        wildseg.segment(
            sorted((shapes / "images").iterdir())[:6], tmp_path / name, model=toy_export, maps=True
        )
        return [path.read_bytes() for path in sorted((tmp_path / name).glob("[!.]*/*.*"))]

    fresh = results("fresh")
    assert len(list(compiled.glob("*.blob"))) == 6 and fresh == results("cached")
    shutil.rmtree(compiled)
    compiled.write_text("a file is in the way")
    assert len(fresh) >= 24 and fresh == results("unwritable")


def test_no_run_sends_anything_and_a_warm_one_imports_no_torch(tmp_path, toy_model, shapes, compiled):
    script = """
import os, sys
def refuse(event, _):
    if event in ("socket.connect", "socket.getaddrinfo", "urllib.Request", "os.fork"):
        os._exit(3)  # before anything is sent, and from any thread
sys.addaudithook(refuse)
import wildseg
assert wildseg.segment(sys.argv[1], sys.argv[2], model=sys.argv[3], device="cpu").images == 1
print(*sorted({"torch", "transformers", "openvino"} & sys.modules.keys()))
"""
    (home := tmp_path / "home").mkdir()
    env = {key: value for key, value in os.environ.items() if key != "CI" and "TELEMETRY" not in key} | {
        "HOME": str(home)
    }
    for out, imported in (("cold", "openvino torch transformers"), ("warm", "openvino")):
        command = [sys.executable, "-c", script, shapes / "images/1.png", tmp_path / out, toy_model]
        result = subprocess.run(command, env=env, capture_output=True, text=True)
        assert (result.returncode, result.stdout.strip()) == (0, imported), result.stderr
    assert not (home / "intel").exists()


def test_a_damaged_export_is_explained(tmp_path, toy_export):
    folder = shutil.copytree(toy_export, tmp_path / "onnx")
    (folder / "heads.onnx").write_bytes(b"cut")
    with pytest.raises(WildsegError, match="ONNX file cannot be loaded"):
        wildseg.load(folder)


def test_eight_bits_stay_close_to_float(onnxruntime, caplog):
    torch.manual_seed(0)
    layers = [torch.nn.Conv2d(3, 32, 3), torch.nn.ReLU(), torch.nn.Conv2d(32, 32, 3), torch.nn.ReLU()]
    network, image = torch.nn.Sequential(*layers, torch.nn.Conv2d(32, 4, 1)), torch.rand(1, 3, 16, 16)
    onnx = torch.onnx.export(torch.nn.Sequential(network).eval(), (image,), verbose=False).model_proto
    exact = onnx.SerializeToString()
    network.requires_grad_(False)
    tops = {str(place): float(network[:place](image).max()) for place in (2, 4)}
    small, wanted = quantised(exact, tops), network(image).numpy()
    session = onnxruntime.InferenceSession(small)
    error = np.abs(session.run(None, {session.get_inputs()[0].name: image.numpy()})[0] - wanted).max()
    assert 0 < error < 0.1 * wanted.std() and len(small) < 0.6 * len(exact)
    assert quantised(exact, tops | {"9": 1.0}) == exact and "runs more slowly" in caplog.text


def test_a_model_names_its_parts_commits_and_keeps_to_them(tmp_path, shapes, recipe, parts, monkeypatch):
    repo, old, new = tmp_path / "hub/models--someone--dino", "a" * 40, "b" * 40
    shutil.copytree(parts / "dino", repo / "snapshots" / old)
    write_json(repo / "snapshots" / new / "config.json", {})
    (repo / "refs").mkdir()
    (repo / "refs/main").write_text(old)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    model = wildseg.train(
        shapes, tmp_path / "model", recipe=recipe, steps=1, changes={"network.backbone": "someone/dino"}
    )
    assert read_json(model / "model.json")["network"]["backbone"] == f"someone/dino@{old}"
    unpinned = Weights(Scaling, ("someone/dino",))
    before = unpinned.identity()
    (repo / "refs/main").write_text(new)
    assert wildseg.load(model).segment(shapes / "images/1.png").ids.shape == (96, 128)
    assert unpinned.identity() != before


def test_a_reading_is_freed_without_the_garbage_collector(toy_model, shapes):
    predictor = wildseg.load(toy_model, device="cpu").predictors[0]
    photo = np.asarray(Image.open(shapes / "images/1.png"))
    seen = next(predictor.read([photo], ImageView()))
    assert len(predictor.decide(photo, [seen]).objects)
    reading = weakref.ref(seen.reading)
    del seen
    assert reading() is None
