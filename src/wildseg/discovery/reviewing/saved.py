"""The models and labels that were saved from the page: discovery/model-<n> and discovery/labels-<n>."""

import re
from pathlib import Path
from typing import Any

from wildseg.discovery.groups import DISCOVERY_FOLDER
from wildseg.discovery.reviewing.label_export import LABELS_FILE
from wildseg.model.store import SPEC_FILE

_LAST_FILES = {"model": SPEC_FILE, "labels": LABELS_FILE}  # a folder without its one was cut short


class Saved:
    def __init__(self, results: Path) -> None:
        self._home = results / DISCOVERY_FOLDER

    def new_folder(self, kind: str) -> Path:
        return self._home / f"{kind}-{max(self._numbered(kind), default=0) + 1}"

    def folders(self, kind: str) -> list[Path]:
        """The newest first."""
        newest_first = sorted(self._numbered(kind).items(), reverse=True)
        return [folder for _, folder in newest_first if (folder / _LAST_FILES[kind]).exists()]

    def described(self) -> list[dict[str, Any]]:
        return [
            {"kind": kind, "name": folder.name, "path": str(folder), "time": (folder / file).stat().st_mtime}
            for kind, file in _LAST_FILES.items()
            for folder in self.folders(kind)
        ]

    def _numbered(self, kind: str) -> dict[int, Path]:
        matches = ((re.fullmatch(rf"{kind}-(\d+)", path.name), path) for path in self._home.glob("*"))
        return {int(match[1]): path for match, path in matches if match}
