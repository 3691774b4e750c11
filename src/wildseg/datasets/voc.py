"""Read Pascal VOC: masks of classes and of objects, or an XML file of boxes for each photo."""

import itertools
import re
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element

from wildseg.core.classes import Category, ClassTable, tidy_name
from wildseg.datasets.drawings import Drawing, Shape, drawn_dataset
from wildseg.datasets.label_files import child, explained, files_in, head_matches, read_lines, read_xml
from wildseg.datasets.label_images import IGNORED, UNLABELLED, Legend
from wildseg.datasets.mask_folders import with_listed_stuff
from wildseg.datasets.outlines import Box, Polygon, polygon
from wildseg.datasets.photo_paths import PhotoFolder
from wildseg.datasets.samples import Annotation, Dataset, Sample, joined, stated_size_hw, tags_of
from wildseg.datasets.sidecars import Sidecars
from wildseg.datasets.splits import Splits
from wildseg.media.folders import find_files, find_images
from wildseg.support.errors import WildsegError

MASK_FOLDER = "SegmentationClass"
_BACKGROUND_NAMES = ("background", "_background_", "__background__")
_SNIFFED_FILES = 200
_OWN_PHOTO = re.compile(r"20\d\d_\d{6}")
_OWN_CLASSES = (
    "background", "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow",
    "diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa", "train",
    "tvmonitor",
)  # fmt: skip


def find_voc(root: Path) -> Splits:
    photos = child(root, "JPEGImages", "images")
    masks = child(root, MASK_FOLDER)
    sets = child(root, "ImageSets")
    if photos is None or not (masks or (sets and child(root, "Annotations"))):
        return {}
    listings = files_in(sets and child(sets, *(("Segmentation", "Main") if masks else ("Main",))), ".txt")
    # Main/ also has a list for each class and split, such as cat_train.txt.
    stems = {listing.stem for listing in listings}
    listings = [
        path for path in listings if "_" not in path.stem or path.stem.rpartition("_")[2] not in stems
    ]
    splits: Splits = {listing.stem: partial(_read_root, root, photos, listing) for listing in listings}
    return splits or {"": partial(_read_root, root, photos, None)}


def is_voc(path: Path) -> bool:
    return head_matches(path, r"<annotation[\s>/]")


def voc_sidecars(sidecars: Sidecars) -> Splits:
    sidecars = sidecars.where(is_voc)
    if not sidecars.photos_of:
        return {}
    return sidecars.splits(lambda part: with_listed_stuff(_read_boxes(part), part.root))


def _read_root(root: Path, photo_folder: Path, listing: Path | None) -> Dataset:
    """A photo's masks are taken if it has any, and otherwise its boxes."""
    photos = _listed_photos(photo_folder, listing) if listing else find_images(photo_folder)
    class_masks = _file_of_photo(root, photos, MASK_FOLDER, ".png")
    object_masks = _file_of_photo(root, photos, "SegmentationObject", ".png")
    parts = []
    if class_masks:
        categories, legend = _read_classes(root, photos[0])
        annotations = tuple(Annotation(category, category.id) for category in categories)
        samples = (
            Sample(
                photo.stem, photo, "voc", mask, annotations, tags=tags_of(photo, root), legend=legend,
                object_path=object_masks.get(photo),
            )
            for photo, mask in class_masks.items()
        )  # fmt: skip
        parts.append(Dataset(root, ClassTable.of(categories), tuple(samples)))
    rest = [photo for photo in photos if photo not in class_masks]
    if rest or not parts:
        boxes = {path: [photo] for photo, path in _file_of_photo(root, rest, "Annotations", ".xml").items()}
        parts.append(_read_boxes(Sidecars(root, boxes, rest)))
    return with_listed_stuff(joined(parts, lambda sample: sample.image_path), root)


def _listed_photos(folder: Path, listing: Path) -> list[Path]:
    photos = PhotoFolder(folder)
    found = ((photos.matches(name) or [photos.as_listed(f"{name}.jpg")]) for name in read_lines(listing))
    return list(dict.fromkeys(itertools.chain.from_iterable(found)))


