"""The server behind the review page."""

import mimetypes
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO
from reviewing import DIM, Looker, app_of, outline_by_colour, write_run
from toys import read_json, save, write_json, write_shapes
from videos import GREEN, picture

import wildseg
from wildseg.discovery.catalogue import Catalogue
from wildseg.discovery.groups import GroupsWriter
from wildseg.discovery.reviewing.outlines import filled, traced, without_specks
from wildseg.discovery.reviewing.routes import make_app
from wildseg.discovery.reviewing.workbench import Workbench

HOME = {"Origin": "http://localhost"}


@pytest.fixture(scope="module")
def drawn_run(tmp_path_factory):
    return write_run(tmp_path_factory.mktemp("run"))


@pytest.fixture
def results(drawn_run, tmp_path):
    return shutil.copytree(drawn_run, tmp_path / "results")


def cells(client):
    return {cell: value for cell, value in client.get("/api/work").json["cells"] if value is not None}


def edit(client, values):
    before = cells(client)
    changes = [[cell, before.get(cell), value] for cell, value in values.items()]
    return client.post("/api/work", json=changes, headers=HOME)


def keys_by_class(client, number):
    segments = client.get(f"/api/pictures/{number}/photo").json["segments"]
    return {segment["name"]: f"{number}#{segment['id']}" for segment in segments}


def saved_labels(client, results, which="all"):
    """By file name: the class and box of each label, as pycocotools decodes them."""
    message = client.post(f"/api/saved/labels/{which}", headers=HOME).json["message"]
    folder = results / "discovery" / re.search(r"labels-\d+", message)[0]
    assert not wildseg.check(folder).faults
    coco = COCO(folder / "annotations/instances_default.json")
    labels = {image["file_name"]: {} for image in coco.imgs.values()}
    for entry in coco.anns.values():
        rows, columns = coco.annToMask(entry).nonzero()
        assert len(rows) == entry["area"]
        name = coco.cats[entry["category_id"]]["name"]
        labels[coco.imgs[entry["image_id"]]["file_name"]][name] = [columns.min(), rows.min(), len(rows)]
    return labels


@given(st.lists(st.tuples(*[st.integers(0, 7)] * 4), min_size=1, max_size=3))
def test_outlines_give_their_mask_back(boxes):
    mask = np.zeros((80, 80), bool)
    for x, y, width, height in 5 * np.array(boxes):
        mask[y : y + height + 5, x : x + width + 5] ^= True
    wrong = filled(traced(mask, np.ones(2)), mask.shape) ^ mask
    assert wrong.sum() <= 0.1 * mask.sum()


def test_an_added_outline_loses_its_specks_but_not_its_holes():
    mask = np.zeros((80, 80), bool)
    mask[10:60, 10:60] = True
    mask[20:40, 20:40] = mask[50, 50] = False
    mask[70:72, 70:72] = True
    cleaned = filled(without_specks(traced(mask, np.ones(2))), mask.shape)
    assert cleaned[50, 50] and not cleaned[30, 30] and not cleaned[70, 70]


def test_corrections_reach_the_labels_and_leave_the_results_alone(results, monkeypatch):
    outline_by_colour(monkeypatch)
    before = {path: path.read_bytes() for path in results.rglob("*") if path.is_file()}
    client = app_of(results).test_client()
    keys = keys_by_class(client, 0)
    prompt = {"clicks": [{"x": 0.7, "y": 0.75}]}
    rings = client.post("/api/pictures/0/outline", json=prompt, headers=HOME).json["rings"]
    values = {
        f"class/{keys['red']}": "unknown",
        f"deleted/{keys['=blue']}": True,
        "outline/0#a1": {"rings": rings, "prompt": prompt},
        "class/0#a1": "../lemon",
        "name/1": "lime",
        "class/clip/2": "red",
        "checked/0": True,
    }
    assert edit(client, values).status_code == 200

    labels = saved_labels(app_of(results).test_client(), results)
    assert labels["0.jpg"].pop("wall")
    assert labels["0.jpg"] == {"unknown": [100, 10, 576], "lime": [30, 10, 576], "../lemon": [100, 60, 576]}
    assert labels["3.jpg"].keys() == {"red", "=blue", "wall"}  # nobody has vouched for its unknown object
    assert labels["clip/00000000.jpg"].keys() == {"red", "wall"}
    assert list(saved_labels(client, results, "checked")) == ["0.jpg"]
    assert before == {path: path.read_bytes() for path in before}


