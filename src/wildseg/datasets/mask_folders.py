"""Read a folder of images beside a folder of class masks."""

import csv
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path

from wildseg.core.classes import Category, ClassTable, tidy_name
from wildseg.datasets.label_files import child, explained, folders_in, read_lines
from wildseg.datasets.label_images import Legend
from wildseg.datasets.samples import Annotation, Dataset, Sample, tags_of
from wildseg.datasets.splits import Splits, has_splits
from wildseg.media.folders import find_images
from wildseg.media.images import IMAGE_SUFFIXES
from wildseg.support.errors import WildsegError, reason
from wildseg.support.files import read_json

CLASS_FILE = "classes.json"
ADE20K_CLASS_FILE = "objectInfo150.txt"
MASK_FOLDER_NAMES = ("masks", "annotations", "labels")


def find_mask_folders(folder: Path, root: Path) -> Splits:
    """The classes are listed in `root`, which is the folder or the one above its splits."""
    images = child(folder, "images")
    places = filter(None, (child(folder, name) for name in MASK_FOLDER_NAMES))
    # YOLO's and VOC's label files lie in folders of the same names.
    masks = next((p for p in places if p.name.lower() == "masks" or _holds_images(p)), None)
    if images is None or masks is None:
        return {}
    parts = [part.name for part in folders_in(images)]
    return {
        part: partial(read_mask_folders, images / part, child(masks, part) or masks / part, root)
        for part in (parts if has_splits(parts) else [""])
    }


def _holds_images(folder: Path) -> bool:
    return any(path.suffix.lower() in IMAGE_SUFFIXES for path in folder.rglob("*.*"))


def read_mask_folders(
    image_folder: Path, mask_folder: Path, root: Path, categories: list[Category] | None = None
) -> Dataset:
    categories, value_of_colour = (categories, {}) if categories else read_class_list(root)
    images = {path: path.relative_to(image_folder).with_suffix("") for path in find_images(image_folder)}
    for stem, count in Counter(images.values()).items():
        if count > 1:
            raise WildsegError(f"{image_folder}: {count} images are named {stem}, so their mask is ambiguous")
    masks = {path.relative_to(mask_folder).with_suffix(""): path for path in find_images(mask_folder)}
    # Any class may be in any mask; which are is known only once the mask is read.
    annotations = tuple(Annotation(category, category.id) for category in categories)
    legend = Legend(frozenset(category.id for category in categories), value_of_colour)
    samples = []
    for path, stem in images.items():
        if mask := masks.get(stem):
            tags = tags_of(path, image_folder)
            samples.append(Sample(stem.as_posix(), path, "classes", mask, annotations, None, tags, legend))
        else:
            samples.append(Sample.unlabelled(path, image_folder))
    return Dataset(root, ClassTable.of(categories), tuple(samples))


def read_class_list(root: Path) -> tuple[list[Category], dict[int, int]]:
    path = child(root, CLASS_FILE)
    if path is None and (root / ADE20K_CLASS_FILE).exists():
        return _read_ade20k_classes(root / ADE20K_CLASS_FILE), {}
    if path is None:
        raise WildsegError(
            f'{root}: classes.json must say what the masks\' values mean, as in {{"1": "road", "2": "sky"}}'
        )
    content = read_json(path)
    try:
        if isinstance(content, dict):
            content = [{"id": value, "name": name} for value, name in content.items()]
        categories = [Category.from_coco(entry, isthing=False) for entry in content]
        colours = {int.from_bytes(bytes(e["color"]), "little"): int(e["id"]) for e in content if "color" in e}
    except (KeyError, TypeError, ValueError) as error:
        raise WildsegError(
            f"{path}: each class needs a whole-number id and a name ({reason(error)})"
        ) from error
    if any(category.id < 0 for category in categories):
        raise WildsegError(f"{path}: an id is a mask's value, and cannot be negative")
    for name, count in Counter(category.name for category in categories).items():
        if count > 1:
            raise WildsegError(f"{path}: the name {name!r} is given {count} times")
    return sorted(categories), colours


def with_listed_stuff(dataset: Dataset, root: Path) -> Dataset:
    """For formats that know only objects: classes.json, if there is one, says which classes are stuff."""
    path = child(root, CLASS_FILE)
    if path is None:
        return dataset
    content = read_json(path)
    # Only where it says so outright: other tools keep plain lists of names in a file of this name.
    entries = [e for e in content if isinstance(e, dict)] if isinstance(content, list) else []
    with explained(path):
        stuff = {tidy_name(entry["name"]) for entry in entries if not int(entry.get("isthing", True))}
    classes = ClassTable.of(replace(c, isthing=False) if c.name in stuff else c for c in dataset.classes)
    return dataset.relabelled(classes, classes.by_name)


def _read_ade20k_classes(path: Path) -> list[Category]:
    """Each class is named by the first of its synonyms."""
    try:
        rows = csv.DictReader(read_lines(path), delimiter="\t")
        return [Category(int(row["Idx"]), row["Name"].split(",")[0].strip(), isthing=False) for row in rows]
    except (KeyError, ValueError, AttributeError) as error:
        raise WildsegError(f"{path}: not ADE20K's list of classes ({reason(error)})") from error
