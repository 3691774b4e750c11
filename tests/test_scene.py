"""What a scene offers: filters, polygons, plain values, drawing and saving."""

import io
import json
import sys
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from matplotlib import font_manager
from PIL import Image, ImageDraw
from pycocotools import mask as rle
from toys import read_json, save
from videos import BLUE, GREEN, RED, ColourModel, picture

import wildseg
from wildseg import Category, ClassTable, Scene, Segment, WildsegError
from wildseg.core.polygons import joined
from wildseg.core.segment import measure
from wildseg.discovery.catalogue import Catalogue

CAR, DOG, WALL = (
    Category(3, "car", True),
    Category(18, "dog", True),
    Category(199, "wall-other-merged", False),
)
CLASSES = ClassTable.of([CAR, DOG, WALL])


def scene_of(ids, *segments, **fields):
    ids = np.array(ids, np.int32)
    return Scene(ids, measure(segments, ids), **fields)


def stripes(*categories, **fields):
    ids = np.repeat(np.arange(1, len(categories) + 1), 200) * np.ones((60, 1))
    return scene_of(ids, *(Segment(id, each) for id, each in enumerate(categories, 1)), **fields)


def filled(polygons, size_hw):
    return rle.decode(rle.merge(rle.frPyObjects([p.ravel().tolist() for p in polygons], *size_hw))) > 0


STREET = scene_of(
    [[7, 7, 2, 9], [4, 4, 4, 0]],
    Segment(7, CAR, 0.9),
    Segment(2, CAR, 0.4),
    Segment(4, WALL, 0.6),
    Segment(9, CLASSES.unknown, 0.5, guess="cone", guess_score=0.7),
    classes=CLASSES,
)


@pytest.mark.parametrize(
    ("options", "ids"),
    [
        ({"classes": ["car"]}, [[7, 7, 2, 0], [0, 0, 0, 0]]),
        ({"classes": "wall, unknown"}, [[0, 0, 0, 9], [4, 4, 4, 0]]),
        ({"classes": "dog"}, [[0, 0, 0, 0], [0, 0, 0, 0]]),
        ({"classes": []}, [[0, 0, 0, 0], [0, 0, 0, 0]]),
        ({"min_score": 0.5}, [[7, 7, 0, 9], [4, 4, 4, 0]]),
        ({"min_area": 2, "where": lambda segment: segment.isthing}, [[7, 7, 0, 0], [0, 0, 0, 0]]),
    ],
)
def test_filters(options, ids):
    kept = STREET.filter(**options)
    assert kept.ids.tolist() == ids and {s.id for s in kept.segments} == set(np.ravel(ids)) - {0}
    assert STREET.ids.tolist() == [[7, 7, 2, 9], [4, 4, 4, 0]]


def test_wrong_filters_are_explained():
    with pytest.raises(WildsegError, match="did you mean 'car'"):
        STREET.filter(["cars"])
    with pytest.raises(WildsegError, match="between 0 and 1, not 50"):
        STREET.filter(min_score=50)


def test_plain_values():
    content = json.loads(json.dumps(STREET.to_dict(polygons=True)))
    assert (content["height"], content["width"], content["segments"][0]["guess"]) == (2, 4, None)
    cone = content["segments"][3]
    assert sorted(cone.pop("polygons")[0]) == [[3, 0], [3, 1], [4, 0], [4, 1]]
    assert cone == {
        "id": 9, "name": "unknown", "category_id": 255, "isthing": True, "is_unknown": True, "iscrowd": 0,
        "score": 0.5, "area": 1, "bbox": [3, 0, 1, 1], "guess": "cone", "guess_score": 0.7,
    }  # fmt: skip


@given(arrays(bool, (9, 11), elements=st.booleans(), fill=st.nothing()).filter(np.any))
def test_exact_polygons_cover_the_very_pixels(mask):
    """With holes, islands in them, and parts that touch at a corner."""
    scene = scene_of(np.pad(mask, (2, 0)), Segment(1, CAR))
    parts = scene.polygons(scene.segments[0], tolerance=0)
    assert np.array_equal(filled(parts, scene.ids.shape), scene.ids)
    assert (filled([joined(parts)], scene.ids.shape) != scene.ids).sum() <= 2 * (len(parts) - 1)


def test_smooth_polygons_are_short_and_close():
    radii = np.hypot(*np.mgrid[-60:60, -60:60])
    scene = scene_of((radii < 50) & (radii > 20), Segment(1, CAR))
    (ring,) = scene.polygons(scene.segments[0])
    assert len(ring) < len(scene.polygons(scene.segments[0], tolerance=0)[0]) / 2
    assert (filled([ring], (120, 120)) != scene.ids).sum() < 0.03 * scene.ids.sum()


