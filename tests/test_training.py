import itertools
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from toys import EAGER_EOPSN, build_network, read_json, run, save, torchrun, write_json, write_shapes

import wildseg
from wildseg import WildsegError
from wildseg.core.grids import WHOLE, stretch_mask
from wildseg.datasets.hidden import HiddenClasses
from wildseg.datasets.labels import read_labels
from wildseg.methods import METHODS, losses
from wildseg.support.processes import Team
from wildseg.training import box_masks
from wildseg.training.corpus import gather_corpus
from wildseg.training.examples import Examples
from wildseg.training.feature_cache import FeatureCache
from wildseg.training.recipe import load_recipe
from wildseg.training.unseen import with_unseen_start


def weights(model):
    return load_file(model / "model.safetensors")


def same_weights(first, second):
    first, second = weights(first), weights(second)
    return first.keys() == second.keys() and all(torch.equal(first[name], second[name]) for name in first)


def test_a_model_learns_its_classes_and_finds_the_hidden_one(tmp_path, toy_model):
    fresh = write_shapes(tmp_path / "data", images=20, seed=1) / "panoptic.json"
    wildseg.segment(fresh, tmp_path / "run", model=toy_model)
    report = wildseg.evaluate(fresh, tmp_path / "run", unknown="pentagon")
    assert report["things"].pq > 60 and report["stuff"].pq > 75 and report["unknown"].pq > 25


def test_the_folder_has_the_model_and_its_curves(toy_model):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    names = {path.name for path in toy_model.iterdir()} - {".wildseg"}
    assert names == {
        "model.json",
        "model.safetensors",
        "exemplars.safetensors",
        "curves.png",
        "history.json",
        "tensorboard",
    }
    scores = EventAccumulator(str(toy_model / "tensorboard")).Reload().Scalars("held_out/selection_score")
    assert [event.step for event in scores] == [60, 120]
    spec = read_json(toy_model / "model.json")
    assert spec["training"]["best"]["selection_score"] == pytest.approx(max(event.value for event in scores))
    assert not (toy_model / ".wildseg/features").exists()


def test_the_best_checkpoint_is_kept(tmp_path, shapes, recipe, monkeypatch):
    selection_scores, seen = iter([50.0, 10.0]), []

    def validate(predictor, images):
        seen.append(predictor.runners["heads"].module.locator.geometry.weight.clone())
        return {"selection_score": next(selection_scores), "images": len(list(images))}

    monkeypatch.setattr("wildseg.training.trainer.validate", validate)
    kept = weights(wildseg.train(shapes, tmp_path, recipe=recipe, steps=4))["locator.geometry.weight"]
    assert torch.equal(kept, seen[0]) and not torch.equal(kept, seen[1])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("network", ["quick", "resnet"])
def test_every_method_trains_on_either_network(tmp_path, shapes, recipe, parts, method, network):
    changes = {"method.name": method, "method.eopsn.start": 0, "method.eopsn.cluster_every": 1}
    if network == "resnet":
        recipe = f"paper-{method}"
        changes |= {
            "network": {"backbone": str(parts / "resnet"), "size": {"short_side": 64}, "proposals": 10},
            "sampling": {"short_sides": [64, 96], "rois": 8, "masks": 1},
            "schedule": {"batch_size": 2, "images_per_pass": 1},
        }
    model = wildseg.train(shapes, tmp_path, recipe=recipe, unknown="pentagon", steps=2, changes=changes)
    assert read_json(model / "model.json")["training"]["skipped_steps"] == 0
    terms = next(point for point in read_json(model / "history.json") if "loss/class" in point)
    assert ("loss/objectness" in terms) == (method == "dual-decision") and terms["loss/class"] > 0
    assert wildseg.load(model).segment(shapes / "images/1.png").ids.shape == (96, 128)


