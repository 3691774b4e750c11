"""Self-training on CamVid with every 32nd training frame labelled, against training on those frames alone.

python benchmarks/recycling.py CAMVID_ROOT --out runs/recycling

Every step resumes, and val is only scored.
"""

import argparse
import logging
import shutil
from collections.abc import Sequence
from pathlib import Path

import wildseg
from wildseg.datasets.labels import read_labels
from wildseg.datasets.layouts import open_dataset
from wildseg.datasets.vspw import CLASS_FILE
from wildseg.media.images import read_image
from wildseg.model.views import PLAIN_VIEWS, ImageView
from wildseg.runtime.devices import choose_device
from wildseg.training.corpus import gather_corpus
from wildseg.training.feature_cache import FeatureCache
from wildseg.training.recipe import Recipe, load_recipe, parse_change
from wildseg.training.recycling.teacher import Teacher, teacher_views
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


def print_scores(camvid: Path, labelled: Path, run: Path, recipe: Recipe, cache: FeatureCache) -> None:
    """Of the finished models in one view, and then of the first teacher as it is built up."""
    val = open_dataset(camvid, "val").samples
    corpus = gather_corpus([labelled], "train", None, recipe)

    def teacher(folder: str, views: Sequence[ImageView] = PLAIN_VIEWS) -> Teacher:
        return Teacher.of([run / folder], views, "mean", choose_device(), cache)

    def show(name: str, scored: Teacher) -> None:
        images = ((read_labels(sample), scored.predict(read_image(sample.image_path))) for sample in val)
        miou = held_out_scores(images, corpus.classes, scored.thresholds)["miou"]
        print(f"| {name} | {miou:.1f} |", flush=True)

    show("train", teacher("baseline"))
    show("recycle", teacher("recycled"))
    first = teacher("recycled/rounds/0/member-1", teacher_views(recipe.recycling)).balanced(corpus, recipe)
    show("round 0, in two views and balanced", first)
    show("and with the probe", first.with_probe(corpus, recipe))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("camvid", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--set", type=parse_change, action="append", default=[])
    parser.add_argument("--cache", type=Path, help="spares time that the runs would otherwise be charged")
    parser.add_argument("--steps", nargs="+", choices=STEPS, default=STEPS)
    options = parser.parse_args()
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("wildseg").setLevel(logging.INFO)

    labelled, unlabelled = options.out / "labelled", options.out / "unlabelled"
    run = options.out / f"seed-{options.seed}"
    changes = {"seed": options.seed, **dict(options.set)}
    settings = {"minutes": options.minutes, "changes": changes, "cache": options.cache}
    if not (labelled / "train.txt").exists():
        split_frames(options.camvid, labelled, unlabelled)
    if "recycle" in options.steps:
        wildseg.recycle(labelled, run / "recycled", unlabelled=unlabelled, **settings)
    if "baseline" in options.steps:
        wildseg.train(labelled, run / "baseline", **settings)
    if "score" in options.steps:
        cache = FeatureCache(options.cache or options.out / "val-features", 20e9)
        print_scores(options.camvid, labelled, run, load_recipe("quick", changes), cache)


if __name__ == "__main__":
    main()
