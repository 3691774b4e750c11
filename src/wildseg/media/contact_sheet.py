"""Many small pictures on one page."""

import math
from collections.abc import Sequence
from pathlib import Path

from PIL import Image, ImageDraw

from wildseg.errors import WildsegError
from wildseg.files import atomic
from wildseg.media.overlay import label_font

TILE_SIDE = 360
_COLUMNS = 6
_GAP, _CAPTION = 8, 20
_CAPTION_LENGTH = 44


def save_contact_sheet(tiles: Sequence[tuple[Image.Image, str]], path: Path) -> Path:
    """Each tile is a picture of at most TILE_SIDE a side, and its caption."""
    file_format = Image.registered_extensions().get(path.suffix.lower())
    if file_format not in ("JPEG", "PNG"):
        raise WildsegError(f"{path}: a contact sheet must be a .jpg or .png file")
    columns = min(_COLUMNS, len(tiles))
    width, height = TILE_SIDE + _GAP, max(tile.height for tile, _ in tiles) + _CAPTION + _GAP
    sheet = Image.new(
        "RGB", (columns * width + _GAP, math.ceil(len(tiles) / columns) * height + _GAP), "white"
    )
    for place, (tile, caption) in enumerate(tiles):
        left, top = _GAP + place % columns * width, _GAP + place // columns * height
        text = " ".join(caption.split())[-_CAPTION_LENGTH:]
        ImageDraw.Draw(sheet).text((left, top + 2), text, "black", label_font(13, bold=False))
        sheet.paste(tile, (left, top + _CAPTION))
    with atomic(path) as scratch:
        sheet.save(scratch, file_format, quality=90)
    return path
