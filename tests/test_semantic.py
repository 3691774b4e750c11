import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pytest import approx
from toys import read_json, run, save, write_json

import wildseg
from wildseg import WildsegError
from wildseg.datasets.layouts import open_dataset
from wildseg.metrics.semantic import VideoConsistency


def write_vspw(root, videos):
    """`videos` has each video's masks."""
    write_json(root / "label_num_dic_final.json", {"sky": "1", "others": "0", "ground": "2", "water": "3"})
    (root / "val.txt").write_text("\r\n".join(videos), encoding="utf-8-sig")
    for video, masks in videos.items():
        for frame, mask in enumerate(masks):
            save(root / f"data/{video}/mask/{frame:08}.png", mask)
            save(root / f"data/{video}/origin/{frame:08}.jpg", np.zeros((*np.shape(mask), 3)))
    return root


def test_iou_by_hand(tmp_path):
    truth = write_vspw(tmp_path / "truth", {"a": [[[1, 1, 1, 1, 2, 2, 0, 255, 253]]]})
    save(tmp_path / "run/a/00000000.png", [[0, 0, 0, 2, 0, 1, 1, 1, 1]])
    scores = wildseg.evaluate(truth, tmp_path / "run").to_dict()
    assert scores.pop("class_iou") == {"sky": 60, "ground": 50, "water": None}
    assert scores == approx({"images": 1, "miou": 55, "weighted_iou": 340 / 6, "pixel_accuracy": 400 / 6})


def test_indices_follow_the_runs_own_classes(tmp_path):
    truth = write_vspw(tmp_path / "truth", {"a": [[[1, 2]]]})
    save(tmp_path / "run/a/00000000.png", [[1, 0]])
    write_json(tmp_path / "run/classes.json", {"5": "ground", "9": "sky"})
    assert wildseg.evaluate(truth, tmp_path / "run").semantic.totals["miou"] == 100


def test_faulty_predictions_never_score(tmp_path):
    truth = write_vspw(tmp_path / "truth", {"a": [[[1, 2]]] * 2})
    save(tmp_path / "run/a/00000000.png", [[0, 1]])
    with pytest.raises(WildsegError, match=r"no prediction for a/00000001\.jpg"):
        wildseg.evaluate(truth, tmp_path / "run")
    save(tmp_path / "run/a/00000001.png", [[0, 3]])
    with pytest.raises(WildsegError, match=r"00000001\.png: the value 3"):
        wildseg.evaluate(truth, tmp_path / "run")


def test_a_video_name_cannot_leave_the_results(tmp_path):
    (write_vspw(tmp_path, {"a": [[[1]]]}) / "val.txt").write_text("../data/a")
    with pytest.raises(WildsegError, match="not the name of a folder"):
        open_dataset(tmp_path, "val")


@given(st.lists(st.integers(1, 24), min_size=1, max_size=3), st.integers(0, 2**32))
def test_streamed_consistency_equals_the_definition(lengths, seed):
    random, tally, windows = np.random.default_rng(seed), VideoConsistency(), {8: [], 16: []}
    for video, length in enumerate(lengths):
        truth, prediction = (random.random((2, length, 2, 2)) < 0.06).cumsum(axis=1) % 2
        for frames in zip(truth, prediction, strict=True):
            tally.add(*frames, str(video))
        for size, found in windows.items():
            for start in range(length - size):
                true, predicted = (
                    (side[start : start + size] == side[start]).all(0) for side in (truth, prediction)
                )
                found += [(true & predicted).sum() / true.sum()] if true.any() else []
    assert tally.scores() == approx(
        {f"vc{size}": 100 * np.mean(found) for size, found in windows.items() if found}
    )


def test_both_formats_of_segment_score_on_videos(tmp_path, toy_model):
    truth = write_vspw(tmp_path / "truth", {"a": [np.ones((8, 8))] * 9, "b": [np.full((8, 8), 2)]})
    for name in ("coco", "vspw"):
        wildseg.segment(truth, tmp_path / name, model=toy_model, format=name)
        assert wildseg.evaluate(truth, tmp_path / name).semantic.totals["vc8"] == 100
    assert sorted(path.name for path in (tmp_path / "vspw").glob("[!.]*")) == ["a", "b", "classes.json"]
    indices = Image.open(tmp_path / "vspw/b/00000000.png")
    assert indices.mode == "L" and np.max(indices) < len(read_json(tmp_path / "vspw/classes.json"))


def test_matches_the_scripts_of_vspw(shared_data):
    found = json.loads(
        run("evaluate", shared_data / "camvid", shared_data / "oracles/camvid", "--json").stdout
    )
    expected = read_json(shared_data / "oracles/expected.json")["camvid"]
    assert {key: found[key] for key in expected} == approx(expected, abs=1e-4)
