"""Self-training on CamVid with every 32nd training frame labelled, against training on those frames alone.

python benchmarks/recycling.py CAMVID_ROOT --out runs/recycling

Every step resumes, and val is only scored.
"""

import argparse
import logging
import shutil
from dataclasses import replace
from pathlib import Path

import wildseg
from wildseg.datasets.labels import read_labels
from wildseg.datasets.layouts import open_dataset
from wildseg.datasets.vspw import CLASS_FILE
from wildseg.media.images import read_image
from wildseg.model.views import PLAIN_VIEWS
from wildseg.runtime.devices import choose_device
from wildseg.training.corpus import gather_corpus, stuff_pixel_counts
from wildseg.training.feature_cache import FeatureCache
from wildseg.training.recipe import load_recipe
from wildseg.training.recycling.teacher import Teacher, balancing_weights, teacher_views
from wildseg.training.validation import held_out_scores

STEPS = ("recycle", "baseline", "score")


def split_frames(camvid: Path, labelled: Path, unlabelled: Path) -> None:
    samples = open_dataset(camvid, "train").samples
    for place, sample in enumerate(samples):
        frame = labelled / "data" / sample.video / "origin" / sample.image_path.name
        mask = labelled / "data" / sample.video / "mask" / sample.label_path.name
        copies = {frame: sample.image_path, mask: sample.label_path}
        for copy, source in (
            {unlabelled / sample.file_name: sample.image_path} if place % 32 else copies
        ).items():
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, copy)
    for name in (CLASS_FILE, "train.txt"):
        shutil.copyfile(camvid / name, labelled / name)


def print_ablation(camvid: Path, out: Path) -> None:
    recipe, cache = load_recipe("quick", {}), FeatureCache(out / "val-features", 20e9)
    views, val = teacher_views(recipe.recycling), open_dataset(camvid, "val").samples
    counts = stuff_pixel_counts(gather_corpus([out / "labelled"], "train", None, recipe), recipe)

    def teacher(folders, views):
        return Teacher.of(folders, views, "mean", choose_device(), cache)

    first, *later = (sorted(folder.iterdir()) for folder in sorted((out / "recycled/rounds").iterdir()))
    weights = balancing_weights(counts, recipe.recycling.balance)
    rows = {"labels alone, for as long": teacher([out / "baseline"], PLAIN_VIEWS)}
    rows["  with the class balance"] = replace(
        teacher([out / "baseline"], PLAIN_VIEWS), stuff_weights=weights
    )
    rows["round 0, single"] = teacher(first[:1], PLAIN_VIEWS)
    rows["round 0, TTA"] = teacher(first[:1], views)
    rows["round 0, TTA and ensemble"] = teacher(first, views)
    rows["  with the class balance "] = replace(rows["round 0, TTA and ensemble"], stuff_weights=weights)
    for number, members in enumerate(later, 1):
        rows[f"round {number}, single"] = teacher(members[:1], PLAIN_VIEWS)
        if len(members) > 1:
            rows[f"round {number}, TTA and ensemble"] = teacher(members, views)
    rows["handed back"] = teacher([out / "recycled"], PLAIN_VIEWS)
    for name, scored in rows.items():
        images = ((read_labels(sample), scored.predict(read_image(sample.image_path))) for sample in val)
        print(
            f"| {name} | {held_out_scores(images, scored.ensemble.classes, scored.thresholds)['miou']:.1f} |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("camvid", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--steps", nargs="+", choices=STEPS, default=STEPS)
    options = parser.parse_args()
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("wildseg").setLevel(logging.INFO)

    out, minutes = options.out, options.minutes
    labelled, unlabelled = out / "labelled", out / "unlabelled"
    if not (labelled / "train.txt").exists():
        split_frames(options.camvid, labelled, unlabelled)
    if "recycle" in options.steps:
        wildseg.recycle(labelled, out / "recycled", unlabelled=unlabelled, minutes=minutes)
    if "baseline" in options.steps:
        wildseg.train(labelled, out / "baseline", minutes=minutes)
    if "score" in options.steps:
        print_ablation(options.camvid, out)


if __name__ == "__main__":
    main()
