"""Print the tables of docs/performance.md. It takes about 25 minutes, and needs Linux and an idle machine.

python benchmarks/performance DATA [--only SECTION]...

DATA holds coco/, coco-instances/, coco-boxes/ (1,000 photos or more), oracles/closed/ and
clips/dog_path.mp4 (720p).
"""

import argparse
import importlib
import tempfile
from pathlib import Path

SECTIONS = ("photos", "commands", "scoring", "learning")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", choices=SECTIONS, action="append")
    options = parser.parse_args()
    for section in options.only or SECTIONS:
        with tempfile.TemporaryDirectory() as scratch:
            importlib.import_module(section).print_tables(options.data.resolve(), Path(scratch))


main()
