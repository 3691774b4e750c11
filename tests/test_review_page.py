"""The review page in a real browser."""

import itertools
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest
from playwright.sync_api import expect
from reviewing import Served, outline_by_colour, write_run
from toys import read_json
from words import ColourMatcher

import wildseg

MARKUP = "<img src=x onerror=alert(1)>"
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def drawn_run(tmp_path_factory):
    return write_run(tmp_path_factory.mktemp("run"))


@pytest.fixture
def served(drawn_run, tmp_path, monkeypatch):
    outline_by_colour(monkeypatch)
    with Served(shutil.copytree(drawn_run, tmp_path / "results")) as served:
        yield served


@pytest.fixture(scope="module")
def context(browser):
    return browser.new_context()


@pytest.fixture
def open_tab(context):
    """No tab may meet a script error or an alert, or ask for anything that is not its server's."""
    surprises = []

    def open_tab(url, view=""):
        page = context.new_page()
        page.on("pageerror", lambda error: surprises.append(error))
        page.on("dialog", lambda box: box.accept() if box.type == "beforeunload" else surprises.append(box))
        page.on(
            "request", lambda request: request.url.startswith((url, "data:")) or surprises.append(request)
        )
        page.goto(f"{url}#{view}")
        expect(page.locator("main")).to_be_visible()
        return page

    yield open_tab
    for page in context.pages:
        page.close()
    assert not surprises


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def enter(page, key, text):
    """Into the field that the key opens."""
    press(page, key)
    page.keyboard.insert_text(text)
    press(page, "Enter")


def click(page, name):
    page.get_by_role("button", name=name).first.click()


def point(page, x, y):
    """From a drawn photo's pixels to the screen's."""
    box = page.locator("#stage").bounding_box()
    return box["x"] + box["width"] * x / 160, box["y"] + box["height"] * y / 96


def expect_saved(page):
    expect(page.locator("#sync")).to_have_text("Edits saved")


def expect_groups(page, served, groups):
    expect(page.locator(".group-list img")).to_have_count(len(groups))
    expect_saved(page)
    assert served.groups() == groups


def test_corrections_by_mouse_and_by_keyboard_are_saved_as_labels(served, open_tab):
    page = open_tab(served.url)
    click(page, "0.png")
    page.mouse.click(*point(page, 110, 20))
    click(page, "Class…")
    page.keyboard.insert_text(MARKUP)
    page.mouse.click(5, 5)  # beside the dialog
    click(page, "new class")
    page.mouse.click(*point(page, 40, 70))
    page.get_by_role("button", name="Delete").dblclick()
    click(page, "Add object")
    page.mouse.click(*point(page, 70, 45))
    expect(page.get_by_role("status")).to_contain_text("no object was found")
    page.mouse.click(*point(page, 110, 70))
    enter(page, "Enter", "檸檬")
    expect(page.locator(".label")).to_contain_text(["檸檬"])
    click(page, "Mark checked")

    expect(page.locator("#title")).to_have_text("1.png")
    page.locator(".objects").get_by_text("red").click()
    press(page, "k", "a")
    page.mouse.move(*point(page, 60, 40))
    page.mouse.down()
    page.mouse.move(*point(page, 80, 50))
    page.mouse.up()
    enter(page, "Enter", "RED")
    expect(page.locator(".objects")).to_contain_text(re.compile("red.?added"))
    press(page, "c")

    expect(page.locator("#title")).to_have_text("2.png")
    page.locator("#stage").wait_for()
    press(page, "a", *["ArrowRight"] * 10, *["ArrowDown"] * 12, "Space")
    enter(page, "Enter", "檸")
    expect(page.locator(".objects")).to_contain_text("檸檬")
    press(page, "x", "r")
    page.locator(".objects").get_by_text("lime?").click()
    press(page, "y", "c", "4", "c")
    expect(page.get_by_label("Saved labels")).to_contain_text("labels-1")

    content = read_json(served.results / "discovery/labels-1/annotations/instances_default.json")
    names = {category["id"]: category["name"] for category in content["categories"] if category["isthing"]}
    things = [entry for entry in content["annotations"] if entry["category_id"] in names]
    found = {(entry["image_id"] - 1, names[entry["category_id"]], *entry["bbox"]) for entry in things}
    assert found == {
        *((number, "unknown", 30, 10, 24, 24) for number in range(2)), (2, "lime", 30, 10, 24, 24),
        (0, MARKUP, 100, 10, 24, 24), (0, "檸檬", 100, 60, 24, 24),
        (1, "unknown", 100, 10, 24, 24), (1, "=blue", 30, 60, 24, 24), (1, "red", 60, 40, 20, 10),
        (2, "red", 100, 10, 24, 24), (2, "=blue", 30, 60, 24, 24), (2, "檸檬", 100, 60, 24, 24),
    }  # fmt: skip


