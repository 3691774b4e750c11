"""Other libraries' images in, and other tools' formats out."""

import csv
import shutil

import numpy as np
import pytest
import supervision
import torch
from pycocotools.coco import COCO
from toys import read_json, save
from videos import BLUE, GREEN, RED, ColourModel, changed, picture, write_video

import wildseg
from wildseg import WildsegError
from wildseg.discovery.catalogue import Catalogue
from wildseg.results.tables import write_table

PHOTO = picture((RED, 10, 10), (BLUE, 60, 50), (GREEN, 110, 20))
TENSOR = torch.from_numpy(PHOTO).permute(2, 0, 1)


def names(scene):
    return [segment.name for segment in scene.segments]


def rows(folder):
    with (folder / "objects.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def photos(tmp_path):
    save(tmp_path / "in/=a.png", PHOTO)
    save(tmp_path / "in/more/straße, 2.png", picture((RED, 30, 30)))
    save(tmp_path / "in/nothing.png", picture())
    return tmp_path / "in"


@pytest.fixture
def segment(photos, tmp_path):
    return lambda **options: wildseg.segment(photos, tmp_path / "out", **{"model": ColourModel()} | options)


@pytest.mark.parametrize(
    ("image", "bgr"),
    [
        (TENSOR, False),
        ((TENSOR / 255).requires_grad_(), False),
        (torch.from_numpy(PHOTO), False),
        (TENSOR.flip(0), True),
        (PHOTO[..., ::-1], True),
        (np.dstack([PHOTO[..., ::-1], np.full_like(PHOTO[..., 0], 255)]), True),
    ],
)
def test_tensors_and_bgr_frames(image, bgr):
    model = ColourModel()
    assert np.array_equal(model.segment(image, bgr=bgr).image, PHOTO)
    assert np.array_equal(next(model.stream([image], bgr=bgr)).image, PHOTO)


def test_a_normalised_tensor_is_refused():
    with pytest.raises(WildsegError, match="from 0 to 1"):
        ColourModel().segment((TENSOR / 255 - 0.45) / 0.22)


@pytest.mark.parametrize("collect", [list, iter, np.stack, lambda images: torch.tensor(np.stack(images))])
def test_a_list_gives_a_list(collect):
    scenes = ColourModel().segment(collect([picture((RED, 9, 9)), PHOTO]), classes=["red", "unknown"])
    assert list(map(names, scenes)) == [["red"], ["red", "unknown"]]
    assert ColourModel().segment([]) == []


def test_classes_and_scores_select_in_photos_and_videos(segment, photos, tmp_path):
    write_video(photos / "clip.mp4", [PHOTO] * 3)
    summary = segment(classes="red,wall", min_score=0.93)
    assert (summary.things, summary.unknowns, summary.stuff) == ({}, 0, {"wall": 4})
    with pytest.raises(WildsegError, match="differs in its options"):
        segment(classes="red")
    with pytest.raises(WildsegError, match="did you mean 'red'"):
        segment(classes="redd")


def test_objects_csv(segment, photos, tmp_path):
    write_video(photos / "clip.mp4", [picture((GREEN, 20, 20))] * 3)
    segment()
    assert [list(row.values()) for row in rows(tmp_path / "out")] == [
        ["'=a.png", "1", "red", "0.9", "", "", "10", "10", "24", "24", "576"],
        ["'=a.png", "2", "'=blue", "0.9", "", "", "60", "50", "24", "24", "576"],
        ["'=a.png", "4", "unknown", "0.9", "", "", "110", "20", "24", "24", "576"],
        ["more/straße, 2.png", "1", "red", "0.9", "", "", "30", "30", "24", "24", "576"],
        ["clip.mp4", "2", "unknown", "0.9", "", "", "", "", "", "", ""],
    ]
    start = (tmp_path / "out/objects.csv").read_bytes()
    assert start.startswith(b"\xef\xbb\xbffile_name,segment_id,class,score,guess,")


@pytest.mark.parametrize("delimiter", ",;\t")
def test_no_cell_is_a_formula_however_a_spreadsheet_splits_the_line(tmp_path, delimiter):
    texts = ["=1+1", " @x", "-2", "a;=1+1;", "a\t+1", "a\n=1", 'a;"=1"', "\uff1d1"]
    write_table(tmp_path / "a.csv", ["n", "text"], enumerate(texts))
    with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as file:
        cells = [cell.strip() for row in csv.reader(file, delimiter=delimiter) for cell in row]
    assert len(cells) > len(texts) and not any(cell.startswith(tuple("=+-@\uff1d")) for cell in cells)


def test_pycocotools_reads_the_instances(segment, photos, tmp_path):
    segment(format="instances")
    coco = COCO(tmp_path / "out/instances.json")
    assert [category["name"] for category in coco.cats.values()] == ["red", "=blue", "unknown"]
    assert list(coco.imgs) == [1, 2, 3] and len(coco.anns) == 4
    for image in coco.imgs.values():
        scene = ColourModel().segment(photos / image["file_name"])
        for annotation, own in zip(coco.imgToAnns[image["id"]], scene.objects, strict=True):
            assert np.array_equal(coco.annToMask(annotation), scene.mask(own))
            assert coco.cats[annotation["category_id"]]["name"] == own.name


def read_yolo(folder):
    paths = (str(folder / name) for name in ("images", "labels", "data.yaml"))
    return supervision.DetectionDataset.from_yolo(*paths, force_masks=True)


def test_supervision_reads_the_yolo_polygons(segment, tmp_path):
    segment(format="yolo")
    dataset = read_yolo(tmp_path / "out/yolo")
    assert dataset.classes == ["red", "=blue", "unknown"]
    (_, image, found), *others = sorted(dataset, key=lambda item: item[0])
    assert [len(each[2]) for each in others] == [0, 1] and np.abs(image[..., ::-1] - 1.0 * PHOTO).mean() < 3
    assert found.class_id.tolist() == [0, 1, 2]
    assert found.xyxy.round().tolist() == [[10, 10, 34, 34], [60, 50, 84, 74], [110, 20, 134, 44]]


def test_a_videos_yolo_labels_have_the_settled_class(tmp_path):
    clip = write_video(tmp_path / "a.mp4", [picture((RED, 20, 20))] * 6)
    wavering = ColourModel(lambda call, objects: changed(objects, class_indices=int(call > 0)))
    wildseg.segment(clip, tmp_path / "out", model=wavering, format="yolo", every_frame=True, overlays=False)
    assert [found.class_id.tolist() for *_, found in read_yolo(tmp_path / "out/a/yolo")] == [[1]] * 6


def test_what_the_ignore_mask_does_not_fit_is_named_and_the_rest_finish(segment, photos, tmp_path):
    upright = np.rot90(PHOTO)
    paths = [save(photos / "0.png", upright), write_video(photos / "0.mp4", [upright] * 2)]
    write_video(photos / "1.mp4", [PHOTO] * 2)
    summary = segment(ignore=np.eye(96, 160, dtype=bool))
    assert [fault.partition(": the ignore mask is 160x96")[0] for fault in summary.faults] == list(
        map(str, paths)
    )
    assert len(Catalogue(tmp_path / "out").pictures) == 3 + 2


def test_a_rerun_covers_the_present_inputs_and_keeps_the_results_of_missing_ones(segment, photos, tmp_path):
    out = tmp_path / "out"
    save(photos / "gone.png", picture((GREEN, 9, 9)))
    write_video(photos / "clip.mp4", [PHOTO] * 2)
    segment()
    assert len(Catalogue(out).unknowns) == 3
    for name in ("gone.png", "clip.mp4"):
        (photos / name).rename(tmp_path / name)
    save(photos / "=a.png", picture())
    segment(overlays=False)
    assert not Catalogue(out).unknowns and [row["class"] for row in rows(out)] == ["red"]
    assert [path.name for path in (out / "unknowns").iterdir()] == ["gone-2.jpg"]
    assert not (out / "overlay/=a.jpg").exists()

    for name in ("gone.png", "clip.mp4"):
        (tmp_path / name).rename(photos / name)
    segment(model=(model := ColourModel()), overlays=False)
    assert len(Catalogue(out).unknowns) == 2 and model.calls == 0

    for path in list(photos.rglob("*.png")):
        path.unlink()
    segment()
    assert read_json(out / "panoptic.json")["images"] == [] and len(Catalogue(out).unknowns) == 1
    shutil.rmtree(photos)
    assert segment().faults and len(Catalogue(out).unknowns) == 1


def test_no_index_outlives_the_labels_that_it_describes(segment, photos, tmp_path):
    def interrupted(call, objects):
        if call:
            raise KeyboardInterrupt
        return objects

    segment(format="instances")
    for name in ("=a.png", "nothing.png"):
        save(photos / name, picture((BLUE, 9, 9)))
    with pytest.raises(KeyboardInterrupt):
        segment(format="instances", model=ColourModel(interrupted))
    assert not [path for path in (tmp_path / "out").iterdir() if path.is_file()]
