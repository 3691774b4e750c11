"""Input past a stated limit is refused before it takes the memory."""

import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from toys import save, write_json

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="limits the data segment")

CAP_BYTES = 700 * 2**20  # each input below would need more than 2 GB


def refusal(*arguments, cwd):
    script = f"""
import os, resource
os.environ |= dict(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")  # each thread's stack counts
resource.setrlimit(resource.RLIMIT_DATA, ({CAP_BYTES}, {CAP_BYTES}))
from wildseg.cli.app import main
main()
"""
    result = subprocess.run(
        [sys.executable, "-c", script, *arguments], cwd=cwd, capture_output=True, text=True
    )
    assert result.returncode == 1 and "Traceback" not in result.stderr, result.stderr
    return " ".join((result.stdout + result.stderr).split())


def claim_size(path, side):
    data = bytearray(save(path, np.zeros((2, 2, 3))).read_bytes())
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    path.write_bytes(data)


def instances(folder, *, classes=1, side=2):
    save(folder / "a.png", np.zeros((2, 2, 3)))
    content = {
        "images": [{"id": 1, "file_name": "a.png", "height": side, "width": side}],
        "annotations": [{"image_id": 1, "category_id": 0, "bbox": [0, 0, 1, 1]}],
        "categories": [{"id": number, "name": f"c{number}"} for number in range(classes)],
    }
    return write_json(folder / "labels.json", content)


@pytest.mark.parametrize("side", [20_000, 60_000])
def test_a_huge_photo(tmp_path, side):
    claim_size(tmp_path / "huge.png", side)
    assert "huge.png: larger than the limit of 300 megapixels" in refusal(
        "segment", "huge.png", "--out", "out", cwd=tmp_path
    )


def test_a_huge_mask(tmp_path):
    save(tmp_path / "images/a.png", np.zeros((2, 2, 3)))
    claim_size(tmp_path / "masks/a.png", 30_000)
    write_json(tmp_path / "classes.json", {"1": "road"})
    assert "limit of 300 megapixels" in refusal("check", ".", cwd=tmp_path)


def test_annotations_that_claim_a_huge_image(tmp_path):
    assert "limit of 300 megapixels" in refusal("check", instances(tmp_path, side=50_000), cwd=tmp_path)


def test_a_huge_json_file(tmp_path):
    with (tmp_path / "labels.json").open("wb") as file:
        file.truncate(3 * 2**30)
    assert "limit of 2 GiB" in refusal("train", "labels.json", "--out", "out", cwd=tmp_path)


def test_too_many_classes(tmp_path):
    assert "limit of 10,000" in refusal(
        "train", instances(tmp_path, classes=10_001), "--out", "out", cwd=tmp_path
    )


def test_huge_video_frames(tmp_path):
    from videos import write_video

    data = bytearray(
        write_video(tmp_path / "clip.avi", [np.zeros((16, 16, 3), np.uint8)], codec="ffv1").read_bytes()
    )
    start = data.index(b"strf") + 12
    data[start : start + 8] = struct.pack("<II", 16_000, 16_000)
    (tmp_path / "clip.avi").write_bytes(data)
    assert "clip.avi" in refusal("segment", "clip.avi", "--out", "out", cwd=tmp_path)