def test_corrections_train_a_model(tmp_path, toy_model, shapes, recipe):
    """What the run calls discs is corrected to coins, which the new model then finds in other photos."""
    model = wildseg.load(toy_model)
    results = wildseg.segment(shapes / "images", tmp_path / "results", model=model, overlays=False).folder
    client = app_of(results, model).test_client()
    pictures = client.get("/api/run").json["pictures"]
    discs = [f"{each['name']}#{id}" for each in pictures for id, kind in each["segments"] if kind == 2]
    edit(client, {f"class/{key}": "coin" for key in discs})
    client.post("/api/saved/labels/all", headers=HOME)
    options = {"recipe": recipe, "steps": 40, "changes": {"start_from": str(toy_model)}}
    trained = wildseg.train(results / "discovery/labels-1", tmp_path / "model", **options)

    truth = write_shapes(tmp_path / "unseen", images=8, seed=1) / "panoptic.json"
    content = read_json(truth)
    content["categories"][1]["name"] = "coin"
    wildseg.segment(write_json(truth, content), tmp_path / "after", model=trained, overlays=False)
    scores = wildseg.evaluate(truth, tmp_path / "after", resamples=0).classes
    assert scores["coin"].pq > 40 and scores["square"].pq > 40


def test_edits_outlast_a_new_discovery_unless_their_picture_has_changed(tmp_path):
    results = write_run(tmp_path)
    client = app_of(results).test_client()
    stray = keys_by_class(client, 0)["unknown"]
    edit(client, {"name/1": "cone", f"group/{stray}": None, f"home/{stray}": 1})
    edit(client, {"checked/1": True, "checked/3": True})
    save(tmp_path / "in/3.png", picture((DIM, 50, 50)))
    save(tmp_path / "in/9.png", picture((GREEN, 30, 30)))
    wildseg.segment(tmp_path / "in", results, model=Looker(), overlays=False)
    groups = wildseg.discover(results, model=Looker()).groups
    assert [(group.name, len(group.objects)) for group in groups] == [("cone", 2), (None, 2), (None, 1)]
    after = cells(app_of(results).test_client())
    assert after[f"home/{stray}"] == 1 and "checked/1" in after and "checked/3" not in after


def test_version_1_groups_open_whole(tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).with_name("stored") / "format-1.tar.xz", tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    path = tmp_path / "results/discovery/groups.json"

    def listed():
        content = read_json(path)
        fields = ("id", "name", "is_edited", "objects")
        return [[group[field] for field in fields] for group in content["groups"]], content["strays"]

    groups, _ = before = listed()
    client = app_of(tmp_path / "results").test_client()
    shown = cells(client)
    for id, name, _, objects in groups:
        members = [cell for cell, value in shown.items() if cell.startswith("group/") and value == id]
        assert shown[f"name/{id}"] == (name or "") and len(members) == len(objects)
    for name in ("hexagon", "pentagon"):
        assert edit(client, {f"name/{groups[0][0]}": name}).status_code == 200
    assert listed() == before


