"""From what the user names to images and videos, each with an output name of its own."""

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

from wildseg.datasets.layouts import is_anomaly_set, is_root, read_dataset
from wildseg.media.clips import VIDEO_SUFFIXES, Clip, ImageClip, open_clip
from wildseg.media.folders import find_files, natural_key
from wildseg.media.images import IMAGE_SUFFIXES
from wildseg.media.live import LiveSource, live_source, refuse_url
from wildseg.support.errors import WildsegError
from wildseg.support.files import PathLike, digest
from wildseg.support.jobs import STATE_FOLDER

log = logging.getLogger(__name__)

_MAX_NAME_BYTES = 230  # file systems allow 255, and a counter and suffix may follow
_RESERVED = (
    "panoptic",
    "overlay",
    "soft",
    "confidence",
    "unknown-score",
    "unknowns",
    "discovery",
    "panoptic.json",
    "classes.json",
    "objects.csv",
    "instances.json",
    "yolo",
)  # a video's folder lies beside these

Input = PathLike | int  # a path, a stream's URL as text, or a camera's index


@dataclass(frozen=True)
class Source:
    path: Path
    file_name: str  # within the folder that was named
    video: str | None = None  # of a data set
    name: str = ""  # of its output files


class Sources(NamedTuple):
    images: list[Source]
    clips: dict[str, Clip]  # by the name of their output folder
    faults: list[str]  # a line for each input that has neither


def as_inputs(given: Input | Sequence[Input]) -> list[Path] | LiveSource:
    listed = [given] if isinstance(given, str | os.PathLike | int) else list(given)
    live = [source for source in map(live_source, listed) if source]
    if live and len(listed) > 1:
        raise WildsegError(f"{live[0].label}: a camera or stream has no end, so it must be the only input")
    return live[0] if live else [Path(path) for path in listed if not isinstance(path, int)]


def inputs_digest(inputs: list[Path] | LiveSource, split: str) -> str:
    if isinstance(inputs, LiveSource):
        return inputs.stamp()
    return digest(sorted({str(path.resolve()) for path in inputs}), split)


def list_sources(inputs: Sequence[Path] | LiveSource, split: str, fps: Fraction | None = None) -> Sources:
    """With `fps`, the images of each folder are the frames of a video."""
    if isinstance(inputs, LiveSource):
        return Sources([], {inputs.path.name: inputs}, [])
    found: dict[Path, Source] = {}
    faults = []
    for given in inputs:
        try:
            for source in _files_of(given, split):
                found.setdefault(source.path.parent.resolve() / source.path.name, source)
        except WildsegError as error:
            faults.append(str(error))
    videos = {path: found.pop(path) for path in list(found) if path.suffix.lower() in VIDEO_SUFFIXES}
    clips = [(path, open_clip(source.path)) for path, source in videos.items()]
    images = _named_images(found) if fps is None else []
    if fps is not None:
        clips += _frame_clips(found, fps)
    taken = {*_RESERVED, *(source.video.casefold() for source in images if source.video)}
    names = _distinct_names([path for path, _ in clips], taken)
    return Sources(images, {name: clip for name, (_, clip) in zip(names, clips, strict=True)}, faults)


def single_clip(path: Path, fps: Fraction) -> Clip:
    """A video file, whatever its suffix, or a folder of frames."""
    refuse_url(path)
    if not path.is_dir():
        return open_clip(path)
    _, clips, faults = list_sources([path], "val", fps)
    if len(clips) != 1:
        raise WildsegError(faults[0] if faults else f"{path}: holds {len(clips)} videos; name one of them")
    return next(iter(clips.values()))


def _named_images(sources: dict[Path, Source]) -> list[Source]:
    """A data set's frames keep their names, in a folder for each video."""
    groups = defaultdict(list)
    for path, source in sources.items():
        groups[source.video].append(path)
    names = {
        path: f"{video}/{name}" if video else name
        for video, paths in groups.items()
        for path, name in zip(paths, _distinct_names(paths), strict=True)
    }
    return [replace(source, name=names[path]) for path, source in sources.items()]


def _frame_clips(sources: dict[Path, Source], fps: Fraction) -> list[tuple[Path, Clip]]:
    """Each with a path whose stem is its name."""
    groups = defaultdict(list)
    for path, source in sources.items():
        groups[path.parent, source.video].append(source.path)
    clips: list[tuple[Path, Clip]] = []
    for (folder, video), paths in groups.items():
        files = sorted(paths, key=lambda path: natural_key(Path(path.name)))
        clip = ImageClip(files[0].parent, files, _distinct_names(files), fps)
        clips.append((folder.parent / f"{video or folder.name or 'video'}.frames", clip))
    return clips


def _files_of(given: Path, split: str) -> list[Source]:
    refuse_url(given)
    if not given.exists():
        raise WildsegError(f"{given}: no such file or folder")
    if given.suffix.lower() == ".json" or is_root(given):
        dataset = read_dataset(given, split)
        log.info("Reading the %d images of the data set %s", len(dataset.samples), dataset.source)
        return [Source(sample.image_path, sample.file_name, sample.video) for sample in dataset.samples]
    if not given.is_dir():
        return [Source(given, given.name)]
    if is_anomaly_set(given):  # its masks are no photos
        given = given / "images"
    paths = find_files(
        given, IMAGE_SUFFIXES | VIDEO_SUFFIXES, lambda folder: (folder / STATE_FOLDER).is_dir()
    )
    if not paths:
        raise WildsegError(f"{given}: the folder has no images or videos")
    return [Source(path, path.relative_to(given).as_posix()) for path in paths]


def _distinct_names(paths: list[Path], taken: Collection[str] = ()) -> list[str]:
    """The stem; where two would share it, with the suffix or folder that differs, and at last a counter."""
    stems = Counter(path.stem.casefold() for path in paths)
    in_folder = Counter((path.parent, path.stem.casefold()) for path in paths)
    names: dict[str, str] = {}  # by folded case, as some file systems compare them
    counters: Counter[str] = Counter()
    for path in paths:
        folded = path.stem.casefold()
        twins = in_folder[path.parent, folded]
        parts = [path.stem]
        if stems[folded] > twins:
            parts.insert(0, path.parent.name)
        if twins > 1:
            parts.append(path.suffix[1:])
        wanted = name = "_".join(parts).encode(errors="replace")[:_MAX_NAME_BYTES].decode(errors="ignore")
        if wanted in (".", ".."):  # as of "...mp4": it would name a folder outside the results
            wanted = name = f"_{wanted}"
        while (key := name.casefold()) in names or key in taken or (name != path.stem and key in stems):
            counters[wanted] += 1
            name = f"{wanted}_{counters[wanted] + 1}"
        names[name.casefold()] = name
    return list(names.values())
