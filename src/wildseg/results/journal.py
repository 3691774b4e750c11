"""What a run has finished, noted at once, so that an interrupted run loses nothing."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

# One finished image: "name" (the stem of its files), "size_hw" and "segments". The index also needs
# "image": further fields of its COCO entry, "file_name" among them.
Entry = dict[str, Any]


class Journal:
    """A line of JSON for each entry. Several processes can add to one."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._path = folder / "journal.jsonl"
        self._path.touch()

    def __iter__(self) -> Iterator[Entry]:
        with self._path.open("rb") as file:
            for line in file:
                with suppress(ValueError):  # cut off by a kill or a full disk
                    yield json.loads(line)

    def add(self, entry: Entry) -> None:
        with self._path.open("ab") as file:
            file.write(b"\n" + json.dumps(entry).encode())

    @property
    def size(self) -> int:
        return self._path.stat().st_size

    def cut_to(self, size: int) -> None:
        with self._path.open("r+b") as file:
            file.truncate(size)
