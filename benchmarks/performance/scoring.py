"""`evaluate` and `check` on small and large data, and PQ beside hotcoco's and torchmetrics'."""

import itertools
import json
import time
from collections.abc import Callable
from pathlib import Path

from timing import print_command, print_command_head, print_head, print_row, seconds

import wildseg
from wildseg.datasets.labels import read_labels
from wildseg.datasets.layouts import open_dataset


def repeated(source: Path, folder: Path, count: int) -> Path:
    """A panoptic data set of `count` images, whose PNGs are links to the source's."""
    content, pngs = json.loads(source.read_bytes()), folder / "panoptic"
    pngs.mkdir(parents=True)
    entries = sorted(content["annotations"], key=lambda entry: entry["image_id"])
    content["images"], content["annotations"] = [], []
    for number, entry in enumerate(itertools.islice(itertools.cycle(entries), count)):
        (pngs / f"{number}.png").symlink_to(source.with_suffix("") / entry["file_name"])
        content["images"].append({"id": number, "file_name": f"{number}.jpg"})
        content["annotations"].append(entry | {"image_id": number, "file_name": f"{number}.png"})
    (folder / "panoptic.json").write_text(json.dumps(content))
    return folder / "panoptic.json"


def with_hotcoco(truth: Path, predictions: Path) -> None:
    from hotcoco import panoptic

    panoptic.PanopticEval(str(truth), str(predictions)).evaluate()


def with_torchmetrics(truth: Path, predictions: Path) -> None:
    import numpy as np
    import torch
    from torchmetrics.detection import PanopticQuality

    sides = [open_dataset(path, "val") for path in (predictions, truth)]
    classes = sides[1].classes
    metric = PanopticQuality(
        {c.id for c in classes.things}, {c.id for c in classes.stuff}, allow_unknown_preds_category=True
    )
    for pair in zip(*(side.samples for side in sides), strict=True):
        scenes = [read_labels(sample).scene for sample in pair]
        tables = [np.array([(0, 0), *((s.category_id, s.id) for s in scene.segments)]) for scene in scenes]
        metric.update(
            *(torch.from_numpy(t[s.positions()][None]) for t, s in zip(tables, scenes, strict=True))
        )
    metric.compute()


def print_tables(data: Path, scratch: Path) -> None:
    sources = data / "coco/annotations/panoptic_val2017.json", data / "oracles/closed/panoptic.json"
    pairs = {
        count: [repeated(source, scratch / f"{count}-{side}", count) for side, source in enumerate(sources)]
        for count in (10, 100, 5000)
    }
    print_command_head()
    for count in (100, 5000):
        print_command(f"{count:,} images", "evaluate", *pairs[count])
    boxes = open_dataset(data / "coco-boxes", "train")
    content = json.loads(boxes.source.read_bytes())
    (scratch / "images").symlink_to(boxes.samples[0].image_path.parent)
    for count in (100, 1000):
        kept = {image["id"] for image in content["images"][:count]}
        annotations = [entry for entry in content["annotations"] if entry["image_id"] in kept]
        path = scratch / f"boxes{count}.json"
        path.write_text(
            json.dumps(content | {"images": content["images"][:count], "annotations": annotations})
        )
        print_command(
            f"{count:,} images, {len(annotations):,} boxes", "check", path, "--sheet", scratch / "sheet.jpg"
        )

    print_pq_table(pairs)


def print_pq_table(pairs: dict[int, list[Path]]) -> None:
    scorers = {"wildseg": lambda *pair: wildseg.evaluate(*pair, resamples=0), "hotcoco": with_hotcoco}
    print_head("PQ from files, warm", *(f"{count:,} images, s (of processor time)" for count in pairs))
    for name, scorer in scorers.items():
        scorer(*pairs[10])
        print_row(name, *(timed(scorer, pair) for pair in pairs.values()))
    print_row("torchmetrics", timed(with_torchmetrics, pairs[10]), "", "")


def timed(scorer: Callable[..., object], pair: list[Path]) -> str:
    began = time.process_time()
    return f"{seconds(scorer, *pair):.2f} ({time.process_time() - began:.2f})"