@pytest.mark.parametrize("kind", ["panoptic", "instances", "boxes"])
def test_hiding_a_class_equals_deleting_its_annotations(tmp_path, shapes, recipe, kind):
    data = shutil.copytree(shapes, tmp_path / "data")
    content = read_json(data / f"{kind}.json")
    content["annotations"] = [entry for entry in content["annotations"] if entry.get("category_id") != 5]
    for entry in content["annotations"] if kind == "panoptic" else ():
        ids = np.array(Image.open(data / "panoptic" / entry["file_name"]))
        for info in [info for info in entry["segments_info"] if info["category_id"] == 5]:
            ids[ids[..., 0] == info["id"]] = 0
            entry["segments_info"].remove(info)
        save(data / "panoptic" / entry["file_name"], ids)
    write_json(data / f"{kind}.json", content)
    options = {"recipe": recipe, "steps": 5}
    hidden = wildseg.train(shapes / f"{kind}.json", tmp_path / "hidden", unknown="pentagon", **options)
    deleted = wildseg.train(data / f"{kind}.json", tmp_path / "deleted", **options)
    assert same_weights(hidden, deleted)
    specs = [read_json(model / "model.json") for model in (hidden, deleted)]
    assert all(specs[0][key] == specs[1][key] for key in ("classes", "thresholds"))


@pytest.mark.parametrize("method", ["dual-decision", "eopsn"])
def test_a_killed_run_resumes_to_the_same_weights(tmp_path, shapes, recipe, method):
    changes = ["schedule.checkpoint_seconds=0", f"method.name={method}"]
    changes += [f"method.eopsn.{key}={value}" for key, value in EAGER_EOPSN.items()]
    command = [
        "train",
        shapes,
        "--recipe",
        recipe,
        "--unknown",
        "pentagon",
        "--steps",
        24,
        *(f"--set={c}" for c in changes),
    ]
    checkpoint = tmp_path / "killed/checkpoint.pt"
    with subprocess.Popen(
        [sys.executable, "-m", "wildseg", *map(str, command), "--out", checkpoint.parent]
    ) as victim:
        while not checkpoint.exists() or torch.load(checkpoint)["record"]["step"] < 13:
            assert victim.poll() is None
            time.sleep(0.05)
        victim.kill()
    assert not (checkpoint.parent / "model.json").exists()
    assert method != "eopsn" or torch.load(checkpoint)["method"]["exemplars"]
    assert "Resuming at step" in run(*command, "--out", checkpoint.parent).stderr
    assert run(*command, "--out", tmp_path / "unbroken").returncode == 0
    assert same_weights(checkpoint.parent, tmp_path / "unbroken")


def test_two_processes_stay_in_step_and_see_different_data(tmp_path, shapes, recipe):
    script = Path(__file__).with_name("distributed_probe.py")
    result = torchrun(script, shapes, recipe, tmp_path)
    assert result.returncode == 0, result.stderr
    first, second = (read_json(tmp_path / f"rank{rank}.json") for rank in (0, 1))
    assert first["weights"] == second["weights"] and len(set(first["weights"])) == 8
    assert len({*first["samples"], *second["samples"]}) == 32
    assert first["exemplars"] == second["exemplars"] != {}
    assert read_json(tmp_path / "model/model.json")["training"]["steps"] == 8


def test_the_seed_decides_the_run_and_the_cache_and_workers_do_not(tmp_path, shapes, recipe):
    def train(name, **options):
        return wildseg.train(shapes, tmp_path / name, recipe=recipe, steps=3, **options)

    plain = train("plain")
    assert same_weights(plain, train("live", changes={"cache_gb": 0, "sampling.loader_workers": 1}))
    assert not same_weights(plain, train("other", seed=1))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_loader_workers_hold_no_files_and_no_shared_memory(shapes, recipe):
    settings = load_recipe(recipe, {"sampling.loader_workers": 4, "sampling.crop": 64})
    corpus = gather_corpus([shapes], "train", None, settings)
    examples = Examples(corpus, settings, build_network(settings, corpus.classes), None, torch.device("cpu"))
    open_files = len(os.listdir("/proc/self/fd"))  # noqa: PTH208
    held = [example for batch in itertools.islice(examples.batches(0, Team()), 180) for example in batch]
    assert len(held) == 360 and not any(example.targets.semantic.is_shared() for example in held)
    assert len(os.listdir("/proc/self/fd")) < open_files + 20  # noqa: PTH208