def _file_of_photo(root: Path, photos: list[Path], folder_name: str, suffix: str) -> dict[Path, Path]:
    folder = child(root, folder_name)
    paths = find_files(folder, {suffix}) if folder else []
    pairs = Sidecars.paired(root, photos, paths).photos_of
    file_of = {photo: path for path, found in pairs.items() for photo in found}
    return {photo: file_of[photo] for photo in photos if photo in file_of}


def _read_classes(root: Path, photo: Path) -> tuple[list[Category], Legend]:
    """From CVAT's labelmap.txt, which has colours, or LabelMe's class_names.txt, or as in VOC itself."""
    labelmap = child(root, "labelmap.txt")
    colours = None
    if labelmap:
        rows = [line.rsplit(":", 3) for line in read_lines(labelmap) if not line.startswith("#")]
        names = [row[0] for row in rows]
        with explained(f"{labelmap}: each line must be like road:128,64,128::"):
            colours = [int.from_bytes(bytes(map(int, row[1].split(","))), "little") for row in rows]
    elif listing := child(root, "class_names.txt"):
        names = read_lines(listing)
    elif _OWN_PHOTO.fullmatch(photo.stem) or _has_own_classes(root):
        names = list(_OWN_CLASSES)
    else:
        raise WildsegError(f"{root}: class_names.txt must name the masks' values, a line each from 0 on")
    categories = [
        Category(value, tidy_name(name), isthing=True)
        for value, name in enumerate(names)
        if name.casefold() not in _BACKGROUND_NAMES
    ]
    values = frozenset(category.id for category in categories)
    value_of_colour = {_palette_colour(255): IGNORED}
    for value, colour in enumerate(colours or map(_palette_colour, range(len(names)))):
        value_of_colour[colour] = value if value in values else UNLABELLED
    if colours and len(set(colours)) < len(colours):
        raise WildsegError(
            f"{labelmap}: two classes have the same colour, so the masks cannot tell them apart"
        )
    return categories, Legend(values, value_of_colour, trusts_indices=not labelmap)


def _has_own_classes(root: Path) -> bool:
    """Whether the first XML files name VOC's own classes, and no other."""
    paths = files_in(child(root, "Annotations"), ".xml")[:_SNIFFED_FILES]
    names = {name.text for path in paths for name in read_xml(path).iterfind("object/name")}
    return bool(names) and names.issubset(_OWN_CLASSES)


def _palette_colour(value: int) -> int:
    """VOC deals a value's bits out to red, green and blue, from their highest bits down."""
    return sum((value >> bit & 1) << (8 * (bit % 3) + 7 - bit // 3) for bit in range(8))


def _read_boxes(sidecars: Sidecars) -> Dataset:
    drawings, unlabelled = sidecars.drawings(_parse)
    return drawn_dataset(sidecars.root, drawings, {}, unlabelled)


def _parse(path: Path) -> Drawing:
    content = read_xml(path)
    if content.tag != "annotation":
        raise ValueError(f"not a VOC file: it starts with <{content.tag}>, not <annotation>")
    shapes = [Shape(entry.findtext("name", ""), _outline(entry)) for entry in content.iterfind("object")]
    size_hw = stated_size_hw(content.findtext("size/height"), content.findtext("size/width"))
    return Drawing(Path(content.findtext("filename") or f"{path.stem}.jpg"), path, shapes, size_hw)


def _outline(entry: Element) -> Box | Polygon:
    # <x1>, <y1> and so on, as Roboflow and supervision add them.
    if points := [field.text for field in entry.iterfind("polygon//*") if field.tag[0] in "xy"]:
        return polygon(points)
    fields = {field.tag: field.text or "" for field in entry.iterfind("bndbox/*")}
    corners = [fields[key] for key in ("xmin", "ymin", "xmax", "ymax")]
    box = Box.around(polygon(corners))
    if any("." in corner for corner in corners):  # CVAT's fractions count from 0, as COCO's do
        return box
    return Box(box.x - 1, box.y - 1, box.width + 1, box.height + 1)  # whole pixels, counted from 1
