"""Unknown objects' recall and precision at each --unknown-threshold, for a model with hidden classes.

python benchmarks/unknown_threshold.py TRUTH MODEL [--unknown k20]
"""

import argparse
from dataclasses import replace

import wildseg
from wildseg.core.evidence import UNKNOWN_INDEX
from wildseg.datasets.hidden import parse_hidden
from wildseg.datasets.labels import read_labels
from wildseg.datasets.layouts import open_dataset
from wildseg.fusion.merge import merge_evidence
from wildseg.media.images import read_image
from wildseg.metrics.matching import match_segments
from wildseg.metrics.report import make_report

THRESHOLDS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("truth")
    parser.add_argument("model")
    parser.add_argument("--unknown", default="k20")
    options = parser.parse_args()
    dataset, model = (
        open_dataset(options.truth, "val"),
        wildseg.load(options.model, unknown_threshold=THRESHOLDS[0]),
    )
    hidden, matches = (
        parse_hidden(options.unknown, dataset.classes),
        {threshold: [] for threshold in THRESHOLDS},
    )
    for sample in dataset.samples:  # the network runs once, at the lowest threshold
        truth, evidence = read_labels(sample), model.evidence(read_image(sample.image_path))
        objects = evidence.objects
        for threshold, found in matches.items():
            kept = objects[(objects.class_indices != UNKNOWN_INDEX) | (objects.scores >= threshold)]
            scene = merge_evidence(replace(evidence, objects=kept), model.thresholds, truth.scene.ids.shape)
            found.append(match_segments(truth, scene, hidden))
    print("| Threshold | Recall | Precision | Unknown PQ |\n|---|---|---|---|")
    for threshold, found in matches.items():
        score = make_report(found, None, dataset.classes, hidden, 0)["unknown"]
        print(f"| {threshold} | {score.recall:.0f} | {score.precision or 0:.0f} | {score.pq:.1f} |")


if __name__ == "__main__":
    main()