def test_kinds_of_labels_mix_and_an_empty_image_trains(tmp_path, shapes, recipe):
    save(tmp_path / "masked/images/blank.png", np.zeros((40, 50, 3)))
    save(tmp_path / "masked/masks/blank.png", np.full((40, 50), 255))
    write_json(tmp_path / "masked/classes.json", {"1": "road"})
    data = [shapes / "instances.json", shapes / "boxes.json", tmp_path / "masked"]
    spec = read_json(wildseg.train(data, tmp_path / "model", recipe=recipe, steps=20) / "model.json")
    assert [category["name"] for category in spec["classes"]["known"]] == [
        "square",
        "disc",
        "pentagon",
        "road",
    ]
    assert spec["training"]["skipped_steps"] == 0
    with pytest.raises(WildsegError, match=r"no pixel is labelled: masks such as .*blank\.png hold only"):
        wildseg.train(tmp_path / "masked", tmp_path / "alone", recipe=recipe, steps=2)


def test_corrected_masks_are_noticed_and_omissions_are_told(tmp_path, recipe, caplog):
    save(tmp_path / "data/images/a.png", np.zeros((40, 50, 3)))
    save(tmp_path / "data/masks/a.png", np.ones((40, 50)))
    write_json(tmp_path / "data/classes.json", {"1": "road"})
    model = wildseg.train(tmp_path / "data", tmp_path / "model", recipe=recipe, steps=1)
    (omission,) = read_json(model / "model.json")["training"]["omissions"]
    assert "Too few images" in omission and omission in caplog.text
    save(tmp_path / "data/masks/a.png", np.tri(40, 50))
    with pytest.raises(WildsegError, match="differs in its data"):
        wildseg.train(tmp_path / "data", model, recipe=recipe, steps=1)


def test_outlines_of_stuff_alone_train_through_a_pass_without_any(tmp_path, shapes, recipe):
    content = read_json(shapes / "instances.json")
    (tmp_path / "images").symlink_to(shapes / "images")
    stuff = [category | {"isthing": 0} for category in content["categories"]]
    data = write_json(
        tmp_path / "stuff.json", content | {"categories": stuff, "annotations": content["annotations"][:1]}
    )
    model = wildseg.train(data, tmp_path / "model", recipe=recipe, steps=2, changes={"validation.share": 0})
    assert read_json(model / "model.json")["training"]["skipped_steps"] == 0


def test_a_roots_own_validation_split_is_held_out(tmp_path, shapes, recipe):
    content = read_json(shapes / "instances.json")
    for split, images in (("train", content["images"][:30]), ("valid", content["images"][30:35])):
        shutil.copytree(shapes / "images", tmp_path / split)
        outlines = [a for a in content["annotations"] if a["image_id"] in {image["id"] for image in images}]
        if split == "train":  # a class of the validation split alone is not scored
            outlines = [outline for outline in outlines if outline["category_id"] != 5]
        write_json(
            tmp_path / split / "_annotations.coco.json", content | {"images": images, "annotations": outlines}
        )
    corpus = gather_corpus([tmp_path], "train", None, load_recipe(recipe, {}))
    assert len(corpus.training) == 30 and {s.image_id for s in corpus.held_out} == {31, 32, 33, 34, 35}
    assert {a.category.name for s in corpus.held_out for a in s.annotations} == {"square", "disc"}
    corpus = gather_corpus([tmp_path], "train", None, load_recipe(recipe, {"validation.own_split": False}))
    assert (len(corpus.training), len(corpus.held_out)) == (27, 3)


