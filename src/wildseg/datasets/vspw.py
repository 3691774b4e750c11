"""Read a data set in VSPW's layout: <split>.txt lists videos, each with origin/ and mask/ under data/."""

import logging
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from wildseg.core.classes import Category, ClassTable, tidy_name
from wildseg.datasets.label_files import files_in, read_lines
from wildseg.datasets.label_images import Legend
from wildseg.datasets.samples import Annotation, Dataset, LabelFormat, Sample
from wildseg.datasets.splits import Splits
from wildseg.media.folders import find_images
from wildseg.support.errors import WildsegError, reason
from wildseg.support.files import is_plain_name, read_json

log = logging.getLogger(__name__)

CLASS_FILE = "label_num_dic_final.json"


def find_vspw(root: Path) -> Splits:
    listings = files_in(root, ".txt") if (root / CLASS_FILE).exists() else []
    return {listing.stem: partial(_read_vspw, root, listing) for listing in listings}


def _read_vspw(root: Path, listing: Path) -> Dataset:
    categories = _read_classes(root / CLASS_FILE)
    legend = Legend(frozenset(category.id for category in categories), ignores_the_rest=True)
    annotations = tuple(Annotation(category, category.id) for category in categories)
    samples: list[Sample] = []
    for video in read_video_names(listing):
        folder = root / "data" / video
        samples += frame_samples(video, folder / "origin", folder / "mask", "classes", annotations, legend)
    return Dataset(root, ClassTable.of(categories), tuple(samples))


def frame_samples(
    video: str,
    frame_folder: Path,
    mask_folder: Path,
    label_format: LabelFormat,
    annotations: tuple[Annotation, ...],
    legend: Legend,
) -> Iterator[Sample]:
    frames = find_images(frame_folder)
    if not frames:
        raise WildsegError(f"{frame_folder}: has no frames")
    for frame in frames:
        if not frame.stat().st_size:  # VSPW itself ships a few
            log.warning("%s: passed over, since the file is empty", frame)
            continue
        mask = mask_folder / f"{frame.stem}.png"
        tags = {"file_name": f"{video}/{frame.name}"}
        yield Sample(
            f"{video}/{frame.stem}", frame, label_format, mask, annotations, None, tags, legend, video
        )


def _read_classes(path: Path) -> list[Category]:
    content = read_json(path)
    try:
        listed = [Category(int(value), tidy_name(name), isthing=False) for name, value in content.items()]
    except (AttributeError, TypeError, ValueError) as error:
        raise WildsegError(f"{path}: must give each class name its mask value ({reason(error)})") from error
    return sorted(category for category in listed if 0 < category.id < 255)  # 0 is "others"


def read_video_names(path: Path) -> list[str]:
    videos = read_lines(path)
    for video in videos:
        if not is_plain_name(video):  # it also names a folder of the results
            raise WildsegError(f"{path}: {video!r} is not the name of a folder")
    return list(dict.fromkeys(videos))
