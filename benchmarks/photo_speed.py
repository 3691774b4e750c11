"""Time a warm call on one 640x480 photo, from file to panoptic result, beside transformers' EoMT-S at 640.

python benchmarks/photo_speed.py [PHOTO]

The peer runs as shipped, in float32, with its processor. Its weights are random, which times the same.
"""

import argparse
import itertools
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch
from PIL import Image
from transformers import EomtConfig, EomtForUniversalSegmentation, EomtImageProcessor

import wildseg

SIZE = (640, 480)


def eomt_small(*, post_process: bool) -> Callable[[Path], object]:
    config = EomtConfig(
        hidden_size=384, num_hidden_layers=12, num_attention_heads=6, image_size=640, patch_size=16,
        num_blocks=3, num_queries=200, num_labels=133,
    )  # fmt: skip
    model = EomtForUniversalSegmentation(config).eval()
    model.attn_mask_probs.zero_()  # as in its trained checkpoints, which skip the masked attention
    processor = EomtImageProcessor(size={"shortest_edge": 640, "longest_edge": 640}, do_pad=True)

    @torch.inference_mode()
    def segment(path: Path) -> object:
        image = Image.open(path).convert("RGB")
        outputs = model(**processor(images=image, return_tensors="pt"))
        if not post_process:
            return outputs
        return processor.post_process_panoptic_segmentation(outputs, target_sizes=[image.size[::-1]])

    return segment


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "photo", type=Path, nargs="?", default=Path(__file__).parents[1] / "examples/astronaut.jpg"
    )
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--peer-once", action="store_true", help="be a minimal EoMT-S script, and exit")
    options = parser.parse_args()
    if options.peer_once:
        eomt_small(post_process=True)(options.photo)
        return

    runners = {
        "wildseg coco": wildseg.load(device="cpu").segment,
        "EoMT-S": eomt_small(post_process=True),
        "EoMT-S, without post-processing": eomt_small(post_process=False),
    }
    times: dict[str, list[float]] = {name: [] for name in runners}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "photo.jpg"
        Image.open(options.photo).convert("RGB").resize(SIZE).save(path, quality=92)
        for _ in range(2 + options.rounds):  # in turn, so that all meet the same conditions
            for name, runner in runners.items():
                began = time.perf_counter()
                runner(path)
                times[name].append(1000 * (time.perf_counter() - began))
        processes = {
            "wildseg segment": lambda n: ["-m", "wildseg", "segment", path, "--out", f"{folder}/{n}"],
            "a minimal EoMT-S script": lambda _: [__file__, path, "--peer-once"],
        }
        seconds: dict[str, list[float]] = {name: [] for name in processes}
        for number, (name, arguments) in itertools.product(range(3), processes.items()):
            began = time.perf_counter()
            subprocess.run([sys.executable, *arguments(number)], check=True, capture_output=True)
            seconds[name].append(time.perf_counter() - began)
    for name, taken in seconds.items():
        print(f"The whole process, {name}: {statistics.median(taken):.1f} s")
    ours = statistics.median(times["wildseg coco"][2:])
    print("| Model | Median, ms | Range, ms | Time over wildseg's |\n|---|---|---|---|")
    for name, (_, _, *warm) in times.items():
        median = statistics.median(warm)
        print(f"| {name} | {median:.0f} | {min(warm):.0f} to {max(warm):.0f} | {median / ours:.2f} |")


if __name__ == "__main__":
    main()
