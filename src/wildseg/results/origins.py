"""Where a results folder came from. It names paths, so it lies with the run's own state."""

from collections.abc import Collection
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from wildseg.support.files import read_json, stamp, write_json
from wildseg.support.jobs import STATE_FOLDER
from wildseg.support.settings import from_table

_ORIGINS_FILE = f"{STATE_FOLDER}/origins.json"
_ABSENT_FILE = f"{STATE_FOLDER}/absent-videos.json"


@dataclass(frozen=True)
class Origins:
    models: tuple[str, ...] = ()
    # [path, stamp], by the output's name: "<image>", "<video>/" for a file, or "<video>/<frame>".
    files: dict[str, Any] = field(default_factory=dict)

    def unchanged_file(self, name: str) -> Path | None:
        """Only the very file that was segmented: the list cannot be made to name any other."""
        if name not in self.files:
            return None
        path = Path(self.files[name][0])
        return path if path.is_file() and stamp(path) == self.files[name][1] else None


def write_origins(results: Path, models: list[str], files: dict[str, Path]) -> None:
    write_json(results / _ORIGINS_FILE, asdict(Origins(tuple(models), _stamped(files))))


def add_origin(results: Path, name: str, path: Path | None) -> None:
    origins = read_origins(results)
    origins.files.pop(name, None)
    origins.files.update(_stamped({name: path}) if path else {})
    write_json(results / _ORIGINS_FILE, asdict(origins))


def read_origins(results: Path) -> Origins:
    path = results / _ORIGINS_FILE
    return from_table(Origins, read_json(path)) if path.exists() else Origins()


def note_present_videos(results: Path, names: Collection[str]) -> None:
    """The results of any other stay on disk, in case it comes back, but are no part of the run."""
    ever_seen = (state.name for state in (results / STATE_FOLDER).glob("videos/*"))
    write_json(results / _ABSENT_FILE, sorted(set(ever_seen) - set(names)))


def absent_videos(results: Path) -> list[str]:
    path = results / _ABSENT_FILE
    return read_json(path) if path.exists() else []


def _stamped(files: dict[str, Path]) -> dict[str, list[str]]:
    return {name: [str(path.resolve()), stamp(path)] for name, path in files.items() if path.is_file()}