def test_an_edit_waits_for_a_server_that_has_stopped(served, open_tab):
    page = open_tab(served.url, "view=groups")
    served.stop()
    enter(page, "n", "rhino")
    expect(page.get_by_role("alert")).to_contain_text("1 edit not saved")
    expect(page.locator("#sync")).to_have_text("Not saved")
    press(page, "4", "l")
    expect(page.locator("main")).to_contain_text("Not saved: wildseg review does not answer")
    press(page, "2")
    served.start()
    expect_groups(page, served, [("rhino", 3), (None, 2)])
    expect(page.get_by_role("alert")).to_be_empty()

    page.route(
        "**/api/work*", lambda route: route.abort() if route.request.method == "POST" else route.fallback()
    )
    enter(page, "n", "hippo")
    page.reload()
    expect(page.locator("#sync")).to_have_text("Not saved")
    page.unroute("**/api/work*")
    expect_groups(page, served, [("hippo", 3), (None, 2)])


def test_two_tabs_keep_each_others_work(served, open_tab):
    first, second = open_tab(served.url, "view=groups"), open_tab(served.url, "view=groups&group=2")
    enter(first, "n", "rhino")
    enter(second, "n", "cone")
    expect(first.locator(".group-list")).to_contain_text("cone")
    press(first, "u")
    expect_groups(first, served, [(None, 3), ("cone", 2)])
    expect(first.get_by_label("Undo")).to_be_disabled()

    press(second, "n")
    second.keyboard.type("post")
    press(first, "ArrowDown")
    enter(first, "n", "pylon")
    expect_saved(first)
    press(second, "Enter")
    expect(second.get_by_role("alert")).to_contain_text("“post”, because it was changed in another tab")
    expect(second.locator("#name")).to_have_value("pylon")
    click(second, "Use mine")
    expect_groups(second, served, [(None, 3), ("post", 2)])
    press(first, "u")
    expect(first.get_by_role("alert")).to_contain_text("Not saved: Undo")
    assert served.groups() == [(None, 3), ("post", 2)]


def test_a_typed_name_is_kept_and_a_clash_is_explained(served, open_tab):
    page = open_tab(served.url, "view=groups")
    page.fill("#name", "rhino")
    click(page, "Group 2")
    expect_groups(page, served, [("rhino", 3), (None, 2)])
    for leave, name in ((page.reload, "cone"), (page.go_back, "post")):
        page.fill("#name", name)
        leave()
        expect_groups(page, served, [("rhino", 3), (name, 2)])

    page.fill("#name", "WALL")
    expect(page.locator("#facts")).to_contain_text("already knows “wall”, as background")
    press(page, "Enter", "Enter")
    expect_groups(page, served, [("wall", 3), ("post", 2)])
    page.fill("#name", "Post")
    expect(page.locator("#facts")).to_contain_text("Another group is called “post”")
    press(page, "Tab")
    click(page, "Join the two groups")
    expect_groups(page, served, [("post", 5)])


