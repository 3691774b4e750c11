"""Read Cityscapes: leftImg8bit/<split>/<city>/ has the photos, and gtFine/ their masks."""

from functools import partial
from pathlib import Path

from wildseg.core.classes import Category, ClassTable
from wildseg.datasets.label_files import child, folders_in
from wildseg.datasets.label_images import Legend
from wildseg.datasets.samples import Annotation, Dataset, Sample, tags_of
from wildseg.datasets.splits import Splits, has_splits
from wildseg.media.folders import find_images
from wildseg.support.errors import WildsegError

PHOTO_FOLDER = "leftImg8bit"
# The 19 classes that Cityscapes scores, by their values in its masks.
_STUFF = {
    7: "road", 8: "sidewalk", 11: "building", 12: "wall", 13: "fence", 17: "pole", 19: "traffic light",
    20: "traffic sign", 21: "vegetation", 22: "terrain", 23: "sky",
}  # fmt: skip
_THINGS = {
    24: "person", 25: "rider", 26: "car", 27: "truck", 28: "bus", 31: "train", 32: "motorcycle",
    33: "bicycle",
}  # fmt: skip


def find_cityscapes(root: Path) -> Splits:
    masks = _unpacked(root, "gtFine") or _unpacked(root, "gtCoarse")
    if masks and child(root, "label_colors.txt"):
        raise WildsegError(
            f"{root}: has CVAT's classes under Cityscapes' names; export it as CVAT XML instead"
        )
    photos = masks and _unpacked(root, PHOTO_FOLDER)
    if not (masks and photos):
        return {}
    parts = [folder.name for folder in folders_in(photos)]
    return {
        part: partial(_read, root, photos / part, masks / part)
        for part in (parts if has_splits(parts) else [""])
    }


def _unpacked(root: Path, name: str) -> Path | None:
    """Each download may have been unpacked into a folder of its own."""
    return child(child(root, f"{name}_trainvaltest") or root, name)


def _read(root: Path, photo_folder: Path, mask_folder: Path) -> Dataset:
    categories = [Category(value, name, value in _THINGS) for value, name in (_STUFF | _THINGS).items()]
    annotations = tuple(Annotation(category, category.id) for category in categories)
    legend = Legend(frozenset(_STUFF | _THINGS), ignores_the_rest=True)
    masks = {path.stem.casefold(): path for path in find_images(mask_folder)}
    quality = "gtcoarse" if "gtcoarse" in map(str.casefold, mask_folder.parts[-2:]) else "gtfine"
    samples = []
    for photo in find_images(photo_folder):
        name = photo.stem.casefold().removesuffix(f"_{PHOTO_FOLDER.casefold()}")
        tags = tags_of(photo, photo_folder)
        if mask := masks.get(f"{name}_{quality}_instanceids"):
            samples.append(Sample(name, photo, "cityscapes", mask, annotations, None, tags, legend))
        elif mask := masks.get(f"{name}_{quality}_labelids"):
            samples.append(Sample(name, photo, "classes", mask, annotations, None, tags, legend))
        else:
            samples.append(Sample.unlabelled(photo, photo_folder))
    return Dataset(root, ClassTable.of(categories), tuple(samples))
