"""Time the command on a video, and a live stream's latency; or compare peak memory on 300 and 3,000 frames.

python benchmarks/video_speed.py speed CLIP
python benchmarks/video_speed.py memory CLIP
"""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
import time
from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np

import wildseg
from wildseg.media.clips import Frame, open_clip
from wildseg.media.video_writer import write_video

LOOPED_FPS = 100  # so that 3,000 frames need few passes of the network


def run_command(clip: Path, *options: str) -> tuple[float, float]:
    """Seconds, and peak memory in GB."""
    with tempfile.TemporaryDirectory() as out:
        began = time.monotonic()
        command = [sys.executable, "-m", "wildseg", "segment", clip, "--out", out, *options]
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
        assert status == 0
        return time.monotonic() - began, usage.ru_maxrss / 1e6


def print_speed(clip: Path) -> None:
    frames = sum(1 for _ in open_clip(clip).frames([]))
    for options in ((), ("--every-frame",)):
        seconds, memory = run_command(clip, *options)
        print(
            f"{options}: {frames} frames in {seconds:.1f} s, {frames / seconds:.1f} fps; {memory:.2f} GB",
            flush=True,
        )
    live, latencies = wildseg.load().live(), []
    for frame in open_clip(clip).frames([]):
        began = time.perf_counter()
        live.push(frame.image, float(frame.time))
        latencies.append(1000 * (time.perf_counter() - began))
    print("push, ms: median {:.0f}, p99 {:.0f}".format(*np.percentile(latencies, [50, 99])))


def print_memory(clip: Path) -> None:
    images = [
        cv2.resize(frame.image, (640, 360)) for frame in itertools.islice(open_clip(clip).frames([]), 75)
    ]
    step = Fraction(1, LOOPED_FPS)
    with tempfile.TemporaryDirectory() as folder:
        for count in (300, 3000):
            looped = zip(range(count), itertools.cycle(images + images[::-1]), strict=False)
            write_video(
                path := Path(folder) / f"{count}.mp4",
                (Frame(n, "", "", n * step, step, image) for n, image in looped),
            )
            print(f"{count} frames: {run_command(path)[1]:.3f} GB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("speed", "memory"))
    parser.add_argument("clip", type=Path)
    options = parser.parse_args()
    (print_speed if options.what == "speed" else print_memory)(options.clip)


if __name__ == "__main__":
    main()
