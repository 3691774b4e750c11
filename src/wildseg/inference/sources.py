"""From what the user names to a list of images, each with an output name of its own."""

import logging
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from wildseg.datasets.layouts import open_dataset
from wildseg.datasets.mask_folders import MASK_FOLDER_NAMES
from wildseg.errors import WildsegError
from wildseg.jobs import STATE_FOLDER
from wildseg.media.folders import find_images

log = logging.getLogger(__name__)

_MAX_NAME_BYTES = 230  # file systems allow 255, and a counter and suffix may follow


@dataclass(frozen=True)
class Source:
    path: Path
    file_name: str  # within the folder that was named
    name: str


def list_sources(inputs: Sequence[Path], split: str) -> tuple[list[Source], list[str]]:
    """The images, and a line for each input that has none."""
    found: dict[Path, tuple[Path, str]] = {}
    faults = []
    for given in inputs:
        try:
            for path, file_name in _images_of(given, split):
                found.setdefault(path.parent.resolve() / path.name, (path, file_name))
        except WildsegError as error:
            faults.append(str(error))
    names = _distinct_names(list(found))
    return [Source(*entry, name) for entry, name in zip(found.values(), names, strict=True)], faults


def _images_of(given: Path, split: str) -> list[tuple[Path, str]]:
    if not given.exists():
        raise WildsegError(f"{given}: no such file or folder")
    if given.is_file():
        return _dataset_images(given, split) if given.suffix.lower() == ".json" else [(given, given.name)]
    if any((given / name).is_dir() for name in MASK_FOLDER_NAMES):
        with suppress(WildsegError):  # it is an ordinary folder after all
            return _dataset_images(given, split)
    paths = find_images(given, skip=lambda folder: (folder / STATE_FOLDER).is_dir())
    if not paths:
        raise WildsegError(f"{given}: the folder has no images")
    return [(path, path.relative_to(given).as_posix()) for path in paths]


def _dataset_images(given: Path, split: str) -> list[tuple[Path, str]]:
    dataset = open_dataset(given, split)
    log.info("Reading the %d images of the data set %s", len(dataset.samples), dataset.source)
    return [(sample.image_path, sample.file_name) for sample in dataset.samples]


def _distinct_names(paths: list[Path]) -> list[str]:
    """The stem; where two would share it, with the suffix or folder that differs, and at last a counter."""
    stems = Counter(path.stem.casefold() for path in paths)
    in_folder = Counter((path.parent, path.stem.casefold()) for path in paths)
    names: dict[str, str] = {}  # by folded case, as some file systems compare them
    counters: Counter[str] = Counter()
    for path in paths:
        folded = path.stem.casefold()
        twins = in_folder[path.parent, folded]
        parts = [path.parent.name] * (stems[folded] > twins) + [path.stem] + [path.suffix[1:]] * (twins > 1)
        wanted = name = "_".join(parts).encode(errors="replace")[:_MAX_NAME_BYTES].decode(errors="ignore")
        while name.casefold() in names or (name != path.stem and name.casefold() in stems):
            counters[wanted] += 1
            name = f"{wanted}_{counters[wanted] + 1}"
        names[name.casefold()] = name
    return list(names.values())
