"""One job's photos in batches, and over several processes."""

import numpy as np
import pytest
import torch
from PIL import Image
from toys import read_json, torchrun
from videos import write_video

import wildseg
from wildseg.inference.torch_reader import TorchBoxReader
from wildseg.networks.inputs import full_precision

CUDA = pytest.param(
    "cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
)


@pytest.fixture
def photos(tmp_path, shapes):
    (tmp_path / "photos").mkdir()
    for number in range(1, 8):
        size = (128, 96) if number % 3 else (96, 128)
        Image.open(shapes / f"images/{number}.png").resize(size).save(tmp_path / f"photos/{number}.png")
    return tmp_path / "photos"


@pytest.mark.parametrize("device", ["cpu", CUDA])
def test_batches_of_mixed_sizes_give_the_cpus_single_results(
    tmp_path, photos, toy_model, monkeypatch, device
):
    with full_precision():
        wildseg.segment(photos, tmp_path / "single", model=toy_model, device="cpu")
        monkeypatch.setattr(TorchBoxReader, "batch_size", 4)
        model, batches = wildseg.load(toy_model, device=device), []
        model.members()[0].reader.trunk.register_forward_pre_hook(
            lambda _, inputs: batches.append(len(inputs[0]))
        )
        wildseg.segment(photos, tmp_path / "batched", model=model)
    assert batches == [3, 1, 2, 1]
    assert wildseg.evaluate(tmp_path / "single", tmp_path / "batched", resamples=0)["all"].pq > 98


def test_torchrun_shares_photos_and_videos(tmp_path, photos, toy_model):
    for name in ("a", "b"):
        write_video(photos / f"{name}.mp4", [np.asarray(Image.open(photos / "1.png"))] * 3)
    (photos / "2.png").write_text("broken, and the second process's")
    result = torchrun("-m", "wildseg", "segment", photos, "--model", toy_model, "--out", tmp_path / "shared")
    assert result.returncode and result.stderr.count("2.png: not an image") == 1
    assert (
        result.stdout.count("Segmented") == 1
        and "6 images and 2 videos of 6 frames (1 failed)" in result.stdout
    )
    wildseg.segment(photos, tmp_path / "alone", model=toy_model)
    for index in ("panoptic.json", "a/panoptic.json", "b/panoptic.json"):
        shared, alone = (tmp_path / run / index for run in ("shared", "alone"))
        assert read_json(shared)["images"] == read_json(alone)["images"]
        assert wildseg.evaluate(alone, shared, resamples=0)["all"].pq > 98
    assert (tmp_path / "shared/.wildseg/journal.jsonl").read_text().count('"name"') == 6
