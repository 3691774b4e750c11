"""The processor time and memory of `check` in each label format, at two sizes. It needs Linux.

PYTHONPATH=tests python benchmarks/check_growth.py [FORMAT]...

The photos are 64x48 with two objects, so that the cost of finding and pairing files is not hidden.
"""

import re
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import exports

SIZES = (2_000, 20_000)
FORMATS = ("coco", "yolo", "labelme", "voc", "voc_boxes", "cityscapes", "cvat", "masks")
SHAPES = [("car", [(2, 2), (20, 4), (18, 14), (3, 12)]), ("person", [(30, 20), (60, 22), (50, 44)])]


def peak_megabytes() -> float:
    return int(re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6


def cost(folder: Path, images: int) -> tuple[float, float]:
    """Seconds and megabytes, beyond those of the imports."""
    from wildseg import check

    megabytes = peak_megabytes()
    began = time.process_time()
    report = check(folder)
    assert report.classes["car"].instances == images and not report.faults
    return time.process_time() - began, peak_megabytes() - megabytes


def measured(name: str, images: int) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, get_context("spawn")) as fresh:
        getattr(exports, name)(Path(folder), {f"photo{number}": SHAPES for number in range(images)})
        return fresh.submit(cost, Path(folder), images).result()


if __name__ == "__main__":
    print("| Format |", *(f"{images:,} images |" for images in SIZES), "Time | Memory |")
    print("|---" * 5 + "|")
    for name in sys.argv[1:] or FORMATS:
        small, large = (measured(name, images) for images in SIZES)
        costs = (f"{seconds:.1f} s, {megabytes:.0f} MB |" for seconds, megabytes in (small, large))
        growth = (f"{more / less:.1f}x |" for less, more in zip(small, large, strict=True))
        print(f"| {name} |", *costs, *growth, flush=True)