@pytest.mark.parametrize(
    ("changes", "status"),
    [
        ([["name/1", "", "unknown"]], 400),
        ([["name/1", "", "Wall"]], 400),
        ([["name/1", "", "rhino"], ["name/2", "", "Rhino"]], 400),
        ([["name/1", "", " a"]], 400),
        ([["name/1", "", 5]], 400),
        ([["guess/1", None, "x"]], 400),
        ([["checked/../x", None, True]], 400),
        ([["outline/0#a", None, {"rings": [[1, 2, 3]], "prompt": {}}]], 400),
        ([["outline/0#a", None, {"rings": [[1, 2]], "prompt": {"box_xyxy": [2, 0, 1, 1]}}]], 400),
        ({"name/1": "x"}, 400),
        ([["checked/0", None, True], ["name/1", "stale", "x"]], 409),
        ([["checked/0", None, True], ["name/1", "", None]], 409),
        ([["name/7", None, "x"]], 409),
    ],
)
def test_a_faulty_edit_is_explained_and_changes_nothing(results, changes, status):
    client = app_of(results).test_client()
    before = cells(client)
    response = client.post("/api/work", json=changes, headers=HOME)
    assert response.status_code == status and response.json["error"]
    assert cells(client) == cells(app_of(results).test_client()) == before


def test_an_edit_that_cannot_be_written_can_be_sent_again(results, monkeypatch):
    def fail(*_):
        raise OSError(28, "No space left on device")

    client = app_of(results).test_client()
    changes = [["name/1", "", "lime"]]
    with monkeypatch.context() as patch:
        patch.setattr(GroupsWriter, "write", fail)
        response = client.post("/api/work", json=changes, headers=HOME)
    assert (response.status_code, response.json["error"]) == (503, "No space left on device")
    assert cells(client)["name/1"] == ""
    assert [client.post("/api/work", json=changes, headers=HOME).status_code for _ in range(2)] == [200, 200]
    assert cells(app_of(results).test_client())["name/1"] == "lime"


def test_pictures_can_be_corrected_before_the_groups_are_ready(results):
    client = make_app(Workbench(Catalogue(results), Looker())).test_client()
    assert edit(client, {"checked/0": True}).status_code == 200
    assert edit(client, {"name/1": "lime"}).status_code == 503


def test_every_route_refuses_other_sites(results):
    app = app_of(results)
    client = app.test_client()
    values = {"number": 0, "size": "card", "which": "all", "filename": "main.js"}
    for rule in app.url_map.iter_rules():
        path = rule.build({name: values[name] for name in rule.arguments})[1]
        method = "POST" if "POST" in rule.methods else "GET"
        strangers = [{"Origin": each} for each in ("http://elsewhere.test", "http://localhost:81", "null")]
        for headers in strangers + [{}] * (method == "POST"):
            assert client.open(path, method=method, headers=headers).status_code == 403, path
        headers = {"Host": "elsewhere.test", "Origin": "http://elsewhere.test"}
        response = client.open(path, method=method, headers=headers)
        assert (
            response.status_code == 400 and response.headers["Cross-Origin-Resource-Policy"] == "same-origin"
        )
        assert client.open(f"{path}?run=another", method=method, headers=HOME).status_code == 503


def test_other_files_are_refused(results, tmp_path):
    secret = save(tmp_path / "secret.png", picture())
    client = app_of(results).test_client()
    for path in ("/page/../routes.py", "/page/%2e%2e/routes.py", "/crops/99", "/api/pictures/999/card"):
        assert client.get(path).status_code == 404
    for link, path in (
        (next(results.glob("unknowns/0-*")), "/crops/0"),
        (results / "panoptic/1.png", "/api/pictures/1/card"),
    ):
        link.unlink()
        link.symlink_to(secret)
        assert "outside" in client.get(path).json["error"]
    origins = read_json(results / ".wildseg/origins.json")
    origins["files"]["0"][0] = str(secret)
    write_json(results / ".wildseg/origins.json", origins)
    client = app_of(results).test_client()
    assert client.get("/api/pictures/0/photo").json["photo"] is None
    assert "moved or changed" in client.post("/api/pictures/0/outline", json={}, headers=HOME).json["error"]


def test_scripts_are_served_as_scripts_whatever_the_system_says(results):
    mimetypes.add_type("text/plain", ".js")  # as Windows' registry may
    with app_of(results).test_client().get("/page/main.js") as response:
        assert response.mimetype == "text/javascript"