def test_with_hidden_classes_a_start_is_used_or_refused(tmp_path, shapes, recipe):
    def train(name, unknown, **changes):
        changes |= {"validation.share": 0, "exemplars": 0}
        return wildseg.train(
            shapes, tmp_path / name, recipe=recipe, unknown=unknown, steps=1, changes=changes
        )

    first = train("first", "disc")
    second = train("second", "disc", start_from=str(first))
    assert read_json(second / "model.json")["training"]["started_from"] == "first"
    for start in (str(first), "coco"):
        with pytest.raises(WildsegError, match="may have seen the hidden class 'square'"):
            train("third", "square", start_from=start)
    settings = load_recipe("quick", {})
    assert with_unseen_start(settings, HiddenClasses(frozenset({"disc"})), None).start_from is None


def test_only_class_agnostic_heads_are_inherited(tmp_path, shapes, recipe, toy_model):
    changes = {"start_from": str(toy_model), "schedule.learning_rate": 0}
    heir = weights(wildseg.train(shapes, tmp_path, recipe=recipe, steps=1, changes=changes))
    differing = {
        name.split(".")[0] for name, value in weights(toy_model).items() if not torch.equal(value, heir[name])
    }
    assert differing == {"classifier", "stuff", "stuff_detail", "presence"}


def test_boxes_alone_leave_inherited_masks_as_they_are(tmp_path, shapes, recipe, toy_model):
    options = {"recipe": recipe, "steps": 3}
    heir = wildseg.train(
        shapes / "boxes.json", tmp_path / "heir", changes={"start_from": str(toy_model)}, **options
    )
    kept = {
        name.split(".")[0]
        for name, value in weights(heir).items()
        if torch.equal(value, weights(toy_model)[name])
    }
    assert kept == {"masks", "finder"}
    orphan = wildseg.train(shapes / "boxes.json", tmp_path / "orphan", **options)
    assert any("loss/mask" in point for point in read_json(orphan / "history.json"))


def test_repeated_nans_stop_the_run_and_it_resumes(tmp_path, shapes, recipe, monkeypatch):
    monkeypatch.setattr(losses, "box_loss", lambda deltas, *_: deltas.sum() * torch.nan)
    with pytest.raises(WildsegError, match="not finite in 5 steps"):
        wildseg.train(shapes, tmp_path, recipe=recipe, steps=7)
    monkeypatch.undo()
    training = read_json(wildseg.train(shapes, tmp_path, recipe=recipe, steps=7) / "model.json")["training"]
    assert (training["steps"], training["skipped_steps"]) == (7, 5)
    assert all(value.isfinite().all() for value in weights(tmp_path).values())


def test_minutes_bound_the_run_and_too_few_leave_the_folder_free(tmp_path, shapes, recipe, monkeypatch):
    ticks = itertools.count()  # a clock that moves a second at each look
    monkeypatch.setattr("wildseg.training.budget.time", SimpleNamespace(monotonic=lambda: next(ticks)))
    monkeypatch.setattr("wildseg.training.run.time", SimpleNamespace(monotonic=lambda: next(ticks)))
    with pytest.raises(WildsegError, match="give more --minutes"):
        wildseg.train(shapes, tmp_path, recipe=recipe, minutes=0.01)
    training = read_json(wildseg.train(shapes, tmp_path, recipe=recipe, minutes=2) / "model.json")["training"]
    assert training["steps"] > 10 and 1.5 < training["minutes"] <= 2
    assert "Too few held-out segments to calibrate the known threshold" in training["omissions"]


def test_a_finished_model_is_never_overwritten(shapes, recipe, toy_model):
    written = (toy_model / "model.safetensors").stat().st_mtime_ns
    wildseg.train(shapes / "panoptic.json", toy_model, recipe=recipe, unknown="pentagon", steps=120)
    with pytest.raises(WildsegError, match="differs in its data"):
        wildseg.train(shapes / "instances.json", toy_model, recipe=recipe, unknown="pentagon", steps=120)
    assert (toy_model / "model.safetensors").stat().st_mtime_ns == written


