"""Read COCO JSON files: panoptic, instances, or boxes only."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath
from typing import Any

from wildseg.core.classes import Category, ClassTable
from wildseg.datasets.samples import Annotation, Dataset, Sample
from wildseg.support.errors import WildsegError, reason
from wildseg.support.files import is_plain_name, read_json


def read_coco(path: Path, *, fallback_classes: ClassTable | None = None) -> Dataset:
    """`fallback_classes` names the ids of a file that lists no categories, as predictions may not."""
    content = read_json(path)
    if not isinstance(content, dict) or not isinstance(content.get("annotations"), list):
        raise WildsegError(f"{path}: not a COCO file: it has no list of annotations")
    try:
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
    png_folders = [
        path.with_suffix(""),
        path.parent / "panoptic",
        *(path.parent / name for name in ("masks", "panomasksRGB", "pan_pred", "")),
    ]
    png_folder = _folder_holding(png_folders, entries)
    # The label PNGs may have the very names of the images, so a folder of their own is no place to look.
    places = [place for place in _image_folders(path) if place != png_folder or place == path.parent]
    image_folder = _folder_holding(places, list(images.values()))
    samples = []
    for image_id, entry in _by_id(entries, "image_id").items():
        image = images.get(image_id, entry)
        annotations = tuple(_annotation(info, int(info["id"]), categories) for info in entry["segments_info"])
        if len({annotation.id for annotation in annotations if annotation.id > 0}) != len(annotations):
            raise WildsegError(f"the segment ids of image {image_id} are not positive and distinct")
        image_path = _file_in(image_folder, image)
        png_path = _file_in(png_folder, entry)
        # A video's results mark their key frames, and lie in a folder of the video's name.
        video = image.get("video", path.resolve().parent.name if "key_frame" in image else None)
        if video is not None and not (isinstance(video, str) and is_plain_name(video)):
            video = None
        samples.append(
            Sample(
                image_id, image_path, "panoptic", png_path, annotations, _size_hw(image), image, video=video
            )
        )
    return Dataset(path, ClassTable.of(set(categories.values())), tuple(samples))


def _read_instances(path: Path, content: dict[str, Any]) -> Dataset:
    categories = _categories(content, content["annotations"])
    images = _by_id(content["images"], "id")
    annotations: dict[int | str, list[Annotation]] = defaultdict(list)
    for entry in content["annotations"]:
        image_id = _image_id(entry["image_id"])
        if image_id not in images:
            raise WildsegError(f"an annotation belongs to image {image_id}, which is not listed")
        annotations[image_id].append(_annotation(entry, len(annotations[image_id]) + 1, categories))
    folder = _folder_holding(_image_folders(path), list(images.values()))
    samples = tuple(
        Sample(
            key, _file_in(folder, image), "instances", path, tuple(annotations[key]), _size_hw(image), image
        )
        for key, image in images.items()
    )
    return Dataset(path, ClassTable.of(set(categories.values())), samples)


def _categories(content: dict[str, Any], annotations: Iterable[dict[str, Any]]) -> dict[int, Category]:
    """By listed id. A name listed twice, as Roboflow's placeholder is, is one class with the id in use."""
    used = {int(entry["category_id"]) for entry in annotations}
    listed = [Category.from_coco(entry, isthing=True) for entry in content["categories"]]
    if len({category.id for category in listed}) != len(listed):
        raise WildsegError("two categories have the same id")
    for missing in used - {category.id for category in listed}:
        raise WildsegError(f"an annotation has category_id {missing}, which is not among the categories")
    by_name = {category.name: category for category in sorted(listed, key=lambda c: (c.id in used, -c.id))}
    return {category.id: by_name[category.name] for category in listed}


def _annotation(entry: dict[str, Any], number: int, categories: dict[int, Category]) -> Annotation:
    category = categories[int(entry["category_id"])]
    iscrowd = bool(int(entry.get("iscrowd") or 0))
    return Annotation(category, number, iscrowd, entry.get("bbox") or None, entry.get("segmentation") or None)


def _image_id(value: Any) -> int | str:
    return int(value) if str(value).isdecimal() or isinstance(value, float) else str(value)


def _by_id(entries: Iterable[dict[str, Any]], key: str) -> dict[int | str, dict[str, Any]]:
    found: dict[int | str, dict[str, Any]] = {}
    for entry in entries:
        if found.setdefault(_image_id(entry[key]), entry) is not entry:
            raise WildsegError(f"image {entry[key]} is listed twice")
    return found


def _size_hw(image: dict[str, Any]) -> tuple[int, int] | None:
    return (int(image["height"]), int(image["width"])) if image.get("height") and image.get("width") else None


def _image_folders(path: Path) -> list[Path]:
    split = path.stem.rpartition("_")[2]  # panoptic_train2017 -> train2017
    home = path.parent
    parent = home.resolve().parent if home.name in ("", "..") else home.parent
    names = (split, f"images/{split}", "images", "data", "")
    return [root / name for root in (home, parent) for name in names]


def _folder_holding(folders: list[Path], entries: list[dict[str, Any]]) -> Path:
    """The first folder that holds one of the first files, or failing that the likeliest."""
    existing = [folder for folder in folders if folder.is_dir()] or folders
    holding = (f for f in existing if any(_file_in(f, entry).is_file() for entry in entries[:20]))
    return next(holding, existing[0])


def _file_in(folder: Path, entry: dict[str, Any]) -> Path:
    name = PureWindowsPath(entry["file_name"])  # splits at either kind of slash
    listed = folder / name.as_posix()
    # Label Studio and others keep the path that the file had on the labelling machine.
    if len(name.parts) > 1 and not listed.exists() and (name.anchor or ".." in name.parts):
        return folder / name.name
    return listed
