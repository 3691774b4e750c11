"""Write COCO's JSON a line at a time, since a video can have millions of entries."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from wildseg.core.classes import Category
from wildseg.datasets.coco import RESULTS_VERSION
from wildseg.results.journal import Entry
from wildseg.support.files import atomic

_INFO = {"description": "Model-labelled by wildseg", "format_version": RESULTS_VERSION}


def write_coco(
    path: Path,
    images: Iterable[tuple[int | str, Entry]],
    annotations: Iterable[dict[str, Any]],
    categories: Iterable[Category],
) -> None:
    """Each of the `images` comes with its id."""
    lists = {
        "licenses": (),
        "images": (
            {"id": image_id, **entry["image"], "height": entry["size_hw"][0], "width": entry["size_hw"][1]}
            for image_id, entry in images
        ),
        "annotations": annotations,
        "categories": (category.to_coco() for category in categories),
    }
    with atomic(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        file.write(f'{{"info": {json.dumps(_INFO)}')
        for key, items in lists.items():
            file.write(f',\n"{key}": [')
            file.writelines(f"{',' if place else ''}\n{json.dumps(item)}" for place, item in enumerate(items))
            file.write("]")
        file.write("}\n")