def test_a_detector_cannot_be_given_hidden_classes(tmp_path, shapes):
    with pytest.raises(WildsegError, match="detector"):
        wildseg.train(shapes, tmp_path, recipe="coco", unknown="pentagon")


def test_the_cache_keeps_its_bound_and_survives_damage(tmp_path):
    cache, computed = FeatureCache(tmp_path, max_bytes=11_000), []

    def get(number):
        def compute():
            computed.append(number)
            return {"maps": torch.full((1000,), float(number))}

        return cache.get(str(number), compute)["maps"][0]

    assert [get(number) for number in (1, 2, 3, 1, 2, 3)] == [1, 2, 3, 1, 2, 3] and computed == [1, 2, 3, 3]
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) <= 11_000
    for path in tmp_path.iterdir():
        path.write_bytes(b"damaged")
    assert get(1) == 1


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_cuda_agrees_with_the_cpu(toy_model, shapes):
    cpu, cuda = (
        wildseg.load(toy_model, device=name).segment(shapes / "images/1.png") for name in ("cpu", "cuda")
    )
    assert sorted(s.name for s in cpu.segments) == sorted(s.name for s in cuda.segments)
    assert ((cpu.ids > 0) == (cuda.ids > 0)).mean() > 0.98


def test_a_mask_teacher_turns_boxes_into_cached_masks(tmp_path, shapes, recipe, monkeypatch):
    calls = []

    class Colours:
        """Its readings: all of the image, what has the colour of the box's middle, and nothing."""

        def __init__(self, name, device):
            pass

        def logits(self, image, boxes):
            calls.append(len(boxes))
            middles = ((boxes[:, :2] + boxes[:, 2:]) / 2 * image.shape[1::-1]).astype(int)
            alike = [30 - np.abs(image - image[y, x].astype(np.float32)).max(axis=2) for x, y in middles]
            inside = [stretch_mask(np.ones((2, 2), "f"), box, WHOLE, 128)[::4].repeat(3, 0) for box in boxes]
            return np.float32(
                [[a * 0 + 1, np.minimum(a, i - 0.5), a * 0 - 1] for a, i in zip(alike, inside, strict=True)]
            )

    monkeypatch.setattr(box_masks, "SamRefiner", Colours)
    settings = load_recipe(recipe, {"mask_teacher": "sam", "validation.share": 0})
    boxed, true = (
        gather_corpus([shapes / name], "train", None, settings) for name in ("boxes.json", "instances.json")
    )
    for _ in range(2):
        taught = box_masks.with_drawn_masks(boxed, settings, tmp_path, Team(), torch.device("cpu"), [])
    assert calls == [2] * 40 and boxed.has_only_boxes and not taught.has_only_boxes
    agreement = [
        np.mean(
            [
                read_labels(a).scene.ids == read_labels(b).scene.ids
                for a, b in zip(c.training, true.training, strict=True)
            ]
        )
        for c in (boxed, taught)
    ]
    assert agreement[0] < 0.96 < agreement[1]


def test_classes_listed_in_another_order_give_the_same_model(tmp_path, shapes, recipe):
    content = read_json(shapes / "instances.json")
    (tmp_path / "data").mkdir()
    (tmp_path / "data/images").symlink_to(shapes / "images")
    turned = write_json(
        tmp_path / "data/instances.json", content | {"categories": content["categories"][::-1]}
    )
    first, second = (
        wildseg.train(data, tmp_path / name, recipe=recipe, steps=2)
        for name, data in (("first", shapes / "instances.json"), ("second", turned))
    )
    assert same_weights(first, second) and wildseg.load(first).classes == wildseg.load(second).classes
