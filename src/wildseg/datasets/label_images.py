"""PNG files whose pixels are labels."""

from pathlib import Path

import cv2
import numpy as np

from wildseg.errors import WildsegError
from wildseg.files import atomic
from wildseg.media.images import open_image

VOID_VALUE, IGNORE_VALUE = 0, 255  # in a class mask, unless a class has that id
NO_VALUE = -1  # stands for black, where a mask is in colour


def read_ids(path: Path) -> np.ndarray:
    """(H, W) int32 from a COCO panoptic PNG, where id = R + 256 G + 65536 B."""
    with open_image(path) as image:
        if image.mode in ("L", "I", "I;16"):
            return np.asarray(image).astype(np.int32)
        return _packed(np.asarray(image.convert("RGB")))


def write_ids(path: Path, ids: np.ndarray) -> None:
    rgba = np.ascontiguousarray(ids, "<i4").view(np.uint8).reshape(*ids.shape, 4)
    encoded = cv2.imencode(".png", cv2.cvtColor(rgba, cv2.COLOR_RGBA2BGR))[1]
    with atomic(path) as scratch:
        scratch.write_bytes(encoded.tobytes())


def read_class_values(path: Path, value_of_colour: dict[int, int]) -> np.ndarray:
    """(H, W) int32 from a class mask: grey levels, palette indices, or colours that the classes list."""
    with open_image(path) as image:
        if image.format == "JPEG":
            raise WildsegError(f"{path}: JPEG compression changes a mask's values; save masks as PNG")
        if len(image.getbands()) == 1 and not (image.mode == "P" and value_of_colour):
            return np.asarray(image).astype(np.int32)
        rgb = np.asarray(image.convert("RGB"))
    if not value_of_colour:
        if (rgb == rgb[..., :1]).all():
            return rgb[..., 0].astype(np.int32)
        raise WildsegError(f"{path}: the mask is in colour; give each class its color in classes.json")
    colours, places = np.unique(_packed(rgb), return_inverse=True)
    value_of_colour = {0: NO_VALUE, 0xFFFFFF: IGNORE_VALUE} | value_of_colour
    for colour in set(colours.tolist()) - value_of_colour.keys():
        raise WildsegError(f"{path}: the colour {list(colour.to_bytes(3, 'little'))} belongs to no class")
    values = np.array([value_of_colour[colour] for colour in colours.tolist()], np.int32)
    return values[places].reshape(rgb.shape[:2])


def _packed(rgb: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(rgb, cv2.COLOR_RGB2RGBA).view("<i4")[..., 0] & 0xFFFFFF
