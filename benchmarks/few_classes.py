"""A model of a few classes, from 12 photos of each: does it know its own objects, and reject other animals?

python benchmarks/few_classes.py COCO_ROOT --scored ROOT... --classes dog,cat,pizza --out runs/few

The photos come from the first root's train split, with outlines of those classes alone. The classes are
renamed, so that no part can know them by name. Objects that cover 2% of a photo are scored, on the val split
of each --scored root. With --model they are added to that model, whose other classes are scored on the first.
"""

import argparse
import json
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from hotcoco import mask as run_lengths

import wildseg
from wildseg.core.scene import Scene
from wildseg.core.segment import Segment
from wildseg.datasets.labels import read_labels
from wildseg.datasets.layouts import open_dataset
from wildseg.datasets.samples import Sample
from wildseg.metrics.matching import match_segments
from wildseg.metrics.quality import Tally, quality
from wildseg.support.files import digest
from wildseg.training.recipe import parse_change
from wildseg.training.validation import NONE_HIDDEN

PHOTOS = 12
LEAST_SHARE = 0.02
ANIMALS = {"bird", "cat", "dog", "horse", "sheep", "cow", "elephant", "bear", "zebra", "giraffe"}


def large(truth: Scene, names: set[str]) -> list[Segment]:
    least = LEAST_SHARE * truth.ids.size
    return [each for each in truth.segments if each.name in names and each.area >= least and not each.iscrowd]


def showing(samples: tuple[Sample, ...], names: set[str]) -> Iterator[tuple[Sample, Scene]]:
    for sample in sorted(samples, key=lambda sample: digest(sample.image_path.name)):
        if any(annotation.category.name in names for annotation in sample.annotations):
            truth = read_labels(sample).scene
            if large(truth, names):
                yield sample, truth


def write_training_set(root: Path, own_names: dict[str, str], folder: Path) -> Path:
    samples = open_dataset(root, "train").samples
    chosen: dict[Path, Scene] = {}
    for name in own_names:
        fresh = (each for each in showing(samples, {name}) if each[0].image_path not in chosen)
        chosen |= {sample.image_path: truth for _, (sample, truth) in zip(range(PHOTOS), fresh, strict=False)}
    ids = {name: number for number, name in enumerate(own_names, 1)}
    images = []
    annotations = []
    (folder / "images").mkdir(parents=True, exist_ok=True)
    for number, (path, truth) in enumerate(chosen.items()):
        path.copy(folder / "images" / path.name)
        height, width = truth.ids.shape
        images.append({"id": number, "file_name": path.name, "height": height, "width": width})
        for segment in truth.segments:
            if segment.name in ids:
                encoded = run_lengths.encode(np.asfortranarray(truth.ids == segment.id).view(np.uint8))
                annotations.append({
                    "id": len(annotations) + 1, "image_id": number, "category_id": ids[segment.name],
                    "bbox": list(segment.bbox), "iscrowd": int(segment.iscrowd),
                    "segmentation": encoded | {"counts": encoded["counts"].decode()},
                })  # fmt: skip
    categories = [{"id": number, "name": own_names[name]} for name, number in ids.items()]
    path = folder / "instances.json"
    path.write_text(json.dumps({"images": images, "annotations": annotations, "categories": categories}))
    return path


def names_given(scene: Scene, mask: np.ndarray) -> tuple[str, Counter[str]]:
    """The name of the segment that matches the mask at an IoU over 0.5, and each name's share of it."""
    shared = np.bincount(scene.ids[mask], minlength=scene.ids.max() + 1)
    matched = "missed"
    shares: Counter[str] = Counter()
    for segment in scene.segments:
        shares[segment.name] += shared[segment.id] / mask.sum()
        if shared[segment.id] > (segment.area + mask.sum() - shared[segment.id]) / 2:
            matched = segment.name
    return matched, shares


def score(model: wildseg.Model, images: Iterator[tuple[Sample, Scene]], own_names: dict[str, str]) -> None:
    """An animal is taken as soon as own classes cover half of it, whether or not a segment matches it."""
    own: Counter[str] = Counter()
    others: Counter[str] = Counter()
    for sample, truth in images:
        scene = model.segment(sample.image_path)
        for segment in large(truth, {*own_names, *ANIMALS}):
            matched, shares = names_given(scene, truth.ids == segment.id)
            outcome = matched if matched in ("missed", "unknown") else "another class"
            if segment.name in own_names:
                own["right" if matched == own_names[segment.name] else outcome] += 1
            else:
                others["taken" if sum(shares[name] for name in own_names.values()) > 0.5 else outcome] += 1
    for title, counts in {"own objects": own, "other animals": others}.items():
        rates = ", ".join(
            f"{count / counts.total():.0%} {outcome}" for outcome, count in counts.most_common()
        )
        print(f"{counts.total()} {title}: {rates}", flush=True)


def other_classes_pq(model: wildseg.Model, root: Path, left_out: set[str]) -> float:
    dataset = open_dataset(root, "val")
    matches = [
        match_segments(read_labels(sample), model.segment(sample.image_path), NONE_HIDDEN)
        for sample in dataset.samples
    ]
    tally = Tally(matches, dataset.classes.without(left_out), NONE_HIDDEN)
    return quality(tally.counts()[tally.groups["all"]])[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("coco", type=Path)
    parser.add_argument("--classes", default="dog,cat,pizza")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--scored", type=Path, nargs="+", required=True)
    parser.add_argument("--model")
    parser.add_argument("--minutes", type=float)
    parser.add_argument("--steps", type=int)
    parser.add_argument("--cache", type=Path)
    parser.add_argument("--set", type=parse_change, action="append", default=[])
    options = parser.parse_args()
    own_names = {name: f"own {number}" for number, name in enumerate(options.classes.split(","), 1)}
    data = write_training_set(options.coco, own_names, options.out / "data")
    settings = {name: getattr(options, name) for name in ("model", "minutes", "steps", "cache")}
    folder = wildseg.train(data, options.out / "model", changes=dict(options.set), **settings)
    print(f"trained in {time.process_time():.0f} s of processor time", flush=True)
    samples = tuple(sample for root in options.scored for sample in open_dataset(root, "val").samples)
    model = wildseg.load(folder, guess=False)
    score(model, showing(samples, {*own_names, *ANIMALS}), own_names)
    if options.model:
        for title, each in {"before": wildseg.load(options.model, guess=False), "after": model}.items():
            pq = other_classes_pq(each, options.scored[0], set(own_names))
            print(f"PQ of the other classes {title}: {pq:.1f}", flush=True)


if __name__ == "__main__":
    main()
