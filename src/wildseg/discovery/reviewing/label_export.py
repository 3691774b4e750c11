"""Reviewed results as a COCO instances data set, in the layout that CVAT imports."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from PIL import Image

from wildseg.datasets.outlines import encoded_mask
from wildseg.discovery.catalogue import Picture
from wildseg.discovery.reviewing.corrected import Corrected
from wildseg.media.images import save_image
from wildseg.support.errors import WildsegError
from wildseg.support.files import write_json

LABELS_FILE = "annotations/instances_default.json"
_FRAME_SECONDS = 1.0


def write_labels(corrected: Corrected, out: Path, *, checked_only: bool) -> tuple[int, int]:
    """Returns how many images were written, and how many were left out because their source is gone."""
    catalogue = corrected.run.catalogue
    pictures = list(filter(corrected.is_checked, catalogue.pictures) if checked_only else _sampled(corrected))
    if not pictures:
        raise WildsegError("mark a picture as checked first")
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for picture in pictures:
        scene = corrected.scene(picture)
        if scene.image is None:
            continue
        height, width = scene.ids.shape
        file_name = f"{picture.name}.jpg"
        path = catalogue.checked(out / "images/default" / file_name)
        upright = Image.fromarray(scene.image)  # as its labels are, which the source's own file may not be
        save_image(path, upright, quality=95, subsampling=0)
        images.append({
            "id": len(images) + 1, "file_name": file_name, "height": height, "width": width,
            "checked": corrected.is_checked(picture),
        })  # fmt: skip
        for segment in scene.segments:
            annotations.append({
                "id": len(annotations) + 1, "image_id": len(images), "category_id": segment.category_id,
                "segmentation": encoded_mask(scene.mask(segment)),
                "area": segment.area, "bbox": segment.bbox, "iscrowd": 0,
            })  # fmt: skip
    if not images:
        raise WildsegError(
            "labels need their images, and those have moved or changed since they were segmented"
        )
    used = {annotation["category_id"] for annotation in annotations}
    content = {
        "info": {"description": "Model-labelled by wildseg, with the names and corrections given in review"},
        "licenses": [],
        "images": images,
        "annotations": annotations,
        "categories": [c.to_coco() for c in corrected.classes if not c.is_unknown or c.id in used],
    }
    write_json(out / LABELS_FILE, content)
    return len(images), len(pictures) - len(images)


def _sampled(corrected: Corrected) -> Iterator[Picture]:
    """Every photo. Of a video, a key frame each second, and the frames that the user's work is seen in."""
    run = corrected.run
    wanted = {run.catalogue.pictures[unknown.picture].name for unknown in run.catalogue.unknowns.values()}
    wanted |= {picture.name for picture in map(run.picture_of, corrected.names) if picture}
    last_times: dict[str | None, float] = {}
    for picture in run.catalogue.pictures:
        image = picture.entry["image"]
        due_time = last_times.get(picture.video, -math.inf) + _FRAME_SECONDS
        is_due = not picture.video or (image["key_frame"] and image["time"] >= due_time)
        if is_due or picture.name in wanted or corrected.is_checked(picture):
            last_times[picture.video] = image.get("time", 0.0)
            yield picture
