"""The review page in a real browser, against the real command."""

import re
import subprocess
import sys
from contextlib import contextmanager

from playwright.sync_api import expect
from toys import read_json, write_json

import wildseg

NAME = "<script>alert(1)</script>"
expect.set_options(timeout=90_000)


@contextmanager
def reviewing(results):
    command = [sys.executable, "-m", "wildseg", "review", results, "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield re.search(r"http://127\.0\.0\.1:\d+/", server.stdout.readline())[0]
        finally:
            server.kill()


def test_from_browsing_to_a_taught_model(tmp_path, browser, toy_model, shapes):
    results = wildseg.segment(shapes / "images", tmp_path / "results", model=toy_model).folder
    page, surprises, requests = browser.new_page(), [], []
    page.on("dialog", surprises.append)
    page.on("pageerror", surprises.append)
    page.on("request", lambda request: requests.append(request.url))
    press, title, tiles = page.keyboard.press, page.locator("#picture-title"), page.locator("#objects .open")

    with reviewing(results) as url:
        page.goto(url)
        expect(title).to_have_text("1.png")
        press("ArrowRight")
        expect(title).to_have_text("2.png")
        with_overlay = page.locator("#canvas").screenshot()
        press("o")
        assert page.locator("#canvas").screenshot() != with_overlay
        box = page.locator("#canvas").bounding_box()
        page.mouse.move(box["x"] + box["width"] / 2, box["y"] + 0.1 * box["height"])
        expect(page.locator("#tip")).to_contain_text("sky")

        press("2")
        count = tiles.count()
        press("ArrowRight")
        press("x")
        expect(tiles).to_have_count(count - 1)
        press("u")
        expect(tiles).to_have_count(count)
        press("ArrowRight")
        press("x")
        expect(tiles).to_have_count(count - 1)
        press("n")
        page.keyboard.type(NAME)
        press("Enter")
        expect(page.locator("#group-list .label").first).to_contain_text(NAME)
        assert all(each.startswith((url, "data:")) for each in requests)

    # Killed and started again; meanwhile, one object has become a group of its own.
    content = read_json(path := results / "discovery/groups.json")
    content["groups"].append(
        {"id": 99, "name": None, "is_edited": True, "objects": [content["groups"][0]["objects"].pop()]}
    )
    write_json(path, content)
    with reviewing(results) as url:
        page.goto(url)
        expect(title).to_have_text("1.png")
        page.select_option("#filter", NAME)
        expect(page.locator("#segments .label").first).to_have_text(NAME)
        assert set(page.locator("#segments .label").all_inner_texts()) == {NAME}
        page.locator("#segments button").first.click()
        expect(tiles).to_have_count(count - 2)
        press("m")
        page.locator("#group-list button").last.click()
        press("m")
        expect(tiles).to_have_count(count - 1)
        expect(page.locator("#name")).to_have_value(NAME)
        tiles.first.click()
        expect(page.locator("#segments")).to_contain_text("group 99")
        photo = shapes / "images" / title.inner_text()

        for kind in ("labels", "model"):
            page.click(f"#save-{kind}")
            expect(page.locator("#status")).to_contain_text(f"{kind}-1")
        for name, data in (("notes.txt", b"no photo"), ("dropped.png", photo.read_bytes())):
            page.evaluate(
                """([name, bytes]) => {
                    const dataTransfer = new DataTransfer();
                    dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
                    document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
                }""",
                [name, list(data)],
            )
            expect(page.locator("body")).to_contain_text(
                re.compile(rf"{name}: not an image" if "txt" in name else rf"{name}(?!…)")
            )
        expect(title).to_have_text("dropped.png")
        expect(page.locator("#segments")).to_contain_text(NAME)

    assert not surprises
    assert wildseg.check(results / "discovery/labels-1").classes[NAME].instances == count - 1
    assert NAME in wildseg.load(results / "discovery/model-1").classes.by_name
