import json
import shutil

import numpy as np
import pytest
from PIL import ExifTags, Image
from toys import read_json, run, save, write_json

import wildseg
from wildseg import Category, ClassTable, WildsegError
from wildseg.datasets.hidden import SPLITS, parse_hidden
from wildseg.datasets.labels import read_labels
from wildseg.datasets.layouts import open_dataset, validation_split
from wildseg.methods.losses import IGNORE
from wildseg.networks.targets import make_targets
from wildseg.training.corpus import gather_corpus
from wildseg.training.recipe import load_recipe

BLOCK = np.zeros((4, 6), bool)
BLOCK[1:3, 2:5] = True


def instances(folder, *annotations, categories=({"id": 0, "name": "cat"},), file_names=("a.png",)):
    """The last image has the id 1."""
    save(folder / "images/a.png", np.zeros((4, 6, 3)))
    entries = [{"image_id": 1, "category_id": 0} | annotation for annotation in annotations]
    images = [{"id": n, "file_name": name} for n, name in enumerate(file_names, 2 - len(file_names))]
    content = {"images": images, "annotations": entries, "categories": categories}
    return write_json(folder / "labels.json", content)


def first_labels(source):
    return read_labels(open_dataset(source, "train").samples[0])


@pytest.mark.parametrize(
    "annotation",
    [
        {"segmentation": [[2, 1, 5, 1, 5, 3, 2, 3]], "bbox": [0, 0, 1, 1], "area": 99},
        {"segmentation": [[2, 1, 5, 1, 5, 3, 2, 3], [0, 0, 1, 1]]},
        {"segmentation": {"size": [4, 6], "counts": [9, 2, 2, 2, 2, 2, 5]}},
        {"segmentation": {"size": [4, 6], "counts": "9220003"}},
        {"segmentation": [], "bbox": [2, 1, 3, 2], "iscrowd": None},
    ],
)
def test_every_kind_of_outline_gives_its_pixels(tmp_path, annotation):
    scene = first_labels(instances(tmp_path, annotation)).scene
    assert np.array_equal(scene.ids > 0, BLOCK)
    assert [(s.category_id, s.area, s.bbox, s.iscrowd) for s in scene.segments] == [
        (0, 6, (2, 1, 3, 2), False)
    ]


def test_the_smaller_object_lies_in_front(tmp_path):
    small, large = {"segmentation": [[2, 1, 5, 1, 5, 3, 2, 3]]}, {"segmentation": [[0, 0, 6, 0, 6, 4, 0, 4]]}
    assert np.array_equal(first_labels(instances(tmp_path, small, large)).scene.ids, np.where(BLOCK, 1, 2))


@pytest.mark.parametrize(
    "file_name", ["a.png", "images\\a.png", "/label-studio/upload/3/a.png", "C:\\x\\a.png"]
)
def test_exports_of_labelling_tools(tmp_path, file_name):
    categories = [{"id": 0, "name": "cat"}, {"id": 1, "name": "cat"}]
    path = instances(
        tmp_path, {"bbox": [2, 1, 3, 2], "category_id": 1}, categories=categories, file_names=[file_name]
    )
    path.write_text(path.read_text(), encoding="utf-8-sig")
    report = wildseg.check(tmp_path)
    assert not report.faults and (report.classes["cat"].id, report.classes["cat"].pixels) == (1, 6)


def test_a_root_gives_the_split_that_is_asked_for(tmp_path, shapes):
    for split in ("train2017", "val2017"):
        shutil.copytree(shapes / "images", tmp_path / split)
        shutil.copytree(shapes / "panoptic", tmp_path / f"annotations/panoptic_{split}")
        for kind in ("panoptic", "instances"):
            shutil.copy(shapes / f"{kind}.json", tmp_path / f"annotations/{kind}_{split}.json")
    sample = open_dataset(tmp_path, "val").samples[0]
    assert sample.image_path == tmp_path / "val2017/1.png"
    assert sample.label_path == tmp_path / "annotations/panoptic_val2017/1.png"
    assert len(open_dataset(tmp_path, "train+val").samples) == 80
    assert (validation_split(tmp_path), validation_split(shapes)) == ("val", None)
    with pytest.raises(WildsegError, match="no 'test' split"):
        open_dataset(tmp_path, "test")


def mask_folders(folder, mask, classes):
    save(folder / "images/a.jpg", np.zeros((4, 6, 3)))
    (folder / "masks").mkdir()
    mask.save(folder / "masks/a.png")
    write_json(folder / "classes.json", classes)
    return folder


def paletted():
    image = Image.fromarray(BLOCK.astype(np.uint8))
    image.putpalette([0, 0, 0, 200, 10, 10])
    return image


