"""The commands that run a model, and a loaded model's methods, on small and large inputs."""

import itertools
import shutil
from collections import deque
from fractions import Fraction
from pathlib import Path

import cv2
from PIL import Image
from timing import print_command, print_command_head, print_head, print_row, seconds

import wildseg
from wildseg.media.clips import open_clip
from wildseg.media.frames import Frame
from wildseg.media.video_writer import write_video

FPS = 30


def write_clip(source: Path, path: Path, size_wh: tuple[int, int], count: int) -> Path:
    """The source's first two seconds, forwards and backwards in turn."""
    images = [frame.image for frame in itertools.islice(open_clip(source).frames([]), 2 * FPS)]
    looped, step = itertools.islice(itertools.cycle(images + images[::-1]), count), Fraction(1, FPS)
    write_video(
        path, (Frame(n, "", "", n * step, step, cv2.resize(image, size_wh)) for n, image in enumerate(looped))
    )
    return path


def print_tables(data: Path, scratch: Path) -> None:
    photos, outs = (
        sorted((data / "coco-boxes").rglob("*.jpg")),
        (scratch / f"out{n}" for n in itertools.count()),
    )
    sized = {"0.3 megapixels": scratch / "small.jpg", "24 megapixels": scratch / "large.jpg"}
    for path, size in zip(sized.values(), ((640, 480), (5656, 4242)), strict=True):
        Image.open(photos[0]).convert("RGB").resize(size).save(path, quality=92)
    source = data / "clips/dog_path.mp4"
    clips = {
        f"{count} frames of {name}": write_clip(source, scratch / f"{name}-{count}.mp4", size, count)
        for name, size, count in (
            ("480p", (854, 480), 60),
            ("480p", (854, 480), 600),
            ("4K", (3840, 2160), 60),
        )
    }

    print_command_head()
    print_command("cache warm", "download")
    for title, path in (sized | clips).items():
        print_command(title, "segment", path, "--out", next(outs))
    print_command("0.3 megapixels, `--tta`", "segment", scratch / "small.jpg", "--tta", "--out", next(outs))
    for count in (100, 1000):
        run = next(outs)
        print_command(
            f"{count:,} photos, `--save-soft`", "segment", *photos[:count], "--save-soft", "--out", run
        )
        twin = shutil.copytree(run / "soft", next(outs) / "soft").parent
        print_command(f"two runs of {count:,} photos", "ensemble", run, twin, "--out", next(outs))
        print_command(f"{len(list(run.glob('unknowns/*'))):,} unknown objects", "discover", run)
        print_command("that run, until it serves", "review", run, "--no-browser")
    for count in (1, 10):
        print_command(f"{count} of the photos", "teach", "new", *photos[:count], "--out", next(outs))
    print_command("`coco`", "export", "--out", next(outs))

    model = wildseg.load(device="cpu")
    model.segment(scratch / "small.jpg")
    print_head("A loaded model", "Input", "Seconds")
    for title, path in sized.items():
        print_row("`model.segment`", title, f"{seconds(model.segment, path):.2f}")
    print_row(
        "`model.segment`",
        "0.3 megapixels, `tta`",
        f"{seconds(lambda: model.segment(scratch / 'small.jpg', tta=True)):.1f}",
    )
    for title, path in list(clips.items())[::2]:
        print_row("`model.stream`", title, f"{seconds(deque, model.stream(path), 0):.1f}")
