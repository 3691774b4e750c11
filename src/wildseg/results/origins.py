"""Where a results folder came from. It names paths, so it lies with the run's own state."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from wildseg.support.files import read_json, stamp, write_json
from wildseg.support.jobs import STATE_FOLDER
from wildseg.support.settings import from_table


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
    stamped = {name: [str(path.resolve()), stamp(path)] for name, path in files.items() if path.is_file()}
    write_json(results / STATE_FOLDER / "origins.json", asdict(Origins(tuple(models), stamped)))


def read_origins(results: Path) -> Origins:
    path = results / STATE_FOLDER / "origins.json"
    return from_table(Origins, read_json(path)) if path.exists() else Origins()
