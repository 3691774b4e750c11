import base64
import os
import re
import shutil

import exports
import numpy as np
import pytest
from exports import HEIGHT, OF_BOXES, OF_OUTLINES, WIDTH, encoded, filled, photo, write
from toys import save, write_json, write_panoptic
from videos import BLUE, GREEN, RED, ColourModel, picture

import wildseg
from wildseg import WildsegError
from wildseg.datasets.labels import read_labels
from wildseg.datasets.layouts import open_dataset, validation_split
from wildseg.datasets.photo_paths import local_path
from wildseg.datasets.samples import IGNORED_ID

BOXES = {
    "a": [
        ("car", [(0, 0), (21, 0), (21, 11), (0, 11)]),
        ("person", [(30, 20), (64, 20), (64, 48), (30, 48)]),
    ],
    "straße 1.b": [("person", [(5, 7), (16, 7), (16, 29), (5, 29)])],
    "empty": [],
}
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")
each_format = pytest.mark.parametrize("export", OF_OUTLINES + OF_BOXES)


def objects(source, split="train"):
    """By photo: each object's class and pixels."""
    found = {}
    for sample in open_dataset(source, split).samples:
        scene = read_labels(sample).scene
        stem = re.sub("_leftImg8bit$", "", sample.image_path.stem)
        found[stem] = sorted((s.name, np.flatnonzero(scene.ids == s.id).tolist()) for s in scene.segments)
    return found


def expected(photos):
    return {
        stem: sorted((name, np.flatnonzero(filled(points)).tolist()) for name, points in shapes)
        for stem, shapes in photos.items()
    }


def edit(path, old, new):
    assert old in path.read_text(encoding="utf-8")
    write(path, path.read_text(encoding="utf-8").replace(old, new))


def random_outlines(random):
    """A rounded polygon in each half of the photo."""
    angles = np.linspace(0, 2 * np.pi, 7, endpoint=False)
    circle = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    return [
        (random.choice(exports.NAMES), (circle * random.uniform(9, 14, (7, 1)) + (x, 24)).round(2).tolist())
        for x in (16, 48)
    ]


@pytest.mark.parametrize("export", OF_OUTLINES)
def test_the_same_outlines_give_the_same_pixels(tmp_path, export):
    random = np.random.default_rng(0)
    photos = {f"p{number}": random_outlines(random) for number in range(12)}
    export(tmp_path, photos)
    assert objects(tmp_path) == expected(photos)


@each_format
def test_the_same_boxes_give_the_same_pixels_and_scores(tmp_path, export):
    export(tmp_path / "data", {"1": BOXES["a"]})
    report = wildseg.check(tmp_path / "data")
    assert (report.classes["car"].pixels, report.classes["person"].pixels) == (21 * 11, 34 * 28)
    ids = np.zeros((HEIGHT, WIDTH), int)
    ids[:11, :21] = 1
    ids[34:, 30:] = 2  # half of the person, which is a miss
    categories = [{"id": 7, "name": "car", "isthing": 1}, {"id": 8, "name": "person", "isthing": 1}]
    results = write_panoptic(tmp_path / "results", [(ids, {1: 7, 2: 8})], categories)
    if export is exports.cityscapes:
        edit(results, '"1.png", "height"', '"1_leftImg8bit.png", "height"')
    assert wildseg.evaluate(tmp_path / "data", results, split="train", resamples=0)["things"].pq == 50


def from_windows(root):
    for path in root.rglob("*.*"):
        if path.suffix in (".txt", ".yaml", ".json", ".xml"):
            text = path.read_text(encoding="utf-8").replace("\n", " \r\n\r\n")
            write(path, f"\ufeff{text}\r\n")
    write(root / "Thumbs.db", "")


def with_upper_case_suffixes(root):
    for path in list(root.rglob("*.*")):
        path.rename(path.with_suffix(path.suffix.upper()))