def test_objects_are_removed_restored_moved_split_and_merged(served, open_tab):
    page = open_tab(served.url, "view=groups")
    page.get_by_label("Remove from the group").first.dblclick()
    press(page, "ArrowRight")
    for _ in range(3):
        page.keyboard.down("x")  # all but the first are repeats
    page.keyboard.up("x")
    expect_groups(page, served, [(None, 1), (None, 2)])
    click(page, "Removed")
    press(page, "a", "r", "ArrowUp", "ArrowUp", "y", "ArrowRight", "v", "Enter")
    expect_groups(page, served, [("lime", 2), (None, 3)])
    press(page, "ArrowDown", "ArrowRight", "Space", "ArrowRight", "Space", "s")
    enter(page, "n", "cone")
    apart = [("lime", 2), (None, 1), ("cone", 2)]
    expect_groups(page, served, apart)

    enter(page, "m", "lime")
    expect(page.get_by_role("dialog")).to_contain_text("Which name")
    press(page, "u", "Escape")
    expect_groups(page, served, apart)
    enter(page, "m", "lime")
    press(page, "ArrowDown", "Enter")
    expect_groups(page, served, [("cone", 4), (None, 1)])
    press(page, "u")
    expect_groups(page, served, apart)
    expect(page.locator("#name")).to_have_value("cone")


def test_the_address_holds_the_filters_and_the_picture(served, open_tab):
    page = open_tab(served.url)
    cards = page.locator(".card")
    expect(cards).to_contain_text(["lime?", "lime?", "lime?", "3.png", "40 frames"])
    enter(page, "f", "red")
    expect(cards).to_have_count(4)
    enter(page, "/", "LIME")
    expect(cards).to_have_count(3)
    press(page, "s", "ArrowDown", "Enter", "ArrowRight", "Enter")
    page.locator("#stage").wait_for()
    press(page, "c", "ArrowRight")
    page.wait_for_url("**picture=2*")
    page.reload()
    expect(page.locator("#title")).to_have_text("2.png")
    expect(page.get_by_label("Next picture")).to_be_disabled()
    page.go_back()
    expect(cards).to_contain_text(["1.png", "2.png"])
    expect(page.locator("#count")).to_have_text("2 of 44 pictures · 1 checked")


def test_a_search_by_look_ranks_the_pictures(drawn_run, tmp_path, open_tab, monkeypatch):
    monkeypatch.setattr("wildseg.discovery.find.TextMatcher", ColourMatcher)
    with Served(shutil.copytree(drawn_run, tmp_path / "results")) as served:
        page = open_tab(served.url)
        enter(page, "/", "bucket")
        expect(page.locator("main")).to_contain_text("No picture matches")
        press(page, "l")
        expect(page.locator(".card")).to_contain_text(["3.png", "clip", "0.png"])


def test_a_video_plays_scrubs_and_follows_an_object(served, open_tab):
    page = open_tab(served.url, "view=picture&picture=clip/00000000")
    title = page.locator("#title")
    enter(page, "f", "wall")
    press(page, "ArrowRight")
    expect(title).to_have_text("clip at 0.04 s")
    expect(page.locator("#stage img")).to_be_visible()

    # A scrub that never rests must still be shown.
    seen = page.evaluate("""async () => {
        const [slider, seen] = [document.querySelector("[type=range]"), new Set()];
        for (let step = 0; step < 2000 && seen.size < 10; step += 1) {
            slider.value = 39 - step % 40;
            slider.dispatchEvent(new Event("input"));
            await new Promise((resolve) => setTimeout(resolve, 10));
            seen.add(document.querySelector("#stage img").src);
        }
        return seen.size;
    }""")
    assert seen == 10
    press(page, "Home", "Space")
    expect(title).to_have_text("clip at 1.56 s")

    press(page, "Home")
    expect(title).to_have_text("clip at 0.00 s")
    press(page, "ArrowDown", "t", "End")
    tracks = read_json(served.results / "clip/panoptic.json")["annotations"]
    last = max(number for number, frame in enumerate(tracks) if len(frame["segments_info"]) == 2)
    expect(title).to_have_text(f"clip at {last / 25:.2f} s")
    expect(page.locator("#stage [data-selected]")).to_be_visible()
    expect(page.get_by_label("Next picture")).to_be_disabled()


