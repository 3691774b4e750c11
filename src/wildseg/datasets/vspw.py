"""Read a data set in VSPW's layout: <split>.txt lists videos, each with origin/ and mask/ under data/."""

import logging
from pathlib import Path

from wildseg.classes import Category, ClassTable
from wildseg.datasets.label_images import Legend
from wildseg.datasets.samples import Annotation, Dataset, Sample
from wildseg.errors import WildsegError, reason, unknown_name
from wildseg.files import read_json
from wildseg.media.folders import find_images

log = logging.getLogger(__name__)

CLASS_FILE = "label_num_dic_final.json"


def read_vspw(root: Path, split: str) -> Dataset:
    categories = _read_classes(root / CLASS_FILE)
    legend = Legend(frozenset(category.id for category in categories), ignores_the_rest=True)
    annotations = tuple(Annotation(category, category.id) for category in categories)
    samples = []
    for video in dict.fromkeys(_read_videos(root, split)):
        folder = root / "data" / video
        frames = find_images(folder / "origin")
        if not frames:
            raise WildsegError(f"{folder / 'origin'}: has no frames")
        for frame in frames:
            if not frame.stat().st_size:  # VSPW itself ships a few
                log.warning("%s: passed over, since the file is empty", frame)
                continue
            mask, tags = folder / "mask" / f"{frame.stem}.png", {"file_name": f"{video}/{frame.name}"}
            image_id = f"{video}/{frame.stem}"
            samples.append(Sample(image_id, frame, "classes", mask, annotations, None, tags, legend, video))
    return Dataset(root, ClassTable.of(categories), tuple(samples))


def _read_classes(path: Path) -> list[Category]:
    content = read_json(path)
    try:
        listed = [Category(int(value), str(name), isthing=False) for name, value in content.items()]
    except (AttributeError, TypeError, ValueError) as error:
        raise WildsegError(f"{path}: must give each class name its mask value ({reason(error)})") from error
    return sorted(category for category in listed if 0 < category.id < 255)  # 0 is "others"


def _read_videos(root: Path, split: str) -> list[str]:
    path = root / f"{split}.txt"
    if not path.is_file():
        raise unknown_name(f"split of {root} named", split, [listed.stem for listed in root.glob("*.txt")])
    try:
        videos = list(filter(None, map(str.strip, path.read_text(encoding="utf-8-sig").splitlines())))
    except UnicodeError as error:
        raise WildsegError(f"{path}: must be saved as UTF-8") from error
    for video in videos:
        if Path(video).name != video or video == "..":  # it also names a folder of the results
            raise WildsegError(f"{path}: {video!r} is not the name of a folder in data/")
    return videos
