"""Reviewed results as a COCO instances data set, in the layout that CVAT imports."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from PIL import Image

from wildseg.core.classes import Category
from wildseg.datasets.outlines import encoded_mask
from wildseg.discovery.catalogue import Catalogue, Picture
from wildseg.media.images import save_image
from wildseg.support.errors import WildsegError
from wildseg.support.files import write_json

_FRAME_SECONDS = 1.0


def write_labels(catalogue: Catalogue, names: Mapping[str, str], out: Path) -> tuple[int, int]:
    """`names` gives unknown objects a class, by key; any other stays unlabelled.

    Returns how many images were written, and how many were left out because their source is gone.
    """
    classes = {c.name: c for picture in catalogue.pictures[:1] for c in picture.results.classes.known}
    for name in dict.fromkeys(names.values()):
        classes.setdefault(
            name, Category(max((c.id for c in classes.values()), default=0) + 1, name, isthing=True)
        )
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    gone = 0
    for picture in _sampled(catalogue):
        scene = catalogue.scene(picture)
        if scene.image is None:
            gone += 1
            continue
        height, width = scene.ids.shape
        file_name = f"{picture.name}.jpg"
        # Upright, as its labels are.
        save_image(
            catalogue.checked(out / "images/default" / file_name),
            Image.fromarray(scene.image),
            quality=95,
            subsampling=0,
        )
        images.append({"id": len(images) + 1, "file_name": file_name, "height": height, "width": width})
        for segment in scene.segments:
            if known := names.get(picture.object_key(segment.id)) if segment.is_unknown else segment.name:
                annotations.append({
                    "id": len(annotations) + 1, "image_id": len(images), "category_id": classes[known].id,
                    "segmentation": encoded_mask(scene.mask(segment)),
                    "area": segment.area, "bbox": segment.bbox, "iscrowd": 0,
                })  # fmt: skip
    if not images:
        raise WildsegError(
            "labels need their images, and those have moved or changed since they were segmented"
        )
    content = {
        "info": {
            "description": "Model-labelled by wildseg; the names of discovered classes were given in review"
        },
        "licenses": [],
        "images": images,
        "annotations": annotations,
        "categories": [category.to_coco() for category in classes.values()],
    }
    write_json(out / "annotations/instances_default.json", content)
    return len(images), gone


def _sampled(catalogue: Catalogue) -> Iterator[Picture]:
    """Every photo; of a video, a key frame each second, and the best frame of each unknown track."""
    best = {unknown.picture for unknown in catalogue.unknowns.values()}
    last = (None, -math.inf)
    for place, picture in enumerate(catalogue.pictures):
        image = picture.entry["image"]
        is_due = not picture.video or (
            image["key_frame"] and (picture.video != last[0] or image["time"] >= last[1] + _FRAME_SECONDS)
        )
        if is_due or place in best:
            last = (picture.video, image.get("time", 0.0))  # type: ignore[assignment]
            yield picture
