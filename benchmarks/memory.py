"""The peak memory of one `wildseg segment`, as it goes through photos that all differ in size. Linux only.

python benchmarks/memory.py PHOTOS [--count 1000]
"""

import argparse
import itertools
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

REPORT_EVERY = 50


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--count", type=int, default=1000)
    options = parser.parse_args()
    command = [sys.executable, "-m", "wildseg"]
    subprocess.run([*command, "download"], check=True)
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        sizes = np.random.default_rng(0).integers(240, 1400, (options.count, 2)).tolist()
        sources = itertools.cycle(sorted(options.photos.glob("*.jpg")))
        for number, (size, source) in enumerate(zip(sizes, sources, strict=False)):
            Image.open(source).resize(size).save(home / f"{number}.jpg")
        with subprocess.Popen([*command, "segment", home, "--out", home / "out"]) as run:
            reported = 0
            while run.poll() is None:
                peak = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{run.pid}/status").read_text())
                done = len(list(home.glob("out/panoptic/*.png")))
                if peak and done >= min(reported + REPORT_EVERY, options.count - 1) > reported:
                    reported = done
                    print(f"{done} photos: {1024 * int(peak[1]) / 1e9:.2f} GB", flush=True)
                time.sleep(0.5)


if __name__ == "__main__":
    main()
