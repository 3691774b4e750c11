"""PNG files whose pixels are labels."""

from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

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
    trusts_indices: bool = False  # a palette image is read by index, though the classes have colours


def read_ids(path: Path) -> np.ndarray:
    """(H, W) int32 from a COCO panoptic PNG, where id = R + 256 G + 65536 B."""
    with open_image(path) as image:
        is_plain = image.mode in ("L", "LA", "I", "I;16")
        ids = _values(image) if is_plain else packed(np.asarray(image.convert("RGB")))
        return _less_transparent(ids, image, 0)


def packed(rgb: np.ndarray) -> np.ndarray:
    """(H, W) int32: R + 256 G + 65536 B."""
    values = cv2.cvtColor(rgb, cv2.COLOR_RGB2RGBA).view("<i4")[..., 0]
    values &= 0xFFFFFF
    return values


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
        reads_palette = image.mode == "P" and bool(legend.value_of_colour) and not legend.trusts_indices
        is_plain = image.mode == "LA" or (len(image.getbands()) == 1 and not reads_palette)
        keys = _values(image) if is_plain else packed(np.asarray(image.convert("RGB")))
        is_layer = "A" in image.getbands()
        keys = _less_transparent(keys, image, UNLABELLED)
    present = distinct(keys)
    painted = [key for key in present if key != UNLABELLED]
    if is_layer and UNLABELLED in present and len(painted) == len(legend.values) == 1:
        meanings = dict(zip(painted, legend.values, strict=True))  # one shape and one class, whatever the ink
    else:
        meanings = {key: _meaning(path, key, legend, is_colour=not is_plain) for key in painted}
    return np.array([UNLABELLED, *meanings.values()], np.int32)[renumber(keys, meanings)]


def _meaning(path: Path, key: int, legend: Legend, *, is_colour: bool) -> int:
    colour = list(key.to_bytes(3, "little")) if is_colour else []
    if is_colour and legend.value_of_colour:
        value = legend.value_of_colour.get(key, {0: UNLABELLED, 0xFFFFFF: IGNORED}.get(key))
        if value is None:
            raise WildsegError(f"{path}: the colour {colour} belongs to no class")
        return value
    if len(set(colour)) > 1:
        raise WildsegError(f"{path}: the mask is in colour; give each class its color in classes.json")
    value = colour[0] if is_colour else key
    if value in legend.values:
        return value
    if legend.ignores_the_rest or value == 255:
        return IGNORED
    if value != 0:
        raise WildsegError(f"{path}: the value {value} belongs to no class")
    return UNLABELLED


def _values(image: Image.Image) -> np.ndarray:
    return np.asarray(image.getchannel(0) if image.mode == "LA" else image).astype(np.int32)


def _less_transparent(keys: np.ndarray, image: Image.Image, blank: int) -> np.ndarray:
    """A layer may be see-through as a whole, so transparent means under half of its greatest opacity."""
    if not image.has_transparency_data:
        return keys
    alpha = np.asarray(image.convert("RGBA").getchannel("A"))
    return np.where(alpha > alpha.max() // 2, keys, np.int32(blank))