RED = [{"id": 1, "name": "cat", "color": [200, 10, 10]}]


@pytest.mark.parametrize(
    ("mask", "classes"),
    [
        (Image.fromarray(BLOCK.astype(np.uint8)), {"1": "cat"}),
        (Image.fromarray(BLOCK.astype(np.uint8) * 255), {"255": "cat"}),
        (Image.fromarray(BLOCK.astype(np.uint8)).convert("RGB"), {"1": "cat"}),
        (Image.fromarray(BLOCK), {"1": "cat"}),
        (paletted(), {"1": "cat"}),
        (paletted(), RED),
        (paletted().convert("RGB"), RED),
    ],
)
def test_masks_of_every_kind(tmp_path, mask, classes):
    report = wildseg.check(mask_folders(tmp_path, mask, classes))
    assert (report.classes["cat"].pixels, report.void_share, report.faults) == (6, 0.75, ())


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        (Image.new("L", (6, 4), 7), "a.png: the value 7"),
        (paletted().convert("RGB"), "a.png: the mask is in colour"),
        (Image.new("L", (5, 4)), "a.jpg is 6x4 when upright, but its labels in"),
    ],
)
def test_faulty_masks_are_named(tmp_path, mask, message):
    (fault,) = wildseg.check(mask_folders(tmp_path, mask, {"1": "cat"})).faults
    assert message in fault


def test_each_region_of_a_thing_class_is_an_object(tmp_path):
    mask = Image.fromarray(np.array([[1, 1, 0, 1, 2, 2]] * 4, np.uint8))
    classes = [{"id": 2, "name": "wall"}, {"id": 1, "name": "cat", "isthing": 1}]
    segments = first_labels(mask_folders(tmp_path, mask, classes)).scene.segments
    assert [(s.name, s.area) for s in segments] == [("cat", 8), ("cat", 4), ("wall", 8)]


def test_check_names_each_fault_and_keeps_names_as_text(tmp_path, shapes):
    data = shutil.copytree(shapes, tmp_path / "data")
    (data / "images/2.png").unlink()
    (data / "panoptic/3.png").write_bytes(b"not a png")
    (data / "panoptic.json").write_text((data / "panoptic.json").read_text().replace("disc", "[/bold]:cat:"))
    result = run("check", data, "--sheet", "sheet.jpg", cwd=tmp_path)
    assert result.returncode == 1
    assert all(text in result.stdout for text in ("2 faults", "2.png", "3.png", "[/bold]:cat:"))
    assert Image.open(tmp_path / "sheet.jpg").width > 1000
    assert json.loads(run("check", data, "--json", cwd=tmp_path).stdout)["classes"]["sky"]["instances"] == 38


def test_tables_join_by_name():
    first = ClassTable.of([Category(1, "cat", True), Category(255, "sky", False)])
    second = ClassTable.of([Category(1, "dog", True), Category(2, "cat", True)])
    ids = {category.name: category.id for category in ClassTable.union([first, second])}
    assert ids == {"cat": 1, "sky": 255, "dog": 256, "unknown": 257}


def test_splits_have_the_papers_sizes():
    assert [80 - len(split.names) for split in SPLITS.values()] == [76, 72, 64, 60]


@pytest.mark.parametrize(
    ("spec", "message"), [("pentagn", "'pentagon'"), ("k2O", "'k20'"), ("sky", "stuff"), ("k5", "none")]
)
def test_wrong_splits_are_explained(shapes, spec, message):
    with pytest.raises(WildsegError, match=message):
        parse_hidden(spec, open_dataset(shapes, "train").classes)


def test_zero_shot_drops_images_with_an_unseen_object(tmp_path):
    bears = ({"bbox": [0, 0, 2, 2], "iscrowd": crowd, "image_id": crowd} for crowd in (0, 1))
    path = instances(tmp_path, *bears, categories=[{"id": 0, "name": "bear"}], file_names=["b.png", "a.png"])
    samples = SPLITS["zero-shot"].apply(open_dataset(path, "train")).samples
    assert [(sample.file_name, sample.annotations) for sample in samples] == [("a.png", ())]


def test_hidden_pixels_join_the_void(shapes):
    corpus = gather_corpus([shapes], "train", "pentagon", load_recipe("quick", {}))
    entries = {entry["image_id"]: entry for entry in read_json(shapes / "panoptic.json")["annotations"]}
    assert "pentagon" not in corpus.classes.by_name
    for sample in corpus.training:
        targets = make_targets(read_labels(sample), corpus.classes, (96, 128), stride=1)
        pentagons = [info for info in entries[sample.image_id]["segments_info"] if info["category_id"] == 5]
        assert (targets.semantic == 3).sum() == sum(info["area"] for info in pentagons)
        assert len(targets.boxes_xyxy) == 2 - len(pentagons)


