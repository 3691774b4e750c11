"""PNG files whose pixels are labels."""

from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np

from wildseg.core.id_maps import distinct, renumber
from wildseg.media.images import open_image
from wildseg.support.errors import WildsegError
from wildseg.support.files import write_bytes

# What `read_class_mask` gives where a pixel has no class.
UNLABELLED = -2
IGNORED = -1


@dataclass(frozen=True)
class Legend:
    """What the values of a class mask mean. Unless a class has them, 0 is void and 255 is ignored."""

    values: frozenset[int]
    value_of_colour: dict[int, int] = field(default_factory=dict)  # by R + 256 G + 65536 B
    ignores_the_rest: bool = False  # every unlisted value, 0 included


def read_ids(path: Path) -> np.ndarray:
    """(H, W) int32 from a COCO panoptic PNG, where id = R + 256 G + 65536 B."""
    with open_image(path) as image:
        if image.mode in ("L", "I", "I;16"):
            return np.asarray(image).astype(np.int32)
        return _packed(np.asarray(image.convert("RGB")))


def write_ids(path: Path, ids: np.ndarray) -> None:
    rgba = np.ascontiguousarray(ids, "<i4").view(np.uint8).reshape(*ids.shape, 4)
    write_png(path, cv2.cvtColor(rgba, cv2.COLOR_RGBA2BGR))


def write_png(path: Path, pixels: np.ndarray) -> None:
    write_bytes(path, cv2.imencode(".png", pixels)[1].tobytes())


def read_class_mask(path: Path, legend: Legend) -> np.ndarray:
    """(H, W) int32: a value of the legend, UNLABELLED or IGNORED. Palette indices stay as they are."""
    with open_image(path) as image:
        if image.format == "JPEG":
            raise WildsegError(f"{path}: JPEG compression changes a mask's values; save masks as PNG")
        is_plain = len(image.getbands()) == 1 and not (image.mode == "P" and legend.value_of_colour)
        pixels = np.asarray(image if is_plain else image.convert("RGB"))
    by_colour = not is_plain and bool(legend.value_of_colour)
    if not is_plain and not by_colour and (pixels != pixels[..., :1]).any():
        raise WildsegError(f"{path}: the mask is in colour; give each class its color in classes.json")
    keys = _packed(pixels) if by_colour else (pixels if is_plain else pixels[..., 0]).astype(np.int32)
    listed = legend.value_of_colour if by_colour else {value: value for value in legend.values}
    meanings = (
        listed
        if legend.ignores_the_rest
        else {0: UNLABELLED, 0xFFFFFF if by_colour else 255: IGNORED} | listed
    )
    present = distinct(keys)
    for stray in () if legend.ignores_the_rest else sorted(set(present) - meanings.keys()):
        what = f"colour {list(stray.to_bytes(3, 'little'))}" if by_colour else f"value {stray}"
        raise WildsegError(f"{path}: the {what} belongs to no class")
    return np.array([meanings.get(key, IGNORED) for key in present], np.int32)[renumber(keys, present) - 1]


def _packed(rgb: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(rgb, cv2.COLOR_RGB2RGBA).view("<i4")[..., 0] & 0xFFFFFF
