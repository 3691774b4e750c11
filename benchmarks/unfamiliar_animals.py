"""What the DAVIS camel, goat and dog are called, each frame on its own; then again once the camel is taught.

python benchmarks/unfamiliar_animals.py DAVIS_ROOT --out runs/camel
"""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np
from PIL import Image
from video_quality import follow

import wildseg

TAUGHT_FRAMES = 3


def print_names(root: Path, model: wildseg.Model, first_camel_frame: int) -> None:
    for clip in ("camel", "goat", "dog"):
        first = first_camel_frame if clip == "camel" else 0
        frames, masks = (sorted((root / clip / kind).iterdir())[first:] for kind in ("frames", "masks"))
        scenes = list(map(model.segment, frames))
        found = follow(scenes, (np.asarray(Image.open(path)) for path in masks), 255)
        names = Counter(segment.name if iou > 0.5 else "not found" for iou, segment in found)
        camels = sum(any(segment.name == "camel" for segment in scene.segments) for scene in scenes)
        print(f"{clip}: {dict(names)}; a camel anywhere in {camels} frames", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("davis", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    options = parser.parse_args()
    model = wildseg.load()
    print_names(options.davis, model, 0)
    frames = sorted((options.davis / "camel/frames").iterdir())[:TAUGHT_FRAMES]
    print_names(
        options.davis, wildseg.load(wildseg.teach("camel", frames, options.out, model=model)), TAUGHT_FRAMES
    )


if __name__ == "__main__":
    main()
