"""`train` and `recycle` as commands; training steps; and pseudo-labelling."""

import statistics
import time
from collections.abc import Callable
from pathlib import Path
from unittest.mock import patch

from timing import print_command, print_command_head, print_head, print_row, seconds

import wildseg
from wildseg.media.images import read_image
from wildseg.training.feature_cache import FeatureCache

# So that all recipes take the same images, at the same size, one a step.
COMMON = {
    "network.size": {"short_side": 480, "long_side": 640, "pixels": False},
    "sampling": {"short_sides": [], "skip_images_without_objects": False},
    "schedule.batch_size": 1,
    "validation.share": 0,
    "exemplars": 0,
}
BRIEF = (
    "--steps",
    5,
    "--set",
    "exemplars=0",
    "--set",
    "validation.max_images=4",
    "--set",
    "validation.rounds=1",
)


def median_call(owner: type, name: str, run: Callable[[], object]) -> float:
    """Of a method's calls during `run`, less the first."""
    times, real = [], getattr(owner, name)

    def timed(*arguments: object, **options: object) -> object:
        began = time.perf_counter()
        result = real(*arguments, **options)
        times.append(time.perf_counter() - began)
        return result

    with patch.object(owner, name, timed):
        run()
    return statistics.median(times[1:])


def print_tables(data: Path, scratch: Path) -> None:
    from wildseg.runtime.devices import choose_device
    from wildseg.training.recipe import load_recipe
    from wildseg.training.recycling.teacher import Teacher, pseudo_label, teacher_views
    from wildseg.training.trainer import Trainer

    coco, photos = data / "coco-instances", sorted((data / "coco-boxes").rglob("*.jpg"))
    print_command_head()
    print_command("5 steps, 406 images", "train", coco, *BRIEF, "--out", scratch / "small")
    print_command(
        "5 steps, 1,606 images", "train", coco, data / "coco-boxes", *BRIEF, "--out", scratch / "large"
    )
    for count in (4, 40):
        unlabelled = [f"--unlabelled={path}" for path in photos[:count]]
        out = scratch / f"recycled{count}"
        print_command(
            f"one round of 5 steps, {count} unlabelled images",
            "recycle",
            coco,
            *unlabelled,
            *BRIEF,
            "--rounds",
            1,
            "--out",
            out,
        )

    print_head("Work on one image", "Seconds")
    runs = {
        "A step of `paper-dual-decision` (ResNet-50)": "paper-dual-decision",
        "A step of `quick`, while it fills its cache": "quick",
        "A step of `quick`, cached": "quick",
    }
    for place, (title, recipe) in enumerate(runs.items()):
        options = {"recipe": recipe, "steps": 8, "changes": COMMON, "cache": scratch / "cache"}
        taken = median_call(Trainer, "_step", lambda: wildseg.train(coco, scratch / str(place), **options))  # noqa: B023
        print_row(title, f"{taken:.2f}")
    settings = load_recipe("quick", {}).recycling
    no_cache = FeatureCache(scratch / "no-cache", 0)
    teacher = Teacher.of([scratch / "small"], teacher_views(settings), "mean", choose_device("cpu"), no_cache)

    def label(path: Path) -> None:
        evidence = teacher.predict(read_image(path), keeps_doubtful=True)
        pseudo_label(evidence, teacher.thresholds, settings.threshold, (480, 640))

    print_row(
        "Pseudo-labels from one member, in two views",
        f"{statistics.median(seconds(label, path) for path in photos[:6]):.2f}",
    )