def test_long_names_fit_a_phone_and_classes_differ_in_colour(served, open_tab):
    page = open_tab(served.url, "view=groups")
    page.set_viewport_size({"width": 390, "height": 800})
    name = "道路標識" + "W" * 96
    enter(page, "n", name)
    page.get_by_label("See its picture").first.click()
    expect(page.locator(".label")).to_contain_text([name])
    for keys in (["ArrowDown"], ["n"], ["Escape", "1"], ["f", *"WWW", "Enter"], ["2"], ["ArrowDown", "m"]):
        press(page, *keys)
        cut_off = page.evaluate("""[...document.querySelectorAll("body *:not(.cut *, .group-list *, svg *)")]
            .filter((each) => each.getBoundingClientRect().right > 390).map((each) => each.outerHTML)""")
        assert not cut_off

    colours = page.evaluate("""async () => {
        const { coloursFor } = await import("/page/views/colours.js");
        return [...coloursFor([..."abcdefghijkl", "red", "=blue", "wall"]).values()];
    }""")
    levels = np.array([[int(digit, 16) for digit in colour[1:]] for colour in colours])
    assert len(levels) == 16 and all(abs(a - b).sum() >= 6 for a, b in itertools.combinations(levels, 2))


@contextmanager
def command(results):
    """The real one, which ends by being killed."""
    arguments = [sys.executable, "-m", "wildseg", "review", results, "--no-browser"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield re.search(r"http://127\.0\.0\.1:\d+/", server.stdout.readline())[0]
        finally:
            server.kill()


def drop(page, name, content):
    page.evaluate(
        """([name, bytes]) => {
            const dataTransfer = new DataTransfer();
            dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
            document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
        }""",
        [name, list(content)],
    )


def test_a_saved_model_is_known_after_a_restart(tmp_path, open_tab, toy_model, shapes):
    photos = [shapes / f"images/{number}.png" for number in range(1, 9)]
    results = wildseg.segment(photos, tmp_path / "results", model=toy_model, overlays=False).folder
    with Served(results, wildseg.load(toy_model)) as served:
        page = open_tab(served.url, "view=groups")
        enter(page, "n", MARKUP)
        press(page, "4", "m")
        expect(page.get_by_role("status")).to_contain_text("Saved model-1")
        press(page, "1")
        expect(page.get_by_role("status")).to_be_empty()
    example = read_json(results / "discovery/groups.json")["groups"][0]["objects"][0]
    photo = shapes / f"images/{example['image_id']}.png"

    with command(results) as url:
        assert url == served.url
        page = open_tab(url, "view=saved")
        expect(page.get_by_label("Saved model")).to_contain_text("model-1")
        drop(page, "one.png", photo.read_bytes())
        drop(page, "notes.txt", b"no photo")
        expect(page.locator(".viewport")).to_contain_text("notes.txt: not an image", timeout=120_000)
        press(page, "ArrowLeft")
        expect(page.locator("aside")).to_contain_text("one.png1 of 2 · by model-1")
        expect(page.locator(".objects")).to_contain_text(MARKUP)
        press(page, "ArrowDown", "o", "1", "ArrowRight", "Enter")
        expect(page.locator("#title")).to_have_text("1.png")
        expect(page.get_by_label("Overlay")).to_have_attribute("aria-pressed", "true")
        expect(page.locator("[data-selected]")).to_have_count(0)
