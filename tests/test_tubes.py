"""VPQ and STQ, on VIPSeg's layout. Frames are one row of pixels."""

from math import sqrt

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pytest import approx
from toys import read_json, save, write_json, write_panoptic

import wildseg
from wildseg import WildsegError

CATEGORIES = [
    {"id": 0, "name": "wall", "isthing": 0},
    {"id": 2, "name": "door", "isthing": 1},
    {"id": 4, "name": "ladder", "isthing": 1},
]
VALUES = {".": 0, "w": 1, "A": 301, "B": 302, "L": 501}
CLASS_OF = {"w": 0, "A": 2, "B": 2, "L": 4}


def write_vipseg(root, frames):
    write_json(root / "panoVIPSeg_categories.json", CATEGORIES)
    (root / "val.txt").write_text("clip\n")
    (root / "panomasks/clip").mkdir(parents=True)
    for number, row in enumerate(frames, 1):
        save(root / f"imgs/clip/{number}.jpg", np.zeros((1, len(row), 3)))
        Image.fromarray(np.array([[VALUES[letter] for letter in row]], np.uint16)).save(
            root / f"panomasks/clip/{number}.png"
        )
    return root


def write_predictions(folder, frames):
    scenes = [
        ([[VALUES[x] for x in row]], {VALUES[x]: CLASS_OF[x] for x in row if x != "."}) for row in frames
    ]
    return write_panoptic(folder, scenes, CATEGORIES)


def scores(folder, truth, prediction):
    found = wildseg.evaluate(
        write_vipseg(folder / "truth", truth), write_predictions(folder / "run", prediction), resamples=0
    ).to_dict()
    return found.get("vpq"), found.get("stq")


def test_an_id_switch_by_hand(tmp_path):
    found = scores(tmp_path, ["AAww"] * 4, ["AAww"] * 3 + ["BBww"])
    # The door. k=1: perfect. k=2: two perfect windows; in the third, A and B have IoU 0.5 and both are false,
    # so 2 / (2 + 1/2 + 2/2). k=4: A has IoU 3/4, and B is false. The wall is perfect; k=6 and 8 do not fit.
    door = [1, 2 / 3.5, 0.75 / 1.5]
    association = (6 * 6 / 8 + 2 * 2 / 8) / 8
    assert found == approx((100 * np.mean([(pq + 1) / 2 for pq in door]), 100 * sqrt(association)))


def test_a_wrong_class_costs_stq_only_its_miou(tmp_path):
    # Door and ladder score 0, and the wall 1.
    assert scores(tmp_path, ["AAww"] * 2, ["LLww"] * 2) == approx((100 / 3, 100 * sqrt(1 / 3)))


def test_void_on_either_side_by_hand(tmp_path):
    # True void is free for VPQ, but counts in a predicted track's size: AQ = 2 * (2/3) / 2.
    # The wall has IoU 2/3, and STQ's mIoU gains a class, void, of IoU 0.
    found = scores(tmp_path, ["AA.www"], ["AAAww."])
    assert found == approx((100 * (1 + 2 / 3) / 2, 100 * sqrt(2 / 3 * (1 + 2 / 3 + 0) / 3)))


def test_with_no_true_object_there_is_no_stq(tmp_path):
    assert scores(tmp_path, ["ww"], ["ww"]) == (100, None)


@given(st.lists(st.text(".wABL", min_size=4, max_size=4), min_size=1, max_size=9))
def test_the_truth_scores_100_whatever_the_ids(tmp_path_factory, frames):
    frames = [f"{row}Aw" for row in frames]
    swapped = [row.translate(str.maketrans("AB", "BA")) for row in frames]
    assert scores(tmp_path_factory.mktemp("video"), frames, swapped) == approx((100, 100))


def test_vipsegs_json_is_read_too(tmp_path):
    flat = read_json(write_predictions(tmp_path, ["AAww"] * 3 + ["BBww"]))
    (tmp_path / "panomasksRGB").mkdir()
    (tmp_path / "panoptic").rename(tmp_path / "panomasksRGB/clip")
    nested = {
        "annotations": [{"video_id": "clip", "annotations": flat["annotations"]}],
        "categories": CATEGORIES,
    }
    found = wildseg.evaluate(
        write_vipseg(tmp_path / "truth", ["AAww"] * 4), write_json(tmp_path / "pred.json", nested)
    )
    assert found.to_dict()["stq"] == approx(100 * sqrt(5 / 8))


def test_a_stray_value_is_named_and_a_hidden_class_is_void(tmp_path, monkeypatch):
    report = wildseg.check(write_vipseg(tmp_path / "a", ["ABLw"]), split="val", unknown="ladder")
    assert (report.classes["door"].instances, report.void_share) == (2, 0.25)
    monkeypatch.setitem(VALUES, "X", 777)
    with pytest.raises(WildsegError, match=r"1\.png: the value 777"):
        scores(tmp_path, ["AX"], ["AA"])
