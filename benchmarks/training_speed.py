"""Training steps a second: `quick`, with and without cached features, beside the paper's ResNet-50 recipe.

python benchmarks/training_speed.py DATA

All take the same images, at the same size (at most 640x480), one a step.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import wildseg
from wildseg.training.trainer import Trainer

COMMON = {
    "network.size": {"short_side": 480, "long_side": 640, "pixels": False},
    "sampling": {"short_sides": [], "skip_images_without_objects": False},
    "schedule.batch_size": 1,
    "validation.share": 0,
}


def seconds_a_step(data: Path, out: Path, recipe: str, steps: int, cache: Path) -> float:
    times, real_step = [], Trainer._step

    def timed_step(*arguments: object) -> bool:
        began = time.perf_counter()
        taken = real_step(*arguments)
        times.append(time.perf_counter() - began)
        return taken

    with patch.object(Trainer, "_step", timed_step):
        wildseg.train(data, out, recipe=recipe, steps=steps, changes=COMMON, cache=cache)
    return statistics.median(times[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--steps", type=int, default=10)
    options = parser.parse_args()
    runs = {"ResNet-50": "paper-dual-decision", "quick, first epoch": "quick", "quick, cached": "quick"}
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        seconds = {
            name: seconds_a_step(options.data, root / name, recipe, options.steps, root / "cache")
            for name, recipe in runs.items()
        }
    print("| Recipe | Steps a second | Over ResNet-50 |\n|---|---|---|")
    for name, value in seconds.items():
        print(f"| {name} | {1 / value:.2f} | {seconds['ResNet-50'] / value:.1f} |")


if __name__ == "__main__":
    main()
