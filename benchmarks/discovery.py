"""With a model that had the K=20 classes hidden: how pure its discovered groups are, and what teaching gives.

python benchmarks/discovery.py COCO_ROOT MODEL TRAINING_DATA... --out runs/discovery
"""

import argparse
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

import wildseg
from wildseg.datasets.hidden import SPLITS
from wildseg.datasets.labels import read_labels
from wildseg.datasets.layouts import open_dataset
from wildseg.discovery.catalogue import Catalogue
from wildseg.discovery.teach import write_taught
from wildseg.media.crops import crop
from wildseg.media.images import read_image
from wildseg.metrics.matching import match_segments

SPLIT = SPLITS["k20"]
EXAMPLES = 5
LEAST_AREA = 64 * 64  # of an example, as a user would choose them


def print_purity(coco: Path, results: Path, model: wildseg.Model) -> None:
    groups, catalogue = wildseg.discover(results, model=model).groups, Catalogue(results)
    truths, true_names = {s.image_path.stem: s for s in open_dataset(coco, "val").samples}, {}
    for picture in catalogue.pictures:
        for match in match_segments(read_labels(truths[picture.name]), catalogue.scene(picture), SPLIT):
            if match.true and match.predicted and match.predicted.is_unknown:
                true_names[picture.object_key(match.predicted.id)] = match.true.name
    hidden = [Counter(true_names[key] for key in group.objects if key in true_names) for group in groups]
    print(f"{len(catalogue.unknowns)} unknowns in {len(groups)} groups; {len(true_names)} are hidden objects")
    shared = [counts for counts in hidden if counts.total() > 1]
    for title, chosen in (("all groups", hidden), ("groups with two or more of them", shared)):
        pure, total = sum(max(c.values(), default=0) for c in chosen), sum(c.total() for c in chosen)
        print(f"purity among hidden objects, {title}: {pure} of {total}")
    mixed = [
        (max(c.values()), len(g.objects))
        for c, g in zip(hidden, groups, strict=True)
        if c and len(g.objects) > 1
    ]
    print(
        "purity of the larger groups that have one, counting all their objects: {} of {}".format(
            *np.sum(mixed, axis=0)
        )
    )


def training_examples(data: list[Path]) -> dict[str, list[np.ndarray]]:
    """The first few of each class, one an image."""
    crops = defaultdict(list)
    for sample in (sample for source in data for sample in open_dataset(source, "train").samples):
        wanted = {a.category.name for a in sample.annotations} & SPLIT.unknown
        wanted = {name for name in wanted if len(crops[name]) < EXAMPLES}
        for segment in read_labels(sample).scene.segments if wanted else ():
            if segment.name in wanted and not segment.iscrowd and segment.area >= LEAST_AREA:
                crops[segment.name].append(crop(read_image(sample.image_path), segment.xyxy))
                wanted.remove(segment.name)
    return crops


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("coco", type=Path)
    parser.add_argument("model", type=Path)
    parser.add_argument("data", type=Path, nargs="+")
    parser.add_argument("--out", type=Path, required=True)
    options = parser.parse_args()
    model, out = wildseg.load(options.model), options.out

    wildseg.segment(options.coco, out / "before", model=model)
    before = wildseg.evaluate(options.coco, out / "before", unknown="k20")
    print(f"before: known {before['all']}\n  unknown {before['unknown']}")
    print_purity(options.coco, out / "before", model)

    taught = write_taught(model, training_examples(options.data), out / "model")
    wildseg.segment(options.coco, out / "after", model=taught)
    after = wildseg.evaluate(options.coco, out / "after").classes
    hidden = {name: round(score.pq, 1) for name, score in after.items() if score and name in SPLIT.unknown}
    known = [score.pq for name, score in after.items() if score and name not in SPLIT.unknown]
    print(
        f"after: PQ {np.mean(list(hidden.values())):.1f} on the taught classes {hidden}; "
        f"{np.mean(known):.1f} on the rest"
    )


if __name__ == "__main__":
    main()
