"""Recall of the val split's unknown objects, by whether the training split has any of their kind.

python benchmarks/unseen_kinds.py ROOT RESULTS
"""

import argparse
from collections import Counter
from pathlib import Path

from wildseg.datasets.hidden import HiddenClasses
from wildseg.datasets.labels import read_labels
from wildseg.datasets.layouts import open_dataset
from wildseg.metrics.matching import match_segments
from wildseg.support.files import read_json


def kinds(root: Path, split: str) -> dict[tuple[int, int], str]:
    """By image and segment."""
    annotations = read_json(open_dataset(root, split).source)["annotations"]
    return {
        (a["image_id"], s["id"]): s["name"] for a in annotations for s in a["segments_info"] if "name" in s
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path)
    parser.add_argument("results", type=Path)
    options = parser.parse_args()
    trained, names = set(kinds(options.root, "train").values()), kinds(options.root, "val")
    results = {sample.image_id: sample for sample in open_dataset(options.results, "val").samples}
    found, objects = Counter(), Counter()
    for sample in open_dataset(options.root, "val").samples:
        scene = read_labels(results[sample.image_id]).scene
        for match in match_segments(read_labels(sample), scene, HiddenClasses()):
            if match.true and match.true.is_unknown:
                group = "seen" if names[sample.image_id, match.true.id] in trained else "unseen"
                objects[group] += 1
                found[group] += match.predicted is not None
    for group, count in objects.items():
        print(f"Kinds {group} in training: {found[group]} of {count}")


if __name__ == "__main__":
    main()
