import numpy as np
import pytest
from PIL import Image

from wildseg import WildsegError
from wildseg.metrics.run_lengths import read_run_lengths

IDS = [0, 1, 256, 65536, 0xFFFFFF]


def saved(path, ids, mode="RGB", **options):
    rgb = np.stack([ids % 256, ids // 256 % 256, ids // 65536], axis=-1).astype(np.uint8)
    Image.fromarray(rgb).convert(mode).save(path, **options)
    return path


@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
@pytest.mark.parametrize("size_hw", [(1, 1), (1, 9), (9, 1), (7, 12)])
def test_runs_count_what_the_pixels_do(tmp_path, mode, size_hw):
    maps = np.random.default_rng(0).choice(IDS, (2, *size_hw), p=[0.1, 0.6, 0.1, 0.1, 0.1])
    first, second = (read_run_lengths(saved(tmp_path / "a.png", ids, mode)) for ids in maps)
    assert np.array_equal(first.pixels(), maps[0])
    rows = [~np.isin(maps[0], [65536, 1]), maps[0] == 65536, maps[0] == 1, maps[0] == 7]
    columns = [maps[1] != 256, maps[1] == 256]
    counts = [[np.count_nonzero(row & column) for column in columns] for row in rows]
    assert first.overlaps([65536, 1, 7], second, [256]).tolist() == counts


def test_a_transparent_colour_is_void_and_a_cut_file_is_named(tmp_path):
    path = saved(tmp_path / "a.png", np.array([[1, 2, 2]]), transparency=(2, 0, 0))
    assert read_run_lengths(path).pixels().tolist() == [[1, 0, 0]]
    path.write_bytes(path.read_bytes()[:-25])
    with pytest.raises(WildsegError, match=r"a\.png"):
        read_run_lengths(path)
