"""Check that the paper's ResNet-50 recipe learns: fit 8 real images at a reduced size, and score those.

python benchmarks/resnet_fit.py COCO_ROOT --out runs/resnet-fit
"""

import argparse
import json
import logging
import shutil
from pathlib import Path

import wildseg

IMAGES = 8
# Only what a CPU forces: smaller images, fewer boxes, and a short schedule with its rate to match.
REDUCED = {
    "network.size.short_side": 224,
    "network.proposals": 200,
    "sampling.short_sides": [224],
    "sampling.proposals": 200,
    "sampling.proposal_pool": 300,
    "sampling.rois": 64,
    "sampling.masks": 6,
    "schedule.batch_size": 1,
    "schedule.learning_rate": 0.005,
    "schedule.max_gradient_norm": 5.0,  # single images give spikes that a batch of 32 would average out
    "schedule.warmup_steps": 100,
    "schedule.checkpoint_seconds": 120,
}


def copy_first_images(coco: Path, folder: Path) -> Path:
    content = json.loads((coco / "annotations/panoptic_train2017.json").read_bytes())
    content["images"] = sorted(content["images"], key=lambda image: image["id"])[:IMAGES]
    ids = {image["id"] for image in content["images"]}
    content["annotations"] = [entry for entry in content["annotations"] if entry["image_id"] in ids]
    for entries, source, target in (
        (content["images"], "train2017", "images"),
        (content["annotations"], "annotations/panoptic_train2017", "panoptic"),
    ):
        (folder / target).mkdir(parents=True, exist_ok=True)
        for entry in entries:
            shutil.copyfile(coco / source / entry["file_name"], folder / target / entry["file_name"])
    (folder / "panoptic.json").write_text(json.dumps(content))
    return folder / "panoptic.json"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("coco", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=1000)
    options = parser.parse_args()
    logging.basicConfig(format="%(message)s")

    data = copy_first_images(options.coco, options.out / "data")
    model = wildseg.train(
        data, options.out / "model", recipe="paper-dual-decision", steps=options.steps, changes=REDUCED
    )
    wildseg.segment(data, options.out / "results", model=model)
    report = wildseg.evaluate(data, options.out / "results")
    print(f"things PQ {report['things'].pq:.1f}, stuff PQ {report['stuff'].pq:.1f}")


if __name__ == "__main__":
    main()
