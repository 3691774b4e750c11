"""Many small pictures on one page."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from wildseg.core.fonts import font_for
from wildseg.media.crops import letterboxed
from wildseg.media.images import save_image
from wildseg.support.errors import WildsegError

TILE_SIDE = 360
_COLUMNS = 6
_GAP = 8
_CAPTION = 20
_LETTER_WIDTH = 8
_LEAST_WIDTH = 224
_ROW_TILE = 128
_ROW_CAPTION = 160


def save_contact_sheet(tiles: Sequence[tuple[Image.Image, str]], path: Path) -> Path:
    """Each tile is a picture of at most TILE_SIDE a side, and its caption."""
    file_format = Image.registered_extensions().get(path.suffix.lower())
    if file_format not in ("JPEG", "PNG"):
        raise WildsegError(f"{path}: a contact sheet must be a .jpg or .png file")
    columns = min(_COLUMNS, len(tiles))
    width = max(max(tile.width for tile, _ in tiles), _LEAST_WIDTH) + _GAP
    height = max(tile.height for tile, _ in tiles) + _CAPTION + _GAP
    sheet = Image.new(
        "RGB", (columns * width + _GAP, math.ceil(len(tiles) / columns) * height + _GAP), "white"
    )
    for place, (tile, caption) in enumerate(tiles):
        left, top = _GAP + place % columns * width, _GAP + place // columns * height
        text = " ".join(caption.split())[-(width // _LETTER_WIDTH) :]
        ImageDraw.Draw(sheet).text((left, top + 2), text, "black", font_for(text, 13, bold=False))
        sheet.paste(tile, (left, top + _CAPTION))
    save_image(path, sheet, file_format, quality=90)
    return path


def save_crops(crops: list[np.ndarray], captions: Sequence[str], path: Path) -> Path:
    return save_contact_sheet(
        list(zip(map(Image.fromarray, letterboxed(crops)), captions, strict=True)), path
    )


def save_rows(rows: Sequence[tuple[str, list[np.ndarray]]], path: Path) -> Path:
    """Each row is a caption of a few lines, and crops."""
    step = _ROW_TILE + _GAP
    sheet = Image.new(
        "RGB", (_ROW_CAPTION + step * max(len(tiles) for _, tiles in rows), step * len(rows) + _GAP), "white"
    )
    for row, (caption, tiles) in enumerate(rows):
        top = _GAP + row * step
        text = "\n".join(line[:16] for line in caption.splitlines())
        ImageDraw.Draw(sheet).text((_GAP, top), text, "black", font_for(text, 15, bold=False))
        for column, tile in enumerate(letterboxed(tiles, _ROW_TILE)):
            sheet.paste(Image.fromarray(tile), (_ROW_CAPTION + column * step, top))
    save_image(path, sheet, quality=90)
    return path
