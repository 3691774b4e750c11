"""`--tile`, with a model that finds coloured rectangles and overlooks small or many ones."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from toys import save
from videos import BLUE, GREEN, RED, ColourModel, picture, write_video

import wildseg
from wildseg import WildsegError


class ShortSighted(ColourModel):
    def predict(self, frame):
        evidence = super().predict(frame)
        objects = evidence.objects[evidence.objects.areas() > 0.002]
        return replace(evidence, objects=objects[:20], is_doubtful=None)


def drawn(size_hw, boxes):
    image = np.full((*size_hw, 3), 128, np.uint8)
    for colour, (x, y, width, height) in boxes:
        image[y : y + height, x : x + width] = colour
    return image


def assert_found(scene, boxes):
    names = {RED: "red", BLUE: "=blue", GREEN: "unknown"}
    assert len(scene.objects) == len(boxes)
    for colour, box in boxes:
        near = [s.name for s in scene.objects if np.abs(np.subtract(s.bbox, box)).max() <= 3]
        assert near == [names[colour]], box


@settings(max_examples=10)
@given(st.integers(0, 120), st.integers(0, 90))
def test_objects_of_any_size_come_out_once_and_whole_wherever_the_cuts_fall(x, y):
    small = [(RED, (x + 40 * n, y, 16, 16)) for n in range(5)] + [(GREEN, (x + 230, y, 16, 18))]
    large = [(BLUE, (x, y + 30, 200, 170)), (RED, (x + 10, y + 210, 270, 12))]
    image = drawn((330, 450), small + large)
    assert_found(ShortSighted().segment(image), large)
    assert_found(ShortSighted().segment(image, tile=128), small + large)


def test_a_crowd_gets_smaller_tiles():
    boxes = [(RED, (8 + 32 * column, 8 + 32 * row, 16, 16)) for row in range(6) for column in range(8)]
    image = drawn((192, 256), boxes)
    assert len(ShortSighted().segment(image).objects) == 20
    assert_found(ShortSighted().segment(image, tile=256), boxes)


def test_outlines_in_a_large_photo_keep_every_pixel():
    box = (101, 203, 11, 13)
    scene = ColourModel().segment(drawn((1600, 2000), [(RED, box)]), tile=2000)
    assert [segment.bbox for segment in scene.objects] == [box]


def test_a_small_plain_photo_is_seen_once():
    model, photo = ColourModel(), picture((RED, 9, 9))
    assert np.array_equal(model.segment(photo, tile=True).ids, ColourModel().segment(photo).ids)
    assert model.calls == 1


@pytest.mark.parametrize("size_hw", [(2, 700), (700, 3)])
def test_a_strip(size_hw):
    scene = ColourModel().segment(drawn(size_hw, []), tile=128)
    assert scene.ids.shape == size_hw and scene.ids.all()


def test_tiled_soft_outputs_fuse(tmp_path):
    photo = save(tmp_path / "a.png", drawn((300, 400), [(RED, (120, 90, 14, 14))]))
    wildseg.segment(photo, tmp_path / "out", model=ShortSighted(), tile=128, save_soft=True)
    assert wildseg.ensemble([tmp_path / "out"], tmp_path / "fused").things == {"red": 1}


def test_refusals(tmp_path):
    with pytest.raises(WildsegError, match="at least 128 pixels, not 0"):
        ColourModel().segment(picture(), tile=0)
    clip = write_video(tmp_path / "a.mp4", [picture()])
    with pytest.raises(WildsegError, match="--tile is for images"):
        wildseg.segment(clip, tmp_path / "out", model=ColourModel(), tile=True)
