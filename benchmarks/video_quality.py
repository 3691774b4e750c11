"""Score video parsing against independent frames, with and without key frames, and as if live.

python benchmarks/video_quality.py davis DAVIS_ROOT
python benchmarks/video_quality.py camvid CAMVID_ROOT --model MODEL
"""

import argparse
import itertools
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from PIL import Image

import wildseg

DAVIS_FPS = 24
MODES = {"every frame": {"every_frame": True}, "key frames": {}}


def follow(scenes, masks, value):
    """For each frame that shows the object: the IoU of the thing that fits it best, and that thing."""
    for scene, mask in zip(scenes, masks, strict=True):
        if (truth := mask == value).any():
            things = [segment for segment in scene.segments if segment.isthing]
            shared = [np.count_nonzero(scene.ids[truth] == segment.id) for segment in things]
            ious = [both / (truth.sum() + s.area - both) for both, s in zip(shared, things, strict=True)]
            yield max(zip(ious, things, strict=True), key=lambda pair: pair[0], default=(0.0, None))


def score_davis(root: Path, model: wildseg.Model, fps: float) -> None:
    print("| Clip | Mode | Mask IoU | Found | One id | Id switches | Classes |\n" + "|---" * 7 + "|")
    for clip in sorted(root.iterdir()):
        masks = [np.asarray(Image.open(path)) for path in sorted((clip / "masks").iterdir())]
        source = clip / "frames" if (clip / "frames").is_dir() else clip / "video.mp4"
        runs = {mode: list(model.stream(source, fps=fps, **options)) for mode, options in MODES.items()}
        runs["live"] = list(model.stream((scene.image, scene.time) for scene in runs["key frames"]))
        for mode, scenes in runs.items():
            objects = [list(follow(scenes, masks, value)) for value in np.unique(masks)[1:]]
            ious = np.array([iou for frames in objects for iou, _ in frames])
            found = [[segment for iou, segment in frames if iou > 0.5] for frames in objects]
            kept = sum(max(Counter(s.id for s in each).values(), default=0) for each in found)
            switches = sum(a.id != b.id for each in found for a, b in itertools.pairwise(each))
            names = ", ".join(each[-1].name for each in found if each)
            print(
                f"| {clip.name} | {mode} | {100 * ious.mean():.1f} | {(ious > 0.5).mean():.0%} "
                f"| {kept / max((ious > 0.5).sum(), 1):.0%} | {switches} | {names} |",
                flush=True,
            )


def score_camvid(root: Path, model: wildseg.Model) -> None:
    print("| Mode | mIoU | VC8 | VC16 |\n" + "|---" * 4 + "|")
    for mode, options in ({"independent frames": None} | MODES).items():
        with tempfile.TemporaryDirectory() as out:
            wildseg.segment(root, out, model=model, format="vspw", video=options is not None, **options or {})
            scores = wildseg.evaluate(root, out).to_dict()
        print(f"| {mode} | {scores['miou']:.2f} | {scores['vc8']:.2f} | {scores['vc16']:.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", choices=("davis", "camvid"))
    parser.add_argument("root", type=Path)
    parser.add_argument("--model", default="coco")
    parser.add_argument("--fps", type=float, default=DAVIS_FPS)
    options = parser.parse_args()
    model = wildseg.load(options.model)
    if options.data == "davis":
        score_davis(options.root, model, options.fps)
    else:
        score_camvid(options.root, model)


if __name__ == "__main__":
    main()