def with_paths_of_another_computer(root):
    for path in root.rglob("*.json"):
        write(path, re.sub(r'("(imagePath|file_name)": ")', r"\1D:\\\\me\\\\", path.read_text()))
    for path in root.rglob("*.xml"):
        write(path, re.sub(r'(<filename>| name=")', r"\1D:\\me\\", path.read_text(encoding="utf-8")))
    for path in root.glob("*.yaml"):
        write(path, "path: C:\\Users\\me\\set\n" + path.read_text().replace("/", "\\"))


def from_a_mac(root):
    for path in list(root.rglob("*.*")):
        write(path.with_name(f"._{path.name}"), "\0\5\26\7")
        write(root / "__MACOSX" / path.name, "\0\5\26\7")
        write(path.with_name(".DS_Store"), "")


def unpacked_into_a_folder(root):
    shutil.move(root.rename(root.with_name("export")), write(root / ".DS_Store", "").parent)


@each_format
@pytest.mark.parametrize(
    "saved",
    [
        from_windows,
        with_upper_case_suffixes,
        with_paths_of_another_computer,
        from_a_mac,
        unpacked_into_a_folder,
    ],
)
def test_files_as_people_save_them(tmp_path, export, saved):
    export(root := tmp_path / "data [1]", BOXES)
    saved(root)
    assert objects(root) == expected(BOXES)
    assert not wildseg.check(root).faults


@each_format
def test_a_photo_without_a_label_file(tmp_path, export):
    """YOLO takes it for background. Elsewhere it is one that nobody has labelled yet."""
    export(tmp_path, BOXES)
    write(open_dataset(tmp_path, "train").samples[0].image_path.with_name("new.jpg"), photo())
    background = {"new": []} if "yolo" in export.__name__ else {}
    assert objects(tmp_path) == expected(BOXES) | background
    assert not wildseg.check(tmp_path).faults


@each_format
def test_check_writes_no_file(tmp_path, export, monkeypatch):
    """So it works in a read-only folder."""
    export(tmp_path, BOXES)
    monkeypatch.chdir(tmp_path)
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    assert wildseg.check(".").images == len(BOXES)
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == before


@pytest.mark.parametrize(
    "settings",
    [
        "train: ../images/train",
        "train: /content/drive/set/images/train",
        "path: /home/someone/set\ntrain: [images/train]",
        "train: train.txt\ndownload: http://127.0.0.1:9/never",
        "Train: train.txt",
    ],
)
@pytest.mark.parametrize("name", ["", "data.yaml"])
def test_yolo_settings_of_every_style(tmp_path, settings, name):
    exports.yolo(tmp_path, BOXES)
    write(tmp_path / "train.txt", "".join(f"data\\images\\train\\{stem}.jpg\n" for stem in BOXES))
    write(tmp_path / "data.yaml", f"{settings}\nnames: [car, person]\n")
    assert objects(tmp_path / name) == expected(BOXES)


def test_yolo_settings_beside_the_data(tmp_path):
    exports.yolo(tmp_path, BOXES)
    path = write(tmp_path / "settings/set.yml", "path: ..\ntrain: images/train\nnames: [no, 010]\n")
    assert list(wildseg.check(path).classes) == ["no", "010"]


def test_yolo_keypoints_repeats_and_files_with_no_photo(tmp_path):
    exports.yolo(tmp_path, {"a": []})
    edit(tmp_path / "data.yaml", "names:", "kpt_shape: [1, 2]\nnames:")
    for stem in ("a", "lost"):
        write(tmp_path / f"labels/train/{stem}.txt", "0 0.5 0.5 0.25 0.5 0.1 0.1\n" * 2)
    report = wildseg.check(tmp_path)
    assert (report.classes["car"].instances, report.classes["car"].pixels) == (1, 16 * 24)
    assert report.notes == ("Label files with no photo are left out: 1, such as lost.txt",)


@pytest.mark.parametrize("export", [exports.coco, exports.labelme, exports.voc_boxes, exports.cvat])
def test_split_folders(tmp_path, export):
    export(tmp_path / "train", {"a": BOXES["a"]})
    assert validation_split(tmp_path) is None
    export(tmp_path / "valid", {"a": BOXES["a"][1:]})
    assert validation_split(tmp_path) == "val"
    assert objects(tmp_path) == expected({"a": BOXES["a"]})
    assert objects(tmp_path, "val") == expected({"a": BOXES["a"][1:]})


