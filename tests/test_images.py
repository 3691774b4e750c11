import subprocess
import sys

import numpy as np
import pillow_heif
import pytest
from PIL import Image

from wildseg import WildsegError
from wildseg.datasets.sources import list_sources
from wildseg.media.images import read_image, upright_size_hw
from wildseg.networks.config import ImageSize

PHOTO = np.random.default_rng(0).integers(256, size=(6, 9, 3), dtype=np.uint8)


@pytest.mark.parametrize("suffix", ["png", "tiff", "webp"])
def test_exif_rotation_is_applied(tmp_path, suffix):
    exif, path = Image.Exif(), tmp_path / f"turned.{suffix}"
    exif[274] = 6
    Image.fromarray(np.rot90(PHOTO)).save(path, exif=exif, lossless=True)
    assert np.array_equal(read_image(path), PHOTO)
    assert np.array_equal(read_image(Image.open(path)), PHOTO)
    assert upright_size_hw(path) == (6, 9)


@pytest.mark.parametrize(
    ("image", "suffix", "expected"),
    [
        (Image.new("I;16", (2, 2), 32896), "png", (128, 128, 128)),
        (Image.new("I;16", (2, 2), 204), "png", (204, 204, 204)),
        (Image.new("I;16", (2, 2), 818), "png", (204, 204, 204)),  # four fifths of 10 bits
        (Image.new("I;16", (2, 2), 3276), "tiff", (204, 204, 204)),  # of 12
        (Image.new("I;16B", (2, 2), 13106), "tiff", (204, 204, 204)),  # of 14
        (Image.new("F", (2, 2), 0.2), "tiff", (51, 51, 51)),
        (Image.new("1", (2, 2), 1), "png", (255, 255, 255)),
        (Image.new("RGBA", (2, 2), (0, 0, 0, 0)), "png", (255, 255, 255)),
        (Image.new("LA", (2, 2), (0, 51)), "png", (204, 204, 204)),
        (Image.new("CMYK", (2, 2), (0, 255, 255, 0)), "tiff", (255, 0, 0)),
        (Image.new("RGB", (2, 2), (10, 200, 30)).quantize(), "gif", (10, 200, 30)),
    ],
)
def test_modes_read_as_a_viewer_shows_them(tmp_path, image, suffix, expected):
    image.save(tmp_path / f"a.{suffix}")
    assert tuple(read_image(tmp_path / f"a.{suffix}")[0, 0]) == expected


def test_real_files_of_many_encodings(shared_data):
    folder = shared_data / "formats"
    for path in (path for path in folder.glob("*/*") if path.name != "LICENSE"):
        image = read_image(path)
        assert image.shape == (*upright_size_hw(path), 3) and image.dtype == np.uint8
    upright, *turned = (
        read_image(folder / f"exif_orientation/Landscape_{n}.jpg").astype(int) for n in (1, 6, 7)
    )
    assert all(abs(image - upright).mean() < 8 for image in turned)


def test_heic_is_read_with_the_extra_and_names_it_without(tmp_path):
    path = tmp_path / "a.HEIC"
    pillow_heif.from_pillow(Image.new("RGB", (64, 48), (200, 30, 90))).save(path, quality=95)
    assert np.abs(read_image(path) - np.full((48, 64, 3), (200, 30, 90))).max() < 6
    script = "import sys; sys.modules['pillow_heif'] = None; from wildseg.cli.app import main; main()"
    command = [sys.executable, "-c", script, "segment", path, "--out", tmp_path / "out"]
    assert "need the heic extra" in subprocess.run(command, capture_output=True, text=True).stderr


@pytest.mark.parametrize("source", [PHOTO / 255, PHOTO.transpose(2, 0, 1), PHOTO[:0], 7])
def test_other_inputs_are_refused_clearly(source):
    with pytest.raises(WildsegError):
        read_image(source)


def test_folders_give_every_photo_a_name_of_its_own(tmp_path):
    photos = [
        "2.jpg",
        "10.jpg",
        "a.jpg",
        "a.png",
        "a_png.png",
        "IMG_01.JPG",
        "straße 1.png",
        "x/1.jpg",
        "y/1.jpg",
    ]
    for name in [*photos, "._a.jpg", ".DS_Store", "Thumbs.db", "old/overlay/2.jpg", "old/.wildseg/job.json"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    sources, _, faults = list_sources([tmp_path, tmp_path / "2.jpg"], "val")
    assert [source.file_name for source in sources] == photos and not faults
    assert [source.name for source in sources] == [
        "2",
        "10",
        "a_jpg",
        "a_png_2",
        "a_png",
        "IMG_01",
        "straße 1",
        "x_1",
        "y_1",
    ]


@pytest.mark.parametrize("size_hw", [(480, 640), (500, 6000), (4000, 300), (1, 1), (3000, 4000)])
def test_the_network_sees_true_proportions(size_hw):
    height, width = ImageSize().fit_hw(size_hw)
    assert height / width == pytest.approx(size_hw[0] / size_hw[1], rel=0.01)
    assert height * width <= 1.1 * 640 * 480
