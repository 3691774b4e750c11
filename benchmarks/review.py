"""Time the review page on a large run, which is a small one repeated. It needs Chromium and an idle machine.

python benchmarks/review.py RESULTS [--pictures 10000]
"""

import argparse
import itertools
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

from wildseg.discovery.catalogue import Catalogue
from wildseg.discovery.groups import Group, Groups, write_groups
from wildseg.results.folders import PanopticFolder
from wildseg.results.origins import write_origins

ROUNDS = 5
GROUP_SIZE = 5

# Milliseconds from a key to the page's saying that the edit is on disk.
WATCH_EDITS = """() => {
    const state = document.getElementById("sync");
    let pressed;
    window.times = [];
    addEventListener("keydown", () => { pressed = performance.now(); }, true);
    new MutationObserver(() => state.textContent === "Edits saved" && times.push(performance.now() - pressed))
        .observe(state, { characterData: true, subtree: true });
}"""


def write_large_run(small: Path, folder: Path, count: int) -> Catalogue:
    """Grouped already: a first grouping runs while the page is open."""
    source = Catalogue(small)
    photos = [picture for picture in source.pictures if not picture.video]
    results = PanopticFolder(folder, photos[0].results.classes)
    entries = []
    files = {}
    for number, photo in zip(range(count), itertools.cycle(photos), strict=False):
        name = f"photo-{number:06}"
        copies = {results.labels_path(name): photo.results.labels_path(photo.name)}
        for info in photo.entry["segments"]:
            if unknown := source.unknowns.get(photo.object_key(info["id"])):
                copies[results.crop_path(name, info["id"])] = unknown.crop_path
        for copy, original in copies.items():
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(original, copy)
        entries.append(photo.entry | {"name": name, "image": {"file_name": f"{name}.jpg"}})
        files[name] = source.origins.unchanged_file(photo.name)
    results.write_index(lambda: entries)
    write_origins(folder, list(source.origins.models), files)
    catalogue = Catalogue(folder)
    batches = itertools.batched(catalogue.unknowns, GROUP_SIZE, strict=False)
    write_groups(catalogue, Groups(tuple(Group(id, keys) for id, keys in enumerate(batches, 1))))
    return catalogue


def edit_ms(page: Page, key: str) -> float:
    page.wait_for_timeout(500)  # the view's own pictures have then come
    page.evaluate("times.length = 0")
    page.keyboard.press(key)
    return page.wait_for_function("() => times[0]").json_value()


def time_round(page: Page, folder: Path, number: int) -> dict[str, float]:
    times = {}
    began = time.perf_counter()
    command = [sys.executable, "-m", "wildseg", "review", folder, "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = re.search(r"http://\S+", server.stdout.readline())[0]
            times["The command, until it serves"] = 1000 * (time.perf_counter() - began)
            page.goto(url, wait_until="commit")
            page.wait_for_function("() => document.querySelector('.card img')")
            times["The command, until the grid shows a photo"] = 1000 * (time.perf_counter() - began)

            page.evaluate(WATCH_EDITS)
            page.goto(f"{url}#view=groups&group={number + 1}")
            page.fill("#name", f"kind {number}")
            times["Name a group"] = edit_ms(page, "Enter")
            page.keyboard.press("ArrowRight")
            times["Remove an object from it"] = edit_ms(page, "x")
            page.keyboard.press("Enter")
            page.wait_for_selector("[data-selected]")
            times["Delete an object"] = edit_ms(page, "x")
            times["Undo that"] = edit_ms(page, "u")
            page.goto(f"{url}#view=picture&picture=photo-{number:06}&state=unchecked")
            page.wait_for_selector("#stage")
            times["Check a picture, under a filter"] = edit_ms(page, "c")
        finally:
            server.kill()
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--pictures", type=int, default=10_000)
    options = parser.parse_args()
    times = defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        catalogue = write_large_run(options.results, Path(scratch), options.pictures)
        segments = sum(len(picture.entry["segments"]) for picture in catalogue.pictures)
        print(f"{options.pictures:,} pictures, {segments:,} segments, {len(catalogue.unknowns):,} unknown\n")
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for number in range(ROUNDS):
            with browser.new_page() as page:
                for title, milliseconds in time_round(page, Path(scratch), number).items():
                    times[title].append(milliseconds)
    print("| Step | Median, ms | Slowest, ms |\n|---|---|---|")
    for title, each in times.items():
        print(f"| {title} | {statistics.median(each):,.0f} | {max(each):,.0f} |")


if __name__ == "__main__":
    main()