def test_yolo_has_no_split_of_its_own_where_val_is_train(tmp_path):
    exports.yolo(tmp_path, BOXES)
    assert validation_split(tmp_path) is None
    write(tmp_path / "images/val/a.jpg", photo())
    edit(tmp_path / "data.yaml", "val: images/train", "val: images/val")
    assert validation_split(tmp_path / "data.yaml") == "val" and objects(tmp_path, "val") == {"a": []}


def test_labelme_shapes_of_every_kind(tmp_path):
    brush = base64.b64encode(encoded(np.eye(3, dtype=np.uint8) * 255)).decode()
    entries = [
        {"label": "car", "group_id": 0, "points": [[0, 0], [4, 0], [4, 2], [0, 2]]},
        {"label": "car", "group_id": 0, "shape_type": "mask", "points": [[9, 9], [11, 11]], "mask": brush},
        {"label": "ball", "shape_type": "circle", "points": [[40, 24], [46, 32]]},
        {"label": "__ignore__", "shape_type": "rectangle", "points": [[0, 40], [5, 48]]},
        {"label": "wire", "shape_type": "line", "points": [[0, 0], [9, 9]]},
        {"label": "wall", "shape_type": "rectangle", "points": [[60, 0], [64, 4]]},
    ]
    write(tmp_path / "a.jpg", photo())
    write_json(tmp_path / "a.json", {"shapes": entries, "imagePath": "its old name.jpg"})
    write_json(tmp_path / "classes.json", [{"name": "wall", "isthing": False}])
    report = wildseg.check(tmp_path)
    counts = {name: (count.isthing, count.instances, count.pixels) for name, count in report.classes.items()}
    assert counts == {
        "ball": (True, 1, pytest.approx(314, 0.02)),
        "car": (True, 1, 11),
        "wall": (False, 1, 16),
    }
    assert report.ignored_share == 40 / (HEIGHT * WIDTH) and "Lines and points" in report.notes[0]


def test_cvat_layers_turns_and_tracks(tmp_path):
    write(tmp_path / "images/frame_000003.PNG", photo("PNG"))
    write(
        tmp_path / "job.xml",
        """<annotations>
        <track label="car"><box frame="3" xtl="12" ytl="22" xbr="52" ybr="26" rotation="90"/>
          <box frame="4" outside="1" xtl="0" ytl="0" xbr="9" ybr="9"/></track>
        <track label="bus"><polygon frame="3" z_order="1" points="0,0;64,0;64,14;0,14"/></track>
        <track label="ball"><ellipse frame="3" cx="12" cy="34" rx="10" ry="5"/></track>
        <track label="dot"><mask frame="3" left="62" top="46" width="3" height="3" rle="0, 9"/></track>
        </annotations>""",
    )
    pixels = {name: count.pixels for name, count in wildseg.check(tmp_path).classes.items()}
    assert pixels == {"car": 4 * 30, "bus": 64 * 14, "ball": pytest.approx(157, 0.03), "dot": 4}


def test_voc_borders_are_ignored_and_touching_objects_stay_apart(tmp_path):
    exports.voc(tmp_path, {"a": []})
    colours = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
    colours[:2] = (0, 128, 0)  # the second class, in VOC's palette
    colours[2] = (224, 224, 192)
    write(tmp_path / "SegmentationClass/a.png", encoded(colours))
    write(tmp_path / "SegmentationObject/a.png", encoded(np.uint8([[1] * 10 + [2] * 54] * HEIGHT)))
    scene = read_labels(open_dataset(tmp_path, "train").samples[0]).scene
    assert [(s.name, s.area) for s in scene.segments] == [("person", 20), ("person", 108)]
    assert (scene.ids[2] == IGNORED_ID).all() and not scene.ids[3:].any()


