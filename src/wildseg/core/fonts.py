"""A font that has the letters of a text, whatever its script."""

import functools
import importlib.util
import logging
from pathlib import Path

from PIL import ImageFont

log = logging.getLogger(__name__)


def font_for(text: str, size: int, *, bold: bool) -> ImageFont.FreeTypeFont:
    letters = frozenset(letter for letter in text if not letter.isascii() and letter.isprintable())
    return _loaded(_file_with(letters, bold) if letters else _usual_file(bold), size)


@functools.cache
def _loaded(path: Path, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(path, size)


@functools.cache
def _usual_file(bold: bool) -> Path:
    """DejaVu covers far more scripts than Pillow's own font. Matplotlib ships it, but is slow to import."""
    spec = importlib.util.find_spec("matplotlib")
    assert spec and spec.origin
    name = "DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf"
    return Path(spec.origin).parent / "mpl-data/fonts/ttf" / name


@functools.cache
def _file_with(letters: frozenset[str], bold: bool) -> Path:
    """Chinese, Thai and the scripts of India, among others, need one of the system's fonts."""
    if _has_letters(_usual_file(bold), letters):
        return _usual_file(bold)
    from matplotlib.font_manager import findSystemFonts

    # macOS's last resort has a box for every letter.
    installed = [Path(name) for name in findSystemFonts() if "LastResort" not in name]
    installed.sort(key=lambda path: ("Sans" not in path.name, ("Bold" in path.name) != bold, path))
    for path in installed:
        if _has_letters(path, letters | {"a", "1"}):  # a caption may add a word or a number
            return path
    for path in installed:
        if _has_letters(path, letters):
            return path
    log.warning("No installed font can draw %s; Noto Sans has most scripts", " ".join(sorted(letters)))
    return _usual_file(bold)


def _has_letters(path: Path, letters: frozenset[str]) -> bool:
    from matplotlib.ft2font import FT2Font

    try:
        font = FT2Font(str(path))
    except OSError, RuntimeError:  # a damaged file
        return False
    return font.scalable and all(font.get_char_index(ord(letter)) for letter in letters)