def test_supervision_is_named_when_it_is_missing(monkeypatch):
    monkeypatch.setitem(sys.modules, "supervision", None)
    with pytest.raises(WildsegError, match="pip install supervision"):
        STREET.to_supervision()


def test_captions(monkeypatch):
    captions = []
    monkeypatch.setattr(ImageDraw.ImageDraw, "text", lambda self, at, text, *_, **__: captions.append(text))
    scene = stripes(WALL, CAR, CLASSES.unknown)
    scene = replace(scene, segments=(*scene.segments[:2], replace(scene.segments[2], guess="goat")))
    scene.draw()
    scene.draw(labels=False)
    replace(scene, time=0.0).draw(scores=True)
    assert captions == ["goat?", "car", "wall", "goat? 3 1.00", "car 2 1.00", "wall 1.00"]


def test_overlays_mark_unknown_objects_and_show_in_a_notebook():
    scene = stripes(Category(3, "<b>\n猫", True), CLASSES.unknown)
    red, green, blue = np.asarray(scene.draw()).astype(int).transpose(2, 0, 1)
    magenta = (red > green + 40) & (blue > green + 40)
    assert magenta[:, 200:].mean() > 0.5 and not magenta[:, :195].any()
    assert Image.open(io.BytesIO(scene._repr_jpeg_())).size == (400, 60)


@given(st.lists(st.integers(0, 1000), min_size=2, max_size=10, unique=True))
def test_the_classes_of_a_photo_differ_in_colour(class_ids):
    overlay = stripes(*(Category(id, str(id), False) for id in class_ids)).draw(opacity=1, labels=False)
    colours = np.asarray(overlay)[30, 100::200].astype(int)
    assert min(np.abs(one - other).max() for one, other in combinations(colours, 2)) > 30


def test_a_frames_colours_hold_as_other_classes_come():
    twin = Category(WALL.id - 256, "twin", False)
    alone, together = (stripes(*each, time=0.0).draw(labels=False) for each in ([WALL], [WALL, twin]))
    assert alone.getpixel((100, 30)) == together.getpixel((100, 30))


def test_drawing_options():
    scene = stripes(WALL, classes=CLASSES)
    assert scene.draw(opacity=1, colours={"wall": (1, 2, 3), "dog": RED}).getpixel((10, 10)) == (1, 2, 3)
    assert scene.draw(opacity=0).getpixel((10, 10)) == (128, 128, 128)
    triangle = scene_of(np.tri(90), Segment(1, CAR))
    assert triangle.draw().getpixel((89, 0)) == (128, 128, 128) != triangle.draw(boxes=True).getpixel((89, 0))


@pytest.mark.parametrize("names", ["жщ", "猫犬"])
def test_other_scripts_are_not_drawn_as_boxes(names):
    if "猫" in names and not any("CJK" in path for path in font_manager.findSystemFonts()):
        pytest.skip("needs a font with Chinese letters")
    first, second = (stripes(Category(1, name, True)).draw() for name in names)
    assert first != second


def test_saved_scenes_make_a_results_folder(tmp_path):
    paths = [save(tmp_path / f"{n}/a.png", picture((c, 9, 9))) for n, c in enumerate((RED, GREEN))]
    scenes = ColourModel().segment([*paths, picture((BLUE, 9, 9)), paths[0]])
    assert [scene.save(tmp_path / "out").stem for scene in scenes] == ["a", "a_2", "1", "a"]
    catalogue = Catalogue(tmp_path / "out")
    for saved, scene in zip(map(catalogue.scene, catalogue.pictures), scenes[:3], strict=True):
        assert np.array_equal(saved.ids, scene.ids) and (saved.image is None) == (scene.path is None)
    assert len(catalogue.unknowns) == 1 and (tmp_path / "out/overlay/1.jpg").exists()
    assert wildseg.evaluate(tmp_path / "out", tmp_path / "out", resamples=0)["all"].pq == 100
    scenes[2].save(tmp_path / "out", name="a")
    assert len(read_json(tmp_path / "out/panoptic.json")["images"]) == 3


def test_saving_harms_no_other_files(tmp_path):
    (tmp_path / "panoptic.json").write_text("mine")
    with pytest.raises(WildsegError, match="already holds other files"):
        STREET.save(tmp_path)
    with pytest.raises(WildsegError, match="cannot be the name of a file"):
        STREET.save(tmp_path / "out", name="../a")
    assert [path.name for path in tmp_path.iterdir()] == ["panoptic.json"]
