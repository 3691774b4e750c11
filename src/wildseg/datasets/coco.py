"""Read COCO JSON files: panoptic, instances, or boxes only."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from wildseg.core.classes import Category, ClassTable
from wildseg.datasets.label_files import child, files_in, head_matches
from wildseg.datasets.outlines import Box
from wildseg.datasets.photo_paths import PhotoFolder, one_for_each_photo, photo_folder
from wildseg.datasets.samples import Annotation, Dataset, Sample, stated_size_hw
from wildseg.datasets.splits import Splits, split_of_folder
from wildseg.support.errors import WildsegError, reason
from wildseg.support.files import is_plain_name, read_json

RESULTS_VERSION = 1  # of the COCO files that wildseg writes
# COCO's other annotation files, and files of wildseg's own, lie beside the ones that hold segments.
_NOT_SEGMENTS = ("captions", "person_keypoints", "image_info", "stuff", "classes", "notes")
_SNIFFED_FILES = 20  # a folder with more JSON files has one for each photo


def find_coco(root: Path) -> Splits:
    return json_splits(root) if any(map(is_coco, _json_files(root)[:_SNIFFED_FILES])) else {}


def json_splits(root: Path) -> Splits:
    """Every JSON file that may be COCO's, so that a damaged one is named and not passed over."""
    return {path.name: partial(read_coco, path) for path in _json_files(root)}


def _json_files(root: Path) -> list[Path]:
    paths = (path for folder in (root, child(root, "annotations")) for path in files_in(folder, ".json"))
    return [path for path in paths if not path.name.startswith(_NOT_SEGMENTS)]


def is_coco(path: Path) -> bool:
    return head_matches(path, r'"(images|annotations|categories|videos)"\s*:\s*\[')


def read_coco(path: Path, *, fallback_classes: ClassTable | None = None) -> Dataset:
    """`fallback_classes` names the ids of a file that lists no categories, as predictions may not."""
    content = read_json(path)
    if not isinstance(content, dict) or not isinstance(content.get("annotations"), list):
        raise WildsegError(f"{path}: not a COCO file: it has no list of annotations")
    try:
        check_version(content.get("info"))
        if fallback_classes and not content.get("categories"):
            content["categories"] = [category.to_coco() for category in fallback_classes]
        if any("annotations" in entry for entry in content["annotations"]):
            content |= _flattened_videos(content)
        panoptic = any("segments_info" in entry for entry in content["annotations"])
        return _read_panoptic(path, content) if panoptic else _read_instances(path, content)
    except KeyError as error:
        raise WildsegError(f"{path}: not a COCO file: the field {error} is missing") from error
    except (TypeError, ValueError, AttributeError) as error:
        raise WildsegError(f"{path}: a field has the wrong form ({reason(error)})") from error
    except WildsegError as error:
        raise WildsegError(f"{path}: {error}") from error


def check_version(info: object) -> None:
    if isinstance(info, dict) and "wildseg" in str(info.get("description")):
        version = info.get("format_version", 0)
        if version > RESULTS_VERSION:
            raise WildsegError(f"has format version {version}; upgrade wildseg to open it")


def _flattened_videos(content: dict[str, Any]) -> dict[str, Any]:
    """VIPSeg's JSON lists frames within videos; their files lie in a folder for each video."""
    images = []
    annotations = []
    frames = {video["video_id"]: video["images"] for video in content.get("videos", [])}
    for video in content["annotations"]:
        name = str(video["video_id"])
        sources = {Path(image["file_name"]).stem: image["file_name"] for image in frames.get(name, [])}
        for entry in video["annotations"]:
            stem = Path(entry["file_name"]).stem
            images.append(
                {
                    "id": f"{name}/{stem}",
                    "file_name": f"{name}/{sources.get(stem, stem + '.jpg')}",
                    "video": name,
                }
            )
            annotations.append(entry | {"image_id": f"{name}/{stem}", "file_name": f"{name}/{stem}.png"})
    return {"images": images, "annotations": annotations}


def _read_panoptic(path: Path, content: dict[str, Any]) -> Dataset:
    entries = content["annotations"]
    if any("isthing" not in category for category in content["categories"]):
        raise KeyError("isthing")
    categories = _categories(content, (info for entry in entries for info in entry["segments_info"]))
    images = _by_id(content.get("images", []), "id")
    entry_of = _by_id(entries, "image_id")
    png_folder = _png_folder(path, entries)
    pngs = {image_id: png_folder.locate(entry["file_name"])[0] for image_id, entry in entry_of.items()}
    photos = _photo_folder(path, images.values(), set(pngs.values()))
    samples = []
    for image_id, entry in entry_of.items():
        image = images.get(image_id, entry)
        annotations = tuple(_annotation(info, int(info["id"]), categories) for info in entry["segments_info"])
        if len({annotation.id for annotation in annotations if annotation.id > 0}) != len(annotations):
            raise WildsegError(f"the segment ids of image {image_id} are not positive and distinct")
        photo, fault = photos.locate(image["file_name"])
        # A video's results mark their key frames, and lie in a folder of the video's name.
        video = image.get("video", path.resolve().parent.name if "key_frame" in image else None)
        if video is not None and not (isinstance(video, str) and is_plain_name(video)):
            video = None
        sample = Sample(
            image_id, photo, "panoptic", pngs[image_id], annotations, _size_hw(image), image, video=video
        )
        samples.append(replace(sample, fault=f"{path}: {fault}") if fault else sample)
    return Dataset(path, ClassTable.of(set(categories.values())), one_for_each_photo(samples))


