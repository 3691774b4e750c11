"""The named unknown objects of a data set, and which guesses at them count as right."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wildseg.media.crops import crop
from wildseg.media.images import read_image

_LINES = Path(__file__).with_name("synonyms.txt").read_text(encoding="utf-8").splitlines()
SYNONYMS = [set(line.split(", ")) for line in _LINES if not line.startswith("#")]


@dataclass(frozen=True)
class NamedObject:
    photo: Path
    segment_id: int
    name: str
    bbox: list[float]

    def crop(self) -> np.ndarray:
        x, y, width, height = self.bbox
        return crop(read_image(self.photo), (x, y, x + width, y + height))


def named_objects(root: Path, split: str) -> list[NamedObject]:
    content = json.loads((root / f"annotations/panoptic_{split}2017.json").read_bytes())
    photos = {image["id"]: root / f"{split}2017" / image["file_name"] for image in content["images"]}
    return [
        NamedObject(photos[annotation["image_id"]], info["id"], info["name"], info["bbox"])
        for annotation in content["annotations"]
        for info in annotation["segments_info"]
        if "name" in info
    ]


def is_right(guess: str, name: str) -> bool:
    return guess == name or any({guess, name} <= line for line in SYNONYMS)
