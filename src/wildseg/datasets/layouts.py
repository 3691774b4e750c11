"""Recognise how a data set is laid out on disk."""

import re
from pathlib import Path

from wildseg.core.classes import Category
from wildseg.datasets import vipseg, vspw
from wildseg.datasets.coco import read_coco
from wildseg.datasets.mask_folders import ADE20K_CLASS_FILE, CLASS_FILE, MASK_FOLDER_NAMES, read_mask_folders
from wildseg.datasets.samples import Dataset, joined
from wildseg.support.errors import WildsegError
from wildseg.support.files import PathLike, visible_entries

# COCO's other annotation files, and files of wildseg's own, lie beside the ones that hold segments.
_NOT_SEGMENTS = ("captions", "person_keypoints", "image_info", "stuff", "classes", "notes")
NORMAL = Category(0, "normal", isthing=False)
ANOMALY = Category(1, "anomaly", isthing=False)
_ROOT_MARKS = (
    "annotations/panoptic*.json",
    "annotations/instances*.json",
    "panoptic.json",
    vspw.CLASS_FILE,
    vipseg.MASK_FOLDER,
    ADE20K_CLASS_FILE,
)


def open_dataset(source: PathLike, split: str) -> Dataset:
    """Open a COCO JSON file, or a root's `split`, such as val or train+val. With no splits, all of it."""
    path = Path(source)
    if not path.exists():
        raise WildsegError(f"{path}: no such file or folder")
    parts = [read_coco(path)] if path.is_file() else [_open_root(path, part) for part in split.split("+")]
    dataset = joined(parts, lambda sample: sample.image_path)
    if not dataset.samples:
        raise WildsegError(f"{path}: the data set has no images")
    return dataset


def validation_split(source: PathLike) -> str | None:
    """The name under which `open_dataset` gives the user's own validation images, if there are any."""
    root = Path(source)
    entries = [entry for name in ("", "annotations", "images") for entry in visible_entries(root / name)]
    places = [entry for entry in entries if entry.is_dir() or entry.suffix in (".json", ".txt")]
    return "val" if _of_split(places, "train") and _of_split(places, "val") else None


def is_root(folder: Path) -> bool:
    """Whether a folder is a data set whose label images must not be taken for photos."""
    has_masks = (folder / CLASS_FILE).exists() and any((folder / name).is_dir() for name in MASK_FOLDER_NAMES)
    return has_masks or any(any(folder.glob(mark)) for mark in _ROOT_MARKS)


def is_anomaly_set(folder: Path) -> bool:
    """Images and masks with no list of classes: for scoring, 0 is then normal and 1 an anomaly."""
    has_list = any(folder.glob("*.json")) or (folder / ADE20K_CLASS_FILE).exists()
    return (folder / "images").is_dir() and (folder / "masks").is_dir() and not has_list


def open_anomaly_set(root: Path) -> Dataset:
    return read_mask_folders(root / "images", root / "masks", root, [NORMAL, ANOMALY])


def _open_root(root: Path, split: str) -> Dataset:
    if (root / vipseg.MASK_FOLDER).is_dir():
        return vipseg.read_vipseg(root, split)
    if (root / vspw.CLASS_FILE).exists():
        return vspw.read_vspw(root, split)
    for home in (root, *_of_split(_folders(root), split)):
        files = [
            path
            for folder in (home, home / "annotations")
            for path in visible_entries(folder)
            if path.suffix.lower() == ".json" and not path.name.startswith(_NOT_SEGMENTS)
        ]
        if files:
            return read_coco(_choose_file(root, files, split))
        masks = next((home / name for name in MASK_FOLDER_NAMES if (home / name).is_dir()), None)
        if masks and (home / "images").is_dir():
            part = _split_folder(home / "images", split)
            return read_mask_folders(home / "images" / part, masks / part, root)
    raise WildsegError(
        f"{root}: found no COCO JSON file, and no images/ beside masks/, for the split {split!r}"
    )


def _choose_file(root: Path, files: list[Path], split: str) -> Path:
    chosen = _of_split(files, split)
    if not chosen and _has_splits(files):
        raise WildsegError(f"{root}: has no {split!r} split; name one of: {_names(files)}")
    chosen = chosen or files
    chosen = [path for path in chosen if path.name.startswith("panoptic")] or chosen
    if len(chosen) > 1:
        raise WildsegError(f"{root}: holds several annotation files; name one of: {_names(chosen)}")
    return chosen[0]


def _split_folder(images: Path, split: str) -> str:
    folders = _folders(images)
    if not _has_splits(folders):
        return ""
    chosen = _of_split(folders, split)
    if len(chosen) != 1:
        raise WildsegError(f"{images}: has no single {split!r} split among: {_names(folders)}")
    return chosen[0].name


def _of_split(paths: list[Path], split: str) -> list[Path]:
    """`val` also finds val2017, valid and validation, but not trainval."""
    pattern = rf"(?<![a-z]){re.escape(split)}(ing|id|idation)?(?![a-z])"
    return [path for path in paths if re.search(pattern, path.stem, re.IGNORECASE)]


def _has_splits(paths: list[Path]) -> bool:
    return any(_of_split(paths, split) for split in ("train", "val", "test"))


def _folders(folder: Path) -> list[Path]:
    return [path for path in visible_entries(folder) if path.is_dir()]


def _names(paths: list[Path]) -> str:
    return ", ".join(path.name for path in paths)