def _read_instances(path: Path, content: dict[str, Any]) -> Dataset:
    categories = _categories(content, content["annotations"])
    images = _by_id(content["images"], "id")
    entries, notes = _with_true_crowds(content["annotations"], categories)
    annotations: dict[int | str, list[Annotation]] = defaultdict(list)
    for entry in entries:
        image_id = _image_id(entry["image_id"])
        if image_id not in images:
            raise WildsegError(f"an annotation belongs to image {image_id}, which is not listed")
        annotations[image_id].append(_annotation(entry, len(annotations[image_id]) + 1, categories))
    photos = _photo_folder(path, images.values())
    samples = []
    for key, image in images.items():
        photo, fault = photos.locate(image["file_name"])
        sample = Sample(key, photo, "instances", path, tuple(annotations[key]), _size_hw(image), image)
        samples.append(replace(sample, fault=f"{path}: {fault}") if fault else sample)
    return Dataset(path, ClassTable.of(set(categories.values())), one_for_each_photo(samples), notes)


def _with_true_crowds(
    entries: list[dict[str, Any]], categories: dict[int, Category]
) -> tuple[list[dict[str, Any]], tuple[str, ...]]:
    """CVAT marks every brush mask as a crowd. `occluded` gives it away, as does a class of only crowds."""
    with_objects = {categories[int(entry["category_id"])] for entry in entries if not _is_crowd(entry)}
    mended = []
    names = set()
    for entry in entries:
        category = categories[int(entry["category_id"])]
        is_brush = category not in with_objects or "occluded" in _attributes(entry)
        if _is_crowd(entry) and category.isthing and is_brush:
            names.add(category.name)
            entry = entry | {"iscrowd": 0}
        mended.append(entry)
    note = (
        f"Masks marked as crowds, as CVAT marks all brush masks, count as objects: {', '.join(sorted(names))}"
    )
    return mended, (note,) if names else ()


def _categories(content: dict[str, Any], annotations: Iterable[dict[str, Any]]) -> dict[int, Category]:
    """By listed id. A name listed twice is one class, with the id in use."""
    used = {int(entry["category_id"]) for entry in annotations}
    entries = content["categories"]
    # Roboflow lists the project itself first, as the parent of the real classes.
    parents = {entry.get("supercategory") for entry in entries}
    listed = [
        Category.from_coco(entry, isthing=True)
        for entry in entries
        if int(entry["id"]) in used or entry.get("supercategory") != "none" or entry["name"] not in parents
    ]
    if len({category.id for category in listed}) != len(listed):
        raise WildsegError("two categories have the same id")
    for missing in used - {category.id for category in listed}:
        raise WildsegError(f"an annotation has category_id {missing}, which is not among the categories")
    by_name = {category.name: category for category in sorted(listed, key=lambda c: (c.id in used, -c.id))}
    return {category.id: by_name[category.name] for category in listed}


def _annotation(entry: dict[str, Any], number: int, categories: dict[int, Category]) -> Annotation:
    bbox = entry.get("bbox") or None
    outline = entry.get("segmentation") or None
    if bbox and not outline and (degrees := float(_attributes(entry).get("rotation") or 0)):
        outline = [Box(*map(float, bbox)).polygon(degrees)]
    return Annotation(categories[int(entry["category_id"])], number, _is_crowd(entry), bbox, outline)


def _is_crowd(entry: dict[str, Any]) -> bool:
    return bool(int(entry.get("iscrowd") or 0))


def _attributes(entry: dict[str, Any]) -> dict[str, Any]:
    """CVAT's. Other tools keep lists under this key."""
    attributes = entry.get("attributes")
    return attributes if isinstance(attributes, dict) else {}


def _image_id(value: Any) -> int | str:
    return int(value) if str(value).isdecimal() or isinstance(value, float) else str(value)


def _by_id(entries: Iterable[dict[str, Any]], key: str) -> dict[int | str, dict[str, Any]]:
    found: dict[int | str, dict[str, Any]] = {}
    for entry in entries:
        if found.setdefault(_image_id(entry[key]), entry) != entry:
            raise WildsegError(f"image {entry[key]} is listed twice")
    return found


def _size_hw(image: dict[str, Any]) -> tuple[int, int] | None:
    return stated_size_hw(image.get("height"), image.get("width"))


def _photo_folder(path: Path, images: Iterable[dict[str, Any]], masks: Collection[Path] = ()) -> PhotoFolder:
    split = path.stem.rpartition("_")[2]  # panoptic_train2017 -> train2017
    home = path.parent
    parent = home.resolve().parent if home.name in ("", "..") else home.parent
    names = (split, f"images/{split}", "images", "imgs", "data", "")
    own, above = (
        [PhotoFolder(root / name, split_of_folder(split), masks) for name in names] for root in (home, parent)
    )
    # The label PNGs may have the very names of the photos, so a folder of their own is no place to look.
    mask_folders = {mask.parent for mask in masks} - {home}
    own, above = ([f for f in folders if f.path not in mask_folders] for folders in (own, above))
    # What lies above the file may be someone else's, unless the file is in a root's folder of labels.
    near, far = (own + above, []) if home.name.lower() == "annotations" else (own, above)
    return photo_folder(near, far, [image["file_name"] for image in images])


def _png_folder(path: Path, entries: list[dict[str, Any]]) -> PhotoFolder:
    names = (path.stem, "panoptic", "masks", "panomasksRGB", "pan_pred", "")
    folders = [PhotoFolder(path.parent / name) for name in names]
    # Beside the file lie the photos, which no search may take for label PNGs.
    return photo_folder(folders[:-1], folders[-1:], [entry["file_name"] for entry in entries])
