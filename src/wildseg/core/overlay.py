"""Draw a scene over its photo."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageDraw

from wildseg.core.classes import Category
from wildseg.core.colours import Colour, shaded
from wildseg.core.fonts import font_for
from wildseg.core.segment import Segment

Box = tuple[float, float, float, float]

_WHITE: Colour = (255, 255, 255)
_MAX_LABEL_LENGTH = 32


@dataclass(frozen=True)
class Style:
    colours: Mapping[Category, Colour]
    opacity: float
    labels: bool
    scores: bool
    boxes: bool
    ids: bool

    def colour(self, segment: Segment) -> Colour:
        """Objects of one known class differ a little in brightness, to tell them apart."""
        varies = segment.isthing and not segment.is_unknown
        return shaded(self.colours[segment.category], 1 - 0.2 * (segment.id * 0.618 % 1) if varies else 1)

    def caption(self, segment: Segment) -> str:
        guess = segment.guess if segment.is_unknown else None
        name = " ".join((guess or segment.category.plain_name).split())[:_MAX_LABEL_LENGTH]
        words = [f"{name}?" if guess else name]
        if self.ids and segment.isthing:
            words.append(str(segment.id))
        if self.scores:
            words.append(f"{segment.score:.2f}")
        return " ".join(words)


class _Patch(NamedTuple):
    segment: Segment
    colour: Colour
    region: tuple[slice, slice]
    mask: np.ndarray  # (h, w) bool, within the region


def draw_overlay(
    ids: np.ndarray, segments: Sequence[Segment], image: np.ndarray | None, style: Style
) -> Image.Image:
    height, width = ids.shape
    unit = max((height * width) ** 0.5 / 600, 0.75)  # line widths and type grow with the image
    canvas = np.full((height, width, 3), 128, np.uint8) if image is None else image.copy()
    # Stuff first and unknown objects last, so that the outlines that matter most lie on top.
    ordered = sorted(segments, key=lambda segment: (segment.isthing, segment.is_unknown, segment.area))
    patches = [_Patch(each, style.colour(each), *each.cut_from(ids)) for each in ordered if each.area]
    for patch in patches if style.opacity else ():
        _fill(canvas, patch, style.opacity, unit)
    for patch in patches:
        _outline(canvas, patch, unit)
        if style.boxes and patch.segment.isthing:
            cv2.rectangle(canvas, tuple(map(round, patch.segment.bbox)), patch.colour, round(1.5 * unit))
    overlay = Image.fromarray(canvas)
    taken: list[Box] = []
    for patch in reversed(patches) if style.labels else ():
        _label(overlay, patch, style.caption(patch.segment), unit, taken)
    return overlay


def _fill(canvas: np.ndarray, patch: _Patch, opacity: float, unit: float) -> None:
    pixels = canvas[patch.region]
    tint = np.column_stack([(1 - opacity) * np.eye(3), opacity * np.array(patch.colour)])
    tinted = cv2.transform(pixels, tint)
    if patch.segment.is_unknown:  # hatched, so that it stands out in grey print and to every eye
        height, width = patch.mask.shape
        for x in range(0, height + width, round(11 * unit)):
            cv2.line(tinted, (x, 0), (x - height, height), _WHITE, max(round(unit), 1), cv2.LINE_AA)
    cv2.copyTo(tinted, patch.mask.view(np.uint8), pixels)


def _outline(canvas: np.ndarray, patch: _Patch, unit: float) -> None:
    segment, colour, (rows, columns), mask = patch
    contours, _ = cv2.findContours(
        mask.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE, offset=(columns.start, rows.start)
    )
    if segment.is_unknown:
        cv2.drawContours(canvas, contours, -1, _WHITE, max(round(3 * unit), 3), cv2.LINE_AA)
    thickness = max(int((2 if segment.is_unknown else 1.5 if segment.isthing else 1) * unit), 1)
    cv2.drawContours(canvas, contours, -1, colour if segment.isthing else _WHITE, thickness, cv2.LINE_AA)


def _label(overlay: Image.Image, patch: _Patch, text: str, unit: float, taken: list[Box]) -> None:
    """Deep inside the segment, or beside a small one; left out where every place is taken."""
    segment, colour, _, mask = patch
    size = round((13 if segment.isthing else 12) * unit)
    font = font_for(text, size, bold=segment.isthing)
    width, height = font.getlength(text) + 0.7 * size, 1.45 * size
    x, y = np.add(_deepest_point(mask.view(np.uint8)), segment.bbox[:2])
    inside = [y, y - height, y + height]
    beside = [segment.xyxy[1] - height / 2, segment.xyxy[3] + height / 2]
    is_small = segment.isthing and segment.area < 4 * width * height
    for centre in beside + inside if is_small else inside + beside:
        left = min(max(x - width / 2, 0), overlay.width - width)
        top = min(max(centre - height / 2, 0), overlay.height - height)
        box = (left, top, left + width, top + height)
        if min(left, top) >= 0 and not any(_touch(box, other) for other in taken):
            taken.append(box)
            fill, rim = (colour, _WHITE) if segment.is_unknown else (shaded(colour, 0.45), colour)
            draw = ImageDraw.Draw(overlay)
            draw.rounded_rectangle(box, 0.25 * size, fill, rim, round(unit))
            draw.text((left + width / 2, top + height / 2), text, _WHITE, font, anchor="mm")
            return


def _deepest_point(mask: np.ndarray) -> tuple[float, float]:
    step = max(min(mask.shape) // 64, 1)
    depths = cv2.distanceTransform(np.pad(mask[::step, ::step], 1), cv2.DIST_L2, 3)
    x, y = cv2.minMaxLoc(depths)[3]
    return (x - 0.5) * step, (y - 0.5) * step


def _touch(first: Box, second: Box) -> bool:
    return first[0] < second[2] and second[0] < first[2] and first[1] < second[3] and second[1] < first[3]
