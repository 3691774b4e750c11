"""A colour for each class."""

import colorsys
import functools
from collections.abc import Iterable

import cv2
import numpy as np

from wildseg.core.classes import Category

Colour = tuple[int, int, int]

UNKNOWN_COLOUR: Colour = (255, 0, 200)
_HUES = range(0, 260, 4)  # in degrees; those near the unknown objects' magenta are left out
_PALETTE_SIZE = 256
_LEAST_LIGHTNESS = 45  # in CIELAB; a darker tint would hide the photo
_CLEAR_DIFFERENCE = 35  # in CIELAB


def class_colours(categories: Iterable[Category], *, is_fixed: bool) -> dict[Category, Colour]:
    """A class's id gives its colour. Unless `is_fixed`, one that is too like an earlier class's gives way."""
    rgb, lab = _palette()
    distances = np.full(len(lab), np.inf)  # to the nearest colour in use
    colours = {}
    for category in sorted(set(categories), key=lambda category: (not category.isthing, category.id)):
        if category.is_unknown:
            colours[category] = UNKNOWN_COLOUR
            continue
        place = category.id % len(lab)
        if not is_fixed and distances[place] < _CLEAR_DIFFERENCE:
            place = int(distances.argmax())
        colours[category] = tuple(rgb[place].tolist())
        distances = np.minimum(distances, np.linalg.norm(lab - lab[place], axis=1))
    return colours


def shaded(colour: Colour, brightness: float) -> Colour:
    red, green, blue = (round(brightness * part) for part in colour)
    return red, green, blue


@functools.cache
def _palette() -> tuple[np.ndarray, np.ndarray]:
    """(N, 3) RGB and CIELAB. Each colour is as far as can be from all before it."""
    levels = np.linspace(1, 0, 9)
    choices = [colorsys.hsv_to_rgb(h / 360, s, v) for h in _HUES for s in levels[:6] for v in levels[:4]]
    rgb = np.array(choices, np.float32)
    lab = cv2.cvtColor(rgb[None], cv2.COLOR_RGB2Lab)[0]
    distances = np.where(lab[:, 0] < _LEAST_LIGHTNESS, 0, np.inf)
    order = []
    for _ in range(_PALETTE_SIZE):
        order.append(distances.argmax())
        distances = np.minimum(distances, np.linalg.norm(lab - lab[order[-1]], axis=1))
    return (255 * rgb[order]).round().astype(int), lab[order]
