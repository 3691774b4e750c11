import io
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image
from pytest import approx
from test_mask2former import tiny

import wildseg
from wildseg import WildsegError
from wildseg.engine import graph_cache, runtime
from wildseg.engine.int8 import quantised
from wildseg.engine.onnx_export import export_graphs
from wildseg.inference.store import open_model
from wildseg.networks.inputs import full_precision
from wildseg.openset.decision import Thresholds

EAGER = Thresholds(known=0.01, reject=0.005, objectness=0.01)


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


@pytest.mark.parametrize("network", ["quick", "semantic", "resnet", "vit-adapter", "beit", "swin", "whole"])
def test_an_export_gives_torchs_outputs_at_two_sizes(
    tmp_path, monkeypatch, network, toy_model, shapes, parts, recipe
):
    monkeypatch.setattr(runtime, "_COARSE_GRAPHS", ())
    if network == "quick":
        model = toy_model
    elif network == "semantic":
        model = wildseg.train(
            shapes / "panoptic.json",
            tmp_path / "model",
            recipe=recipe,
            unknown="square,disc,pentagon",
            steps=2,
        )
    else:
        base, changes = settings(network, parts, recipe)
        model = wildseg.train(
            shapes / "panoptic.json", tmp_path / "model", recipe=base, changes=changes, steps=2
        )
    exported = wildseg.load(wildseg.export(tmp_path / "onnx", model=model)).members()[0].reader
    for path in (tmp_path / "onnx").glob("*.onnx"):  # another runtime must accept them too
        assert onnxruntime.InferenceSession(path).get_outputs()
    with full_precision():
        original = wildseg.load(model, device="cpu").members()[0].reader
        original = replace(
            original, config=exported.config
        )  # a model of whole images is exported with a crop
        for size in ((128, 96), (75, 170)):
            image = np.asarray(Image.open(shapes / "images/1.png").resize(size))
            ours, theirs = exported.read(image), original.read(image)
            assert ours.pixels.probs == approx(theirs.pixels.probs, abs=2e-3)
            found, wanted = ours.candidates(), theirs.candidates()
            assert np.sort(found.objectness) == approx(np.sort(wanted.objectness), abs=5e-3)
            masks = [
                np.sort(r.objects(r.candidates(), EAGER).mask_probs.mean(axis=(1, 2))) for r in (ours, theirs)
            ]
            assert masks[0] == approx(masks[1], abs=5e-3)


def test_the_compiled_engine_agrees_with_torch(toy_model, shapes, compiled, monkeypatch):
    fast = wildseg.load(toy_model, device="cpu")
    monkeypatch.setenv("WILDSEG_ENGINE", "torch")
    slow = wildseg.load(toy_model, device="cpu")
    assert len(list(compiled.glob("*.blob"))) == 6
    classes = [
        [m.segment(shapes / f"images/{n}.png").class_map(list(m.classes)) for n in range(1, 7)]
        for m in (fast, slow)
    ]
    assert np.equal(*classes).mean() > 0.98


def test_the_cache_compiles_once_and_mends_itself(toy_model, compiled):
    onnx, asked = dict(export_graphs(open_model(toy_model), ["masks"])), []

    def graphs(key="first"):
        return graph_cache.cached_graphs({"masks": key}, lambda names: asked.append(names) or onnx.items())

    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(graphs, ["first"] * 3)) and len(asked) == 1
    (path,) = compiled.glob("*.blob")
    for damaged in (b"", path.read_bytes()[:-9], path.read_bytes()[:-9] + bytes(range(9))):
        path.write_bytes(damaged)
        assert graphs() and graphs()
    assert len(asked) == 4 and graphs("second") and len(asked) == 5


def test_a_cache_that_cannot_be_written_only_costs_time(toy_model, shapes, compiled):
    compiled.parent.write_text("a file is in the way")
    assert wildseg.load(toy_model, device="cpu").segment(shapes / "images/1.png").segments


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


def test_a_damaged_export_is_explained(tmp_path, toy_model):
    folder = wildseg.export(tmp_path / "onnx", model=toy_model)
    (folder / "heads.onnx").write_bytes(b"cut")
    with pytest.raises(WildsegError, match="ONNX file cannot be loaded"):
        wildseg.load(folder)


def test_eight_bits_stay_close_to_float():
    torch.manual_seed(0)
    layers = [torch.nn.Conv2d(3, 16, 3), torch.nn.ReLU(), torch.nn.Conv2d(16, 16, 3), torch.nn.ReLU()]
    network, image = torch.nn.Sequential(*layers, torch.nn.Conv2d(16, 4, 1)), torch.rand(1, 3, 16, 16)
    torch.onnx.export(network, (image,), file := io.BytesIO(), dynamo=False)
    tops = [float(network[:end](image).max()) for end in (2, 4)]
    small, wanted = quantised(file.getvalue(), tops), network(image).detach().numpy()
    session = onnxruntime.InferenceSession(small)
    error = np.abs(session.run(None, {session.get_inputs()[0].name: image.numpy()})[0] - wanted).max()
    assert 0 < error < 0.1 * wanted.std() and len(small) < 0.6 * len(file.getvalue())
    assert quantised(file.getvalue(), tops[:1]) == file.getvalue()
