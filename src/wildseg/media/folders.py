"""Find the images and videos in a folder."""

import os
import re
from collections.abc import Callable, Collection
from pathlib import Path

from wildseg.media.images import IMAGE_SUFFIXES


def find_images(folder: Path) -> list[Path]:
    return find_files(folder, IMAGE_SUFFIXES)


def find_files(
    folder: Path, suffixes: Collection[str], skip: Callable[[Path], bool] = lambda _: False
) -> list[Path]:
    """Files at any depth, in natural order, less system files and `skip`ped sub-folders."""
    found = []
    visited = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        here = Path(parent)
        if here.resolve() in visited:  # a link back into the tree
            folders.clear()
            continue
        visited.add(here.resolve())
        folders[:] = sorted(name for name in folders if not _is_system(name) and not skip(here / name))
        found += [
            here / name for name in names if not _is_system(name) and Path(name).suffix.lower() in suffixes
        ]
    return sorted(found, key=natural_key)


def _is_system(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "@eaDir")


def natural_key(path: Path) -> tuple[list[int | str], Path]:
    """2 sorts before 10."""
    pieces = re.split(r"([0-9]+)", path.as_posix().casefold())
    return [int(piece) if place % 2 else piece for place, piece in enumerate(pieces)], path
