"""From what the user names to a list of images, each with an output name of its own."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from wildseg.datasets.layouts import is_root, open_dataset
from wildseg.errors import WildsegError
from wildseg.jobs import STATE_FOLDER
from wildseg.media.folders import find_images

log = logging.getLogger(__name__)

_MAX_NAME_BYTES = 230  # file systems allow 255, and a counter and suffix may follow


@dataclass(frozen=True)
class Source:
    path: Path
    file_name: str  # within the folder that was named
    video: str | None = None
    name: str = ""  # of its output files


def list_sources(inputs: Sequence[Path], split: str) -> tuple[list[Source], list[str]]:
    """The images, and a line for each input that has none."""
    found: dict[Path, Source] = {}
    faults = []
    for given in inputs:
        try:
            for source in _images_of(given, split):
                found.setdefault(source.path.parent.resolve() / source.path.name, source)
        except WildsegError as error:
            faults.append(str(error))
    # Frames keep their names, in a folder for each video.
    names: dict[Path, str] = {}
    for video, paths in _by_video(found).items():
        names |= {
            path: f"{video}/{name}" if video else name
            for path, name in zip(paths, _distinct_names(paths), strict=True)
        }
    return [replace(source, name=names[path]) for path, source in found.items()], faults


def _by_video(sources: dict[Path, Source]) -> dict[str | None, list[Path]]:
    groups = defaultdict(list)
    for path, source in sources.items():
        groups[source.video].append(path)
    return groups


def _images_of(given: Path, split: str) -> list[Source]:
    if not given.exists():
        raise WildsegError(f"{given}: no such file or folder")
    if given.suffix.lower() == ".json" or is_root(given):
        dataset = open_dataset(given, split)
        log.info("Reading the %d images of the data set %s", len(dataset.samples), dataset.source)
        return [Source(sample.image_path, sample.file_name, sample.video) for sample in dataset.samples]
    if not given.is_dir():
        return [Source(given, given.name)]
    paths = find_images(given, skip=lambda folder: (folder / STATE_FOLDER).is_dir())
    if not paths:
        raise WildsegError(f"{given}: the folder has no images")
    return [Source(path, path.relative_to(given).as_posix()) for path in paths]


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
