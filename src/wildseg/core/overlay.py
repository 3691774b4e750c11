"""Draw a scene over its photo."""

import colorsys
import functools
import importlib.util
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from wildseg.core.segment import Segment

Colour = tuple[int, int, int]
Box = tuple[float, float, float, float]

UNKNOWN_COLOUR: Colour = (255, 0, 200)  # no known class gets a hue near it
_HUES = (48, 205, 22, 130, 262, 62, 180, 4, 228, 88, 35, 160, 245)  # neighbouring ids lie far apart
_WHITE: Colour = (255, 255, 255)
_TINT = 0.42
_MAX_LABEL_LENGTH = 32


def draw_overlay(
    ids: np.ndarray, segments: tuple[Segment, ...], image: np.ndarray | None, *, shows_ids: bool
) -> Image.Image:
    height, width = ids.shape
    unit = max((height * width) ** 0.5 / 600, 0.75)  # line widths and type grow with the image
    canvas = np.full((height, width, 3), 128, np.uint8) if image is None else image.copy()
    # Stuff first and unknown objects last, so that the outlines that matter most lie on top.
    ordered = sorted(segments, key=lambda segment: (segment.isthing, segment.is_unknown))
    patches = [(segment, *_patch(ids, segment)) for segment in ordered if segment.area]
    for segment, region, mask in patches:
        _fill(canvas[region], mask, segment, unit)
    for segment, region, mask in patches:
        _outline(canvas, mask, (region[1].start, region[0].start), segment, unit)
    overlay = Image.fromarray(canvas)
    taken: list[Box] = []
    for segment, _, mask in sorted(
        patches, key=lambda p: (not p[0].is_unknown, not p[0].isthing, -p[0].area)
    ):
        _label(overlay, mask, segment, _caption(segment, shows_ids), unit, taken)
    return overlay


def segment_colour(segment: Segment) -> Colour:
    """The hue follows the class; objects of one class differ in brightness, to tell them apart."""
    if segment.is_unknown:
        return UNKNOWN_COLOUR
    hue = _HUES[segment.category_id % len(_HUES)] / 360
    saturation, value = (0.85, 1 - 0.3 * (segment.id * 0.618 % 1)) if segment.isthing else (0.5, 0.8)
    red, green, blue = (round(255 * part) for part in colorsys.hsv_to_rgb(hue, saturation, value))
    return red, green, blue


def _patch(ids: np.ndarray, segment: Segment) -> tuple[tuple[slice, slice], np.ndarray]:
    left, top, right, bottom = map(round, segment.xyxy)
    region = slice(top, bottom), slice(left, right)
    return region, (ids[region] == segment.id).view(np.uint8)


def _fill(pixels: np.ndarray, mask: np.ndarray, segment: Segment, unit: float) -> None:
    tint = np.column_stack([(1 - _TINT) * np.eye(3), _TINT * np.array(segment_colour(segment))])
    tinted = cv2.transform(pixels, tint)
    if segment.is_unknown:  # hatched, so that it stands out in grey print and to every eye
        height, width = mask.shape
        for x in range(0, height + width, round(11 * unit)):
            cv2.line(tinted, (x, 0), (x - height, height), _WHITE, max(round(unit), 1), cv2.LINE_AA)
    cv2.copyTo(tinted, mask, pixels)


def _outline(
    canvas: np.ndarray, mask: np.ndarray, corner: tuple[int, int], segment: Segment, unit: float
) -> None:
    contours = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE, offset=corner)[0]
    colour = segment_colour(segment)
    if segment.is_unknown:
        cv2.drawContours(canvas, contours, -1, _WHITE, max(round(3 * unit), 3), cv2.LINE_AA)
    thickness = max(int((2 if segment.is_unknown else 1.5 if segment.isthing else 1) * unit), 1)
    cv2.drawContours(canvas, contours, -1, colour if segment.isthing else _WHITE, thickness, cv2.LINE_AA)


def _caption(segment: Segment, shows_ids: bool) -> str:
    guess = segment.guess if segment.is_unknown else None
    name = " ".join((guess or segment.name).split())[:_MAX_LABEL_LENGTH] + ("?" if guess else "")
    return f"{name} {segment.id}" if segment.isthing and shows_ids else name


def _label(
    overlay: Image.Image, mask: np.ndarray, segment: Segment, text: str, unit: float, taken: list[Box]
) -> None:
    """Deep inside the segment, or beside a small one; left out where every place is taken."""
    size = round((13 if segment.isthing else 12) * unit)
    font = label_font(size, bold=segment.isthing)
    width, height = font.getlength(text) + 0.7 * size, 1.45 * size
    x, y = np.add(_deepest_point(mask), segment.bbox[:2])
    inside = [y, y - height, y + height]
    beside = [segment.xyxy[1] - height / 2, segment.xyxy[3] + height / 2]
    for centre in (
        beside + inside if segment.isthing and segment.area < 4 * width * height else inside + beside
    ):
        left = min(max(x - width / 2, 0), overlay.width - width)
        top = min(max(centre - height / 2, 0), overlay.height - height)
        box = (left, top, left + width, top + height)
        if min(left, top) >= 0 and not any(_touch(box, other) for other in taken):
            taken.append(box)
            colour = segment_colour(segment)
            fill = colour if segment.is_unknown else tuple(round(0.45 * part) for part in colour)
            draw = ImageDraw.Draw(overlay)
            draw.rounded_rectangle(
                box, 0.25 * size, fill, _WHITE if segment.is_unknown else colour, round(unit)
            )
            draw.text((left + width / 2, top + height / 2), text, _WHITE, font, anchor="mm")
            return


def _deepest_point(mask: np.ndarray) -> tuple[float, float]:
    step = max(min(mask.shape) // 64, 1)
    depths = cv2.distanceTransform(np.pad(mask[::step, ::step], 1), cv2.DIST_L2, 3)
    x, y = cv2.minMaxLoc(depths)[3]
    return (x - 0.5) * step, (y - 0.5) * step


def _touch(first: Box, second: Box) -> bool:
    return first[0] < second[2] and second[0] < first[2] and first[1] < second[3] and second[1] < first[3]


@functools.cache
def label_font(size: int, *, bold: bool) -> ImageFont.FreeTypeFont:
    """DejaVu covers far more scripts than Pillow's own font. Matplotlib ships it, but is slow to import."""
    spec = importlib.util.find_spec("matplotlib")
    assert spec and spec.origin
    name = "DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf"
    return ImageFont.truetype(Path(spec.origin).parent / "mpl-data/fonts/ttf" / name, size)
