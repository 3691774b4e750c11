"""Read an image as a viewer shows it."""

import functools
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageOps, UnidentifiedImageError

from wildseg.media.live import refuse_url
from wildseg.support.errors import WildsegError, reason
from wildseg.support.files import PathLike, write_bytes

MAX_PIXELS = 300_000_000
HEIC_SUFFIXES = {".heic", ".heif"}
IMAGE_SUFFIXES = HEIC_SUFFIXES | {
    ".avif", ".bmp", ".gif", ".jfif", ".jp2", ".jpeg", ".jpg", ".pgm", ".png", ".ppm",
    ".tif", ".tiff", ".webp",
}  # fmt: skip

ImageSource = PathLike | Image.Image | np.ndarray

# Pillow's own guard would refuse the 200-megapixel photos that phones take.
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
# Its remarks on odd tags and large sizes. `catch_warnings` would not be safe: images are read on threads.
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.")
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def read_image(source: ImageSource) -> np.ndarray:
    """(H, W, 3) uint8 sRGB, upright, with transparency laid over white."""
    if isinstance(source, np.ndarray):
        return _from_array(source)
    if isinstance(source, Image.Image):
        with _explained("the image"):
            check_size("the image", *source.size)
            return _as_viewed(ImageOps.exif_transpose(source))
    if not isinstance(source, str | Path) and not hasattr(source, "__fspath__"):
        raise WildsegError(f"an image must be a path, a PIL image or an array, not {type(source).__name__}")
    with open_image(Path(source)) as image:
        ImageOps.exif_transpose(image, in_place=True)
        return _as_viewed(image)


def save_image(path: Path, image: Image.Image, format: str = "JPEG", **options: int) -> None:
    """Through memory: on a full disk, Pillow's own writer leaves half a JPEG and reports nothing."""
    image.save(encoded := io.BytesIO(), format, **options)
    write_bytes(path, encoded.getvalue())


def as_mask(source: ImageSource) -> np.ndarray:
    """(H, W) bool, from a bool array or an image that is white (or 1) on black."""
    if isinstance(source, np.ndarray) and source.dtype == bool:
        source = source.astype(np.uint8)
    levels = read_image(source).max(axis=2)
    return levels > levels.max() // 2


def upright_size_hw(path: Path) -> tuple[int, int]:
    with open_image(path) as image:
        turned = image.getexif().get(ExifTags.Base.Orientation, 1) in (5, 6, 7, 8)
        return (
            (image.width, image.height) if turned and image.format != "TIFF" else (image.height, image.width)
        )


@contextmanager
def open_image(path: Path) -> Iterator[Image.Image]:
    """Open a file. A fault in it, then or while the block decodes it, is one line that names it."""
    refuse_url(path)
    with _explained(path):
        if path.stat().st_size == 0:
            raise WildsegError(f"{path}: the file is empty")
        if path.suffix.lower() in HEIC_SUFFIXES and "HEIF" not in _formats():
            raise WildsegError(f"{path}: HEIC photos need the heic extra: pip install '.[heic]'")
        with Image.open(path, formats=_formats()) as image:
            check_size(path, *image.size)
            yield image


@functools.cache
def _formats() -> list[str]:
    """Photo formats only: some of Pillow's other readers start outside programs."""
    with suppress(ImportError):
        import pillow_heif

        pillow_heif.register_heif_opener()
    readers = Image.registered_extensions()
    return sorted({readers[suffix] for suffix in IMAGE_SUFFIXES if suffix in readers})


@contextmanager
def _explained(name: object) -> Iterator[None]:
    try:
        yield
    except WildsegError, MemoryError:
        raise
    except Image.DecompressionBombError as error:
        raise _too_large(name) from error
    except UnidentifiedImageError as error:
        raise WildsegError(f"{name}: not an image, or a damaged one") from error
    except Exception as error:  # decoders raise almost anything on a damaged file
        raise WildsegError(f"{name}: cannot be read ({reason(error)})") from error


def _too_large(name: object) -> WildsegError:
    return WildsegError(f"{name}: larger than the limit of {MAX_PIXELS // 10**6} megapixels")


def check_size(name: object, width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise _too_large(name)
    if min(width, height) < 1:
        raise WildsegError(f"{name}: has no pixels")


def _from_array(array: np.ndarray) -> np.ndarray:
    if array.dtype != np.uint8 or array.ndim < 2 or array.shape[2:] not in ((), (3,), (4,)):
        raise WildsegError(f"an image array must be (H, W, 3) uint8 RGB, not {array.shape} {array.dtype}")
    check_size("the array", *array.shape[:2])
    # A copy either way: a camera may fill the same buffer again.
    return array.copy() if array.shape[2:] == (3,) else _as_viewed(Image.fromarray(array))


def _white_level(peak: float) -> float:
    """Cameras store 8, 10, 12 or 14 bits in 16, and do not say so. The brightest pixel shows which."""
    return next((2**bits - 1 for bits in (8, 10, 12, 14, 16) if peak < 2**bits), peak)


def _as_viewed(image: Image.Image) -> np.ndarray:
    profile = image.info.get("icc_profile")
    if image.mode.startswith(("I", "F")):  # `convert` would clip these
        values = np.nan_to_num(np.asarray(image, np.float32))
        peak = float(values.max())
        white = max(peak, 1.0) if image.mode == "F" else _white_level(peak)
        image = Image.fromarray((values.clip(min=0) * (255 / white)).round().astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    if image.mode not in ("RGB", "CMYK"):
        image = image.convert("RGB")
    if profile:
        with suppress(ImageCms.PyCMSError, OSError):  # viewers pass over a profile that does not fit
            source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
            if "sRGB" not in ImageCms.getProfileDescription(source):
                srgb = ImageCms.createProfile("sRGB")
                image = ImageCms.profileToProfile(image, source, srgb, outputMode="RGB") or image
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
