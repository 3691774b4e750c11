"""Things PQ of `--tile` on 3x3 mosaics, against that of the same photos one by one. Linux only.

python benchmarks/tiles.py DATA [--split val] [--mosaics 5] [--tile-sizes 640 448]
"""

import argparse
import os
import subprocess
import sys
import tempfile
from dataclasses import replace
from itertools import batched
from pathlib import Path

import numpy as np
from PIL import Image

import wildseg
from wildseg import ClassTable, Scene
from wildseg.core.segment import measure
from wildseg.datasets.labels import read_labels
from wildseg.datasets.layouts import open_dataset
from wildseg.media.images import read_image
from wildseg.results.folders import PanopticFolder

ACROSS = 3


def mosaic(scenes: list[Scene]) -> Scene:
    """In rows, each at its own size, so that the seams line up neither with each other nor with tiles."""
    rows = list(batched(scenes, ACROSS, strict=True))
    heights = [max(scene.ids.shape[0] for scene in row) for row in rows]
    width = max(sum(scene.ids.shape[1] for scene in row) for row in rows)
    image = np.full((sum(heights), width, 3), 128, np.uint8)
    ids = np.zeros(image.shape[:2], np.int32)
    segments = {}
    for row, top in zip(rows, np.cumsum([0, *heights]), strict=False):
        left = 0
        for scene in row:
            region = np.s_[top : top + scene.ids.shape[0], left : left + scene.ids.shape[1]]
            image[region] = scene.image
            for segment in scene.segments:
                # A picture has one segment for each class of stuff, and one for each class's crowds.
                key = len(segments) if segment.isthing and not segment.iscrowd else segment.name
                joined = segments.setdefault(key, replace(segment, id=len(segments) + 1))
                ids[region][scene.mask(segment)] = joined.id
            left = region[1].stop
    return Scene(ids, measure(list(segments.values()), ids), image)


def write_truth(folder: Path, scenes: list[Scene], classes: ClassTable) -> None:
    truth = PanopticFolder(folder, classes)
    (folder / "images").mkdir(parents=True)
    entries = []
    for number, scene in enumerate(scenes):
        Image.fromarray(scene.image).save(folder / f"images/{number}.png", compress_level=1)
        entries.append(truth.write_labels(str(number), scene) | {"image": {"file_name": f"{number}.png"}})
    truth.write_index(lambda: entries)


def score(truth: Path, *options: str) -> tuple[float, str]:
    """Things PQ, and a row of the table."""
    out = truth / "".join(("out", *options))
    command = [sys.executable, "-m", "wildseg", "segment", truth / "images", "--out", out, *options]
    usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)[2]
    report = wildseg.evaluate(truth / "panoptic.json", out, resamples=0)
    pq = report["things"].pq
    seconds = usage.ru_utime + usage.ru_stime
    return pq, f"{pq:.1f} | {seconds:.0f} | {usage.ru_maxrss * 1024 / 1e9:.2f}"


def chosen_scenes(data: str, split: str, count: int) -> tuple[list[Scene], ClassTable]:
    dataset = open_dataset(data, split)
    places = np.random.default_rng(0).permutation(len(dataset.samples))[:count]
    samples = [dataset.samples[place] for place in places]
    return [replace(read_labels(s).scene, image=read_image(s.image_path)) for s in samples], dataset.classes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--split", default="val")
    parser.add_argument("--mosaics", type=int, default=5)
    parser.add_argument("--tile-sizes", nargs="+", default=["640"])
    options = parser.parse_args()
    scenes, classes = chosen_scenes(options.data, options.split, options.mosaics * ACROSS**2)
    mosaics = [mosaic(list(group)) for group in batched(scenes, ACROSS**2, strict=True)]
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        write_truth(home / "singles", scenes, classes)
        write_truth(home / "mosaics", mosaics, classes)
        scores = {"Single photos": score(home / "singles"), "Mosaics": score(home / "mosaics")}
        for side in options.tile_sizes:
            scores[f"Mosaics, tiles of {side}"] = score(home / "mosaics", "--tile", "--tile-size", side)
    print("| Input | Things PQ | CPU seconds | Peak GB | PQ kept |\n|---|---|---|---|---|")
    for title, (pq, row) in scores.items():
        print(f"| {title} | {row} | {pq / scores['Single photos'][0]:.0%} |")


if __name__ == "__main__":
    main()
