"""Recognise how a data set is laid out on disk."""

import logging
from dataclasses import replace
from functools import partial
from pathlib import Path

from wildseg.core.classes import Category
from wildseg.datasets import cityscapes, coco, cvat, labelme, vipseg, voc, vspw, yolo
from wildseg.datasets.label_files import files_in, folders_in
from wildseg.datasets.mask_folders import (
    ADE20K_CLASS_FILE,
    CLASS_FILE,
    MASK_FOLDER_NAMES,
    find_mask_folders,
    read_mask_folders,
)
from wildseg.datasets.photo_paths import is_results_folder
from wildseg.datasets.samples import Dataset, joined
from wildseg.datasets.sidecars import find_sidecars
from wildseg.datasets.splits import Splits, choose_split, has_splits, names_of_split
from wildseg.media.images import IMAGE_SUFFIXES
from wildseg.support.errors import WildsegError
from wildseg.support.files import PathLike

log = logging.getLogger(__name__)

NORMAL = Category(0, "normal", isthing=False)
ANOMALY = Category(1, "anomaly", isthing=False)
_ROOT_MARKS = (
    "annotations/panoptic*.json",
    "annotations/instances*.json",
    "panoptic.json",
    vspw.CLASS_FILE,
    vipseg.MASK_FOLDER,
    ADE20K_CLASS_FILE,
    voc.MASK_FOLDER,
    "gtFine*",
)
_SIDECARS = {".json": labelme.labelme_sidecars, ".xml": voc.voc_sidecars, ".txt": yolo.yolo_sidecars}


def open_dataset(source: PathLike, split: str) -> Dataset:
    """The labelled photos of a label file, or of a root's `split`. A faulty label file is an error."""
    dataset = only_labelled(read_dataset(source, split))
    if faults := [sample.fault for sample in dataset.samples if sample.fault]:
        others = f"; `wildseg check` lists {len(faults) - 1:,} more" if len(faults) > 1 else ""
        raise WildsegError(f"{faults[0]}{others}")
    for note in dataset.notes:
        log.info("%s: %s", dataset.source, note)
    return dataset


def read_dataset(source: PathLike, split: str) -> Dataset:
    """Every photo of the split, such as val or train+val, even if its labels are faulty or absent."""
    path = Path(source)
    splits = _splits(path)
    readers = dict.fromkeys(choose_split(path, splits, part) for part in split.split("+"))
    dataset = joined([read() for read in readers], lambda sample: sample.image_path)
    if not dataset.samples:
        raise WildsegError(f"{path}: the data set has no images")
    return dataset


def only_labelled(dataset: Dataset) -> Dataset:
    """A photo that has not been labelled yet must not teach that it shows nothing."""
    labelled = tuple(sample for sample in dataset.samples if sample.label_format != "none")
    left_out = [sample.file_name for sample in dataset.samples if sample.label_format == "none"]
    if not labelled:
        raise WildsegError(f"{dataset.source}: no photo has a label file of its name, such as {left_out[0]}")
    if not left_out:
        return dataset
    note = f"Photos with no label file are left out: {len(left_out):,}, such as {left_out[0]}"
    return replace(dataset, samples=labelled, notes=(*dataset.notes, note))


def validation_split(source: PathLike) -> str | None:
    """The name under which `open_dataset` gives the user's own validation images, if there are any."""
    path = Path(source)
    splits = _splits(path)
    if not (names_of_split(splits, "train") and names_of_split(splits, "val")):
        return None
    return None if choose_split(path, splits, "train") is choose_split(path, splits, "val") else "val"


def is_root(path: Path) -> bool:
    """Whether this is a data set that must not be taken for a photo, or its label images for photos."""
    if path.is_file():
        return path.suffix.lower() in (".xml", *yolo.YAML_SUFFIXES)
    has_masks = (path / CLASS_FILE).exists() and any((path / name).is_dir() for name in MASK_FOLDER_NAMES)
    return has_masks or any(any(path.glob(mark)) for mark in _ROOT_MARKS)


def is_anomaly_set(folder: Path) -> bool:
    """Images and masks with no list of classes: for scoring, 0 is then normal and 1 an anomaly."""
    has_list = any(folder.glob("*.json")) or (folder / ADE20K_CLASS_FILE).exists()
    return (folder / "images").is_dir() and (folder / "masks").is_dir() and not has_list


def open_anomaly_set(root: Path) -> Dataset:
    dataset = read_mask_folders(root / "images", root / "masks", root, [NORMAL, ANOMALY])
    if not dataset.samples:
        raise WildsegError(f"{root}: the data set has no images")
    return only_labelled(dataset)


def _splits(path: Path) -> Splits:
    if not path.exists():
        raise WildsegError(f"{path}: no such file or folder")
    if path.is_file():
        return _splits_of_file(path)
    splits = _marked_splits(path, path) or _nested_splits(path) or _sidecar_splits(path)
    splits = splits or _folder_splits(path, folders_in(path)) or coco.json_splits(path)
    if not splits:
        raise WildsegError(
            f"{path}: found no labels: no COCO, YOLO, LabelMe, VOC, Cityscapes or CVAT files, "
            "and no images/ beside masks/"
        )
    return splits


def _splits_of_file(path: Path) -> Splits:
    if path.suffix.lower() in yolo.YAML_SUFFIXES:
        return yolo.yaml_splits(path) or _sidecar_splits(path.parent) or _splits(path.parent)
    if path.suffix.lower() == ".xml":
        return cvat.cvat_splits(path)
    if path.suffix.lower() == ".txt" or (labelme.is_labelme(path) and not coco.is_coco(path)):
        raise WildsegError(f"{path}: is only a part of a data set; name the folder that holds all of it")
    return {"": partial(coco.read_coco, path)}


def _marked_splits(folder: Path, root: Path) -> Splits:
    """Of the layouts that files or folders of fixed names give away."""
    return (
        vipseg.find_vipseg(folder)
        or vspw.find_vspw(folder)
        or coco.find_coco(folder)
        or find_mask_folders(folder, root)
        or cityscapes.find_cityscapes(folder)
        or voc.find_voc(folder)
        or yolo.find_yolo(folder)
        or cvat.find_cvat(folder)
    )


def _nested_splits(root: Path) -> Splits:
    """train/ and valid/ that each hold a data set, or the one folder that an archive was unpacked into."""
    folders = [folder for folder in folders_in(root) if not is_results_folder(folder)]
    if has_splits([folder.name for folder in folders]):
        return _folder_splits(root, folders)
    if len(folders) == 1 and not files_in(root, *IMAGE_SUFFIXES):
        return _marked_splits(folders[0], folders[0]) or _nested_splits(folders[0])
    return {}


def _folder_splits(root: Path, folders: list[Path]) -> Splits:
    found = {folder: _marked_splits(folder, root) for folder in folders if not is_results_folder(folder)}
    return {folder.name: partial(_read_folder, folder, splits) for folder, splits in found.items() if splits}


def _read_folder(folder: Path, splits: Splits) -> Dataset:
    """A split's folder is taken whole, whatever the one label file in it is called."""
    return (next(iter(splits.values())) if len(splits) == 1 else choose_split(folder, splits, folder.name))()


def _sidecar_splits(root: Path) -> Splits:
    found = find_sidecars(root, _SIDECARS)
    return next(
        filter(None, (find(found[suffix]) for suffix, find in _SIDECARS.items() if suffix in found)), {}
    )
