"""One job's photos in batches, and over several processes."""

from itertools import islice

import numpy as np
import pytest
import torch
from PIL import Image
from toys import read_json, torchrun
from videos import write_video

import wildseg
from wildseg.runtime.devices import choose_device
from wildseg.support.processes import Team, join_team
from wildseg.support.threads import mapped
from wildseg.training.examples import images_per_process, own_draws
from wildseg.training.recipe import load_recipe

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
def test_batches_of_mixed_sizes_give_the_cpus_single_results(tmp_path, photos, toy_model, float32, device):
    wildseg.segment(photos, tmp_path / "single", model=toy_model, device="cpu")
    model, batches = wildseg.load(toy_model, device=device), []
    trunk = model.predictors[0].runners["trunk"]
    for runner in model.predictors[0].runners.values():
        runner.batch_size = 4
    trunk.module.dino.register_forward_pre_hook(lambda module, inputs: batches.append(len(inputs[0])))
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


def test_a_process_has_its_own_gpu_on_any_thread(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setenv("LOCAL_RANK", "6")
    assert list(mapped(choose_device, [None, "cuda"])) == [torch.device("cuda:2")] * 2


@pytest.mark.parametrize(("processes", "share"), [(1, 16), (3, 6), (5, 4), (8, 2), (32, 1)])
def test_processes_take_equal_shares_of_a_batch_and_no_image_twice(processes, share):
    teams = [Team(rank, processes) for rank in range(processes)]
    assert {images_per_process(load_recipe("video-640", {}), team) for team in teams} == {share}
    draws = [draw for team in teams for draw in islice(own_draws(tuple(range(99)), 0, 0, team), share)]
    assert len({index for index, _ in draws}) == processes * share


def test_a_process_waits_days_for_one_that_scores_alone(monkeypatch):
    started = {}
    for name in ("TORCHELASTIC_RUN_ID", "LOCAL_WORLD_SIZE"):
        monkeypatch.setenv(name, "1")
    monkeypatch.setattr("atexit.register", lambda function: None)
    monkeypatch.setattr(torch.distributed, "init_process_group", lambda _, **options: started.update(options))
    monkeypatch.setattr(torch.distributed, "get_rank", lambda: 1)
    monkeypatch.setattr(torch.distributed, "get_world_size", lambda: 2)
    assert join_team() == Team(1, 2) and started["timeout"].days > 1
