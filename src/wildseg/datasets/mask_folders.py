"""Read a folder of images beside a folder of class masks."""

import csv
from collections import Counter
from pathlib import Path

from wildseg.core.classes import Category, ClassTable
from wildseg.datasets.label_images import Legend
from wildseg.datasets.samples import Annotation, Dataset, Sample
from wildseg.media.folders import find_images
from wildseg.support.errors import WildsegError, reason
from wildseg.support.files import read_json

CLASS_FILE = "classes.json"
ADE20K_CLASS_FILE = "objectInfo150.txt"
MASK_FOLDER_NAMES = ("masks", "annotations", "labels")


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
        mask = masks.get(stem, mask_folder / f"{stem}.png")
        tags = {"file_name": f"{stem}{path.suffix}"}
        samples.append(Sample(stem.as_posix(), path, "classes", mask, annotations, None, tags, legend))
    return Dataset(root, ClassTable.of(categories), tuple(samples))


def read_class_list(root: Path) -> tuple[list[Category], dict[int, int]]:
    path = root / CLASS_FILE
    if not path.exists() and (root / ADE20K_CLASS_FILE).exists():
        return _read_ade20k_classes(root / ADE20K_CLASS_FILE), {}
    if not path.exists():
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


def _read_ade20k_classes(path: Path) -> list[Category]:
    """Each class is named by the first of its synonyms."""
    try:
        rows = csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines(), delimiter="\t")
        return [Category(int(row["Idx"]), row["Name"].split(",")[0].strip(), isthing=False) for row in rows]
    except (KeyError, ValueError, AttributeError) as error:
        raise WildsegError(f"{path}: not ADE20K's list of classes ({reason(error)})") from error