def test_a_crowd_is_a_thing_but_no_target(tmp_path):
    crowd = {"segmentation": [[2, 1, 5, 1, 5, 3, 2, 3]], "iscrowd": 1}
    path = instances(tmp_path, crowd, {"bbox": [0, 0, 1, 1], "image_id": 0}, file_names=["b.png", "a.png"])
    labels = read_labels((dataset := open_dataset(path, "train")).samples[1])
    targets = make_targets(labels, dataset.classes, (4, 6), stride=1)
    assert np.array_equal(targets.semantic[:4, :6], np.where(BLOCK, 0, 1))
    assert len(targets.boxes_xyxy) == 0 and (targets.semantic[4:] == IGNORE).all()


def test_outlines_of_a_stuff_class_are_one_segment(tmp_path):
    left, right = ({"segmentation": [[x, 0, x + 2, 0, x + 2, 4, x, 4]]} for x in (0, 4))
    labels = first_labels(
        instances(tmp_path, left, right, categories=[{"id": 0, "name": "wall", "isthing": 0}])
    )
    assert [(s.area, s.bbox) for s in labels.scene.segments] == [
        (16, (0, 0, 6, 4))
    ] and labels.labels_background


@pytest.mark.parametrize("name", ["café\u00a0table", " cafe\u0301  table", "café table\0"])
def test_names_that_read_the_same_are_the_same(tmp_path, name):
    path = instances(tmp_path, {"bbox": [2, 1, 3, 2]}, categories=[{"id": 0, "name": name}])
    assert list(wildseg.check(path).classes) == ["café table"]


@pytest.mark.parametrize("counts", [[3, 4], "34"])
def test_run_lengths_that_fall_short_are_a_fault(tmp_path, counts):
    save(tmp_path / "a.png", np.zeros((10, 12, 3)))
    content = {
        "images": [{"id": 1, "file_name": "a.png"}],
        "categories": [{"id": 1, "name": "cat"}],
        "annotations": [
            {"image_id": 1, "category_id": 1, "segmentation": {"size": [10, 12], "counts": counts}}
        ],
    }
    (fault,) = wildseg.check(write_json(tmp_path / "labels.json", content)).faults
    assert "do not fill the image" in fault


BRUSHED = {"segmentation": {"size": [4, 6], "counts": [9, 2, 2, 2, 2, 2, 5]}, "iscrowd": 1}
CORNER = {"bbox": [0, 0, 1, 1]}


@pytest.mark.parametrize(
    ("annotations", "objects", "note"),
    [
        ([BRUSHED], 1, "count as objects: cat"),
        ([BRUSHED | {"attributes": {"occluded": False}}, CORNER], 2, "count as objects: cat"),
        ([BRUSHED, CORNER], 1, "Crowds teach no object"),
    ],
)
def test_check_counts_the_objects_that_training_gets(tmp_path, annotations, objects, note):
    path = instances(tmp_path, *annotations)
    report = wildseg.check(path)
    targets = make_targets(first_labels(path), open_dataset(path, "train").classes, (4, 6), stride=1)
    assert report.classes["cat"].instances == len(targets.boxes_xyxy) == objects and note in report.notes[0]


@pytest.mark.parametrize(("box", "degrees"), [([2.5, 0.5, 2, 3], 90), ([2, 1, 3, 2], 180), ([2, 1, 3, 2], 0)])
def test_a_rotated_box_is_turned(tmp_path, box, degrees):
    path = instances(tmp_path, {"bbox": box, "segmentation": [], "attributes": {"rotation": degrees}})
    assert np.array_equal(first_labels(path).scene.ids > 0, BLOCK)


@pytest.mark.parametrize("mode", ["RGBA", "LA"])
@pytest.mark.parametrize(("ink", "paper", "opacity"), [(255, 255, 255), (0, 0, 255), (1, 255, 100)])
@pytest.mark.parametrize("classes", [{"255": "cat"}, {"1": "cat"}])
def test_transparent_is_unlabelled(tmp_path, mode, ink, paper, opacity, classes):
    layer = Image.fromarray(np.uint8(np.where(BLOCK[..., None], (ink, opacity), (paper, 0)))).convert(mode)
    assert np.array_equal(first_labels(mask_folders(tmp_path, layer, classes)).scene.ids, BLOCK)


def test_labels_that_ignore_an_exif_turn_get_the_remedy(tmp_path):
    mask_folders(tmp_path, Image.new("L", (6, 4), 1), {"1": "cat"})
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.new("RGB", (6, 4)).save(tmp_path / "images/a.jpg", exif=exif)
    (fault,) = wildseg.check(tmp_path).faults
    assert "EXIF tag turns it" in fault and "-auto-orient" in fault


