"""Soft outputs on disk: soft/<name>.npz for each image, and soft/index.json for the run."""

import zipfile
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from wildseg.core.classes import ClassTable
from wildseg.core.evidence import Evidence, Objects, PixelProbs
from wildseg.core.thresholds import Thresholds
from wildseg.support.errors import WildsegError, reason
from wildseg.support.files import atomic, read_versioned, write_json
from wildseg.support.settings import from_table

FORMAT_VERSION = 1


@dataclass(frozen=True)
class SoftIndex:
    classes: ClassTable
    thresholds: Thresholds
    file_names: dict[str, Any]  # each output name's source


def soft_path(results: Path, name: str) -> Path:
    return results / "soft" / f"{name}.npz"


def write_soft(path: Path, evidence: Evidence, size_hw: tuple[int, ...]) -> None:
    arrays: dict[str, Any] = vars(evidence.objects) | {
        "mask_probs": evidence.objects.mask_probs.astype(np.float16),
        "probs": evidence.pixels.probs.astype(np.float16),
        "extent_hw": evidence.pixels.extent_hw,
        "size_hw": size_hw,
        "finds_unknowns": evidence.finds_unknowns,
    }
    with atomic(path) as scratch, scratch.open("wb") as file:
        np.savez_compressed(file, **arrays)


def read_soft(path: Path, classes: ClassTable) -> tuple[Evidence, tuple[int, int]]:
    """The evidence, and the size of its image."""
    try:
        with np.load(path) as stored:
            arrays = {k: v.astype(np.float32) if v.dtype == np.float16 else v for k, v in stored.items()}
        pixels = PixelProbs(arrays["probs"], tuple(arrays["extent_hw"].tolist()))
        objects = Objects(*(arrays[column.name] for column in fields(Objects)))
        return Evidence(pixels, objects, classes, bool(arrays["finds_unknowns"])), tuple(
            arrays["size_hw"].tolist()
        )
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise WildsegError(f"{path}: cannot be read ({reason(error)})") from error


def write_soft_index(
    results: Path, classes: ClassTable, thresholds: Thresholds, file_names: dict[str, str]
) -> None:
    index = asdict(SoftIndex(classes, thresholds, file_names))
    write_json(results / "soft/index.json", {"format_version": FORMAT_VERSION, **index})


def read_soft_index(results: Path) -> SoftIndex:
    path = results / "soft/index.json"
    if not path.exists():
        raise WildsegError(f"{results}: has no soft outputs; make them with `segment --save-soft`")
    content = read_versioned(path, FORMAT_VERSION)
    try:
        index = from_table(SoftIndex, content)
    except WildsegError as error:
        raise WildsegError(f"{path}: {error}") from error
    for name in index.file_names:
        if Path(name).anchor or ".." in Path(name).parts:  # it also names an output file
            raise WildsegError(f"{path}: {name!r} is not a name within the folder")
    return index