def test_voc_masks_with_no_list_of_classes(tmp_path):
    write(tmp_path / "JPEGImages/a.jpg", photo())
    write(tmp_path / "SegmentationClass/a.png", encoded(np.full((HEIGHT, WIDTH), 15, np.uint8)))
    with pytest.raises(WildsegError, match=r"class_names\.txt must name"):
        wildseg.check(tmp_path)
    exports.voc_boxes(tmp_path, {"a": BOXES["a"]})  # cars and people, as in VOC itself
    assert wildseg.check(tmp_path).classes["person"].pixels == HEIGHT * WIDTH


def test_cityscapes_stuff_crowds_and_unscored_classes(tmp_path):
    exports.cityscapes(tmp_path, {"a": []})
    values = np.repeat(np.uint16([7, 26, 26000, 26001, 29000, 4, 1, 0]), 8)
    write(tmp_path / "gtFine/train/town/a_gtFine_instanceIds.png", encoded(np.tile(values, (HEIGHT, 1))))
    scene = read_labels(open_dataset(tmp_path, "train").samples[0]).scene
    kinds = [(s.name, s.isthing, s.iscrowd) for s in scene.segments]
    assert kinds == [("road", False, False), ("car", True, True), *[("car", True, False)] * 2]
    assert scene.ids[0, 32::8].tolist() == [0, 0, IGNORED_ID, 0]


ENTITIES = '<!DOCTYPE a [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;&a;">]>'
YOLO_FILE = "labels/train/a.txt"


@pytest.mark.parametrize(
    ("export", "name", "old", "new", "cause"),
    [
        (exports.yolo, YOLO_FILE, "\n1 ", "\n2 ", "line 2: there is no class 2"),
        (exports.yolo, YOLO_FILE, "\n1 ", "\n-1 ", "line 2: there is no class -1"),
        (exports.yolo, YOLO_FILE, "\n1 ", "\n1 0.5 ", "line 2: has 9 numbers"),
        (exports.yolo, YOLO_FILE, "1.000000", "64", "fractions"),
        (exports.yolo, YOLO_FILE, "1.000000", "nan", "fractions"),
        (exports.yolo, YOLO_FILE, "1.000000", "0,5", "'0,5'"),
        (exports.yolo_boxes, YOLO_FILE, "0.229167", "-0.2", "negative"),
        (exports.yolo, "data.yaml", "names:", "names: [", "not valid YAML"),
        (exports.yolo, "data.yaml", "names:", "names: " + "[\n" * 2000, "not valid YAML"),
        (exports.yolo, "data.yaml", "names:", "classes:", "must list the classes"),
        (exports.yolo, "data.yaml", "0: car", "0: [car]", "names"),
        (exports.yolo, "data.yaml", "train: images/train", "train: lost", "'lost', which is not there"),
        (exports.labelme, "a.json", '"shapes": [', '"shapes": ', "not valid JSON"),
        (exports.labelme, "a.json", '"shapes": [', '"shapes": ' + "[" * 10**6, "not valid JSON"),
        (exports.labelme, "a.json", '"points"', '"dots"', "'points' is missing"),
        (exports.labelme, "a.json", '"car"', "null", "wrong form"),
        (exports.labelme, "a.json", '"car"', '" "', "no class name"),
        (exports.labelme, "a.json", "[21, 0]", "[21]", "lacks its x or y"),
        (exports.labelme, "a.json", "[21, 0]", "[1e12, NaN]", "far outside"),
        (exports.labelme, "a.json", '"polygon"', '"blob"', "'blob'"),
        (exports.labelme, "a.json", '"imageWidth": 64', '"imageWidth": 32', "32x48"),
        (exports.labelme, "a.json", '"imageWidth": 64', '"imageWidth": 1e9', "limit"),
        (exports.voc_boxes, "Annotations/a.xml", "</annotation>", "", "not valid XML"),
        (exports.voc_boxes, "Annotations/a.xml", "<xmin>1</xmin>", "", "'xmin' is missing"),
        (exports.voc_boxes, "Annotations/a.xml", "<annotation>", f"{ENTITIES}<annotation>&b;", "entities"),
        (exports.cvat, "annotations.xml", "<annotations>", f"{ENTITIES}<annotations>&b;", "entities"),
        (exports.cvat, "annotations.xml", "21,0;", "21,x;", "a.jpg: could not convert"),
        (exports.cvat, "annotations.xml", '"a.jpg"', '"lost.jpg"', "lost.jpg is not found"),
        (exports.cvat_masks, "annotations.xml", 'rle="0, 21', 'rle="0, 20', "do not fill"),
        (exports.coco, "labels.json", '"category_id": 0', '"category_id": 5', "category_id 5"),
    ],
    ids=lambda value: value[:16] if isinstance(value, str) else None,
)
def test_a_bad_label_gets_one_line(tmp_path, export, name, old, new, cause):
    export(tmp_path, BOXES)
    edit(tmp_path / name, old, new)
    try:
        (fault,) = wildseg.check(tmp_path).faults
    except WildsegError as error:
        fault = str(error)
    assert str(tmp_path / name) in fault and cause in fault and "\n" not in fault