def test_vipsegs_json_names_its_frames_wrongly(tmp_path):
    frame = save(tmp_path / "images/v1/12.jpg", np.zeros((4, 6, 3)))
    save(tmp_path / "panomasksRGB/v1/12.png", BLOCK[..., None] * (1, 0, 0))
    entry = {"file_name": "12.png", "segments_info": [{"id": 1, "category_id": 0}]}
    content = {
        "videos": [{"video_id": "v1", "images": [{"file_name": "12.png"}]}],
        "annotations": [{"video_id": "v1", "annotations": [entry]}],
        "categories": [{"id": 0, "name": "wall", "isthing": 0}],
    }
    path = write_json(tmp_path / "panoptic_gt_VIPSeg_val.json", content)
    assert open_dataset(path, "val").samples[0].image_path == frame
    assert wildseg.check(path).classes["wall"].pixels == 6


@pytest.mark.parametrize(
    ("files", "names", "boxes", "outcome"),
    [
        (["x/b.png"], ["b.png"], [CORNER], 1),
        (["x/y/b.png", "z/b.png"], ["y/b.png"], [CORNER], 1),
        (["b.png"], ["x/b.png"], [CORNER], 1),
        (["b.png"], ["b.png", "b.png"], [CORNER, CORNER], 1),
        (["b.png"], ["b.png", "b.png"], [CORNER], 1),
        (["x/b.png", "y/b.png"], ["b.png"], [CORNER], "could be"),
        (["b.png"], ["b.png", "b.png"], [CORNER, {"bbox": [1, 1, 2, 2]}], "listed twice"),
        (["b.png"], ["x/b.png", "y/b.png"], [CORNER, {"bbox": [1, 1, 2, 2]}], "folders were lost"),
        ([], ["x/b.png"], [CORNER], "its photo x/b.png is not found"),
    ],
)
def test_entries_that_do_not_map_one_to_one_onto_files(tmp_path, files, names, boxes, outcome):
    for name in files:
        save(tmp_path / "images" / name, np.zeros((4, 6, 3)))
    annotations = (box | {"image_id": 1 - place} for place, box in enumerate(boxes))
    report = wildseg.check(instances(tmp_path, *annotations, file_names=names))
    if outcome == 1:
        assert (report.images, report.classes["cat"].instances, report.faults) == (1, 1, ())
    else:
        assert [outcome in fault for fault in report.faults] == [True]


@pytest.mark.parametrize(("value", "cause"), [(255, '{"255": "crack"}'), (0, "hold only 0")])
def test_check_says_why_no_pixel_of_a_mask_is_labelled(tmp_path, value, cause):
    (fault,) = wildseg.check(mask_folders(tmp_path, Image.new("L", (6, 4), value), {"1": "cat"})).faults
    assert "no pixel is labelled" in fault and cause in fault


@pytest.mark.parametrize(
    ("annotations", "cause"), [([], "no photo has an annotation"), ([{"bbox": [1, 1, 0, 0]}], "are empty")]
)
def test_check_says_why_no_outline_labels_a_pixel(tmp_path, annotations, cause):
    (fault,) = wildseg.check(instances(tmp_path, *annotations)).faults
    assert "no pixel is labelled" in fault and cause in fault


@pytest.mark.parametrize("project", ["pets", "cat"])
def test_roboflows_placeholder_class_is_dropped(tmp_path, project):
    categories = [
        {"id": 0, "name": project, "supercategory": "none"},
        {"id": 1, "name": "cat", "supercategory": project},
        {"id": 2, "name": "dog", "supercategory": project},
    ]
    path = instances(tmp_path, CORNER | {"category_id": 1}, categories=categories)
    assert [(c.id, c.name) for c in open_dataset(path, "train").classes.known] == [(1, "cat"), (2, "dog")]


def test_a_deeply_nested_recipe_gets_one_line(tmp_path):
    (tmp_path / "deep.toml").write_text("a = " + "[" * 5000)
    with pytest.raises(WildsegError, match=r"deep\.toml: cannot be read as TOML"):
        wildseg.train(instances(tmp_path), tmp_path / "model", recipe=tmp_path / "deep.toml")


def test_results_of_a_later_version_are_refused(tmp_path, shapes):
    info = {"description": "Model-labelled by wildseg", "format_version": 99}
    write_json(tmp_path / "panoptic.json", read_json(shapes / "panoptic.json") | {"info": info})
    with pytest.raises(WildsegError, match="format version 99; upgrade"):
        wildseg.evaluate(shapes, tmp_path)