def test_only_check_goes_on_past_a_bad_file(tmp_path):
    exports.yolo(tmp_path, BOXES)
    write(tmp_path / YOLO_FILE, "car")
    assert wildseg.check(tmp_path).classes["person"].instances == 1
    with pytest.raises(WildsegError, match=r"a\.txt: line 1"):
        open_dataset(tmp_path, "train")


@pytest.mark.parametrize(
    ("export", "name"),
    [
        (exports.yolo, YOLO_FILE),
        (exports.yolo, "data.yaml"),
        (exports.labelme, "a.json"),
        (exports.voc_boxes, "Annotations/a.xml"),
        (exports.cvat, "annotations.xml"),
        (exports.coco, "labels.json"),
    ],
)
def test_oversized_files_are_refused_unread(tmp_path, export, name):
    export(tmp_path, BOXES)
    os.truncate(tmp_path / name, 3 * 2**30)  # sparse
    with pytest.raises(WildsegError, match=f"{name}: larger than the limit"):
        open_dataset(tmp_path, "train")
    (tmp_path / name).unlink()


@pytest.mark.parametrize(("format", "name"), [("yolo", "yolo"), ("instances", "instances.json")])
def test_our_own_results_are_read_back(tmp_path, format, name):
    image = picture((RED, 10, 10), (BLUE, 60, 50), (GREEN, 110, 20))
    path = save(tmp_path / "images/a.jpg", image)
    wildseg.segment(path, tmp_path / "out", model=ColourModel(), format=format)
    scene = ColourModel().segment(path)
    own = sorted((s.name, np.flatnonzero(scene.mask(s)).tolist()) for s in scene.objects)
    assert len(own) == 3 and objects(tmp_path / "out" / name) == {"a": own}
    assert "overlay" not in open_dataset(tmp_path / "out" / name, "train").samples[0].image_path.parts


def test_formats_train_together(tmp_path, recipe):
    sources = {
        tmp_path / export.__name__: export for export in (exports.yolo, exports.voc, exports.cvat_masks)
    }
    for source, export in sources.items():
        export(source, BOXES)
    model = wildseg.load(wildseg.train(list(sources), tmp_path / "model", recipe=recipe, steps=2))
    assert [category.name for category in model.classes.things] == ["car", "person"]


def test_a_listed_path_never_names_another_host():
    assert local_path("\\\\host\\share\\a.jpg").as_posix() == "/host/share/a.jpg"


@pytest.mark.parametrize(
    ("name", "images", "class_name", "instances"),
    [
        ("yolo", 4, "ego vehicle", 4),
        ("labelme", 3, "bus", 2),
        ("voc", 2, "tool", 2),
        ("cityscapes", 1, "rider", 1),
        ("cvat", 1, "TRAFFIC_SIGN", 4),
    ],
)
def test_real_exports_pass_and_train(tmp_path, shared_data, recipe, name, images, class_name, instances):
    export = shared_data / "layouts" / name
    report = wildseg.check(export)
    assert (report.images, report.classes[class_name].instances, report.faults) == (images, instances, ())
    model = wildseg.load(wildseg.train(export, tmp_path / "model", recipe=recipe, steps=1))
    assert class_name in [category.name for category in model.classes.things]
