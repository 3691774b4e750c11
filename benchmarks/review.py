"""Time the review page on a large run, which is a small one repeated. It needs Chromium.

The clock's times need an idle machine. The processor's are summed over the server and the browser.

python benchmarks/review.py RESULTS [--pictures 10000] [--rounds 5]
"""

import argparse
import itertools
import math
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import psutil
from playwright.sync_api import Page, sync_playwright

from wildseg.discovery.catalogue import Catalogue
from wildseg.discovery.groups import Group, Groups, write_groups
from wildseg.results.folders import PanopticFolder
from wildseg.results.origins import write_origins

GROUP_SIZE = 5
RESTING_MS = 20

# `answered` gives the milliseconds from the next key to the page's saying that the edit is on disk.
WATCH_EDIT = """() => {
    const state = document.getElementById("sync");
    let pressed;
    addEventListener("keydown", (event) => { pressed = event.timeStamp; }, { capture: true, once: true });
    window.answered = new Promise((resolve) => {
        const look = () => state.textContent === "Edits saved" && resolve(performance.now() - pressed);
        new MutationObserver(look).observe(state, { characterData: true, subtree: true });
    });
}"""
FIRST_PHOTO = """() => new Promise((resolve) => {
    const look = () => document.querySelector(".card img") && resolve();
    new MutationObserver(look).observe(document, { childList: true, subtree: true });
    look();
})"""


class Cost(NamedTuple):
    clock_ms: float
    processor_ms: float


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


def processor_ms() -> float:
    """Used so far by the server and the browser, but not by Playwright's driver."""
    children = psutil.Process().children(recursive=True)
    return 1000 * sum(sum(child.cpu_times()[:4]) for child in children if "node" not in child.exe())


def wait_for_rest(page: Page) -> float:
    """Until the view's own pictures have come. Returns `processor_ms`."""
    before, now = -math.inf, processor_ms()
    while now - before > RESTING_MS:
        page.wait_for_timeout(500)
        before, now = now, processor_ms()
    return now


def time_edit(page: Page, key: str) -> Cost:
    page.evaluate(WATCH_EDIT)
    used = wait_for_rest(page)
    page.keyboard.press(key)
    return Cost(page.evaluate("answered"), processor_ms() - used)


def time_round(page: Page, folder: Path, number: int) -> dict[str, Cost]:
    def so_far() -> Cost:
        return Cost(1000 * (time.perf_counter() - began), processor_ms() - used)

    costs = {}
    used = wait_for_rest(page)
    began = time.perf_counter()
    command = [sys.executable, "-m", "wildseg", "review", folder, "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = re.search(r"http://\S+", server.stdout.readline())[0]
            costs["The command, until it serves"] = so_far()
            page.goto(url, wait_until="commit")
            page.evaluate(FIRST_PHOTO)
            costs["The command, until the grid shows a photo"] = so_far()

            page.goto(f"{url}#view=groups&group={number + 1}")
            page.fill("#name", f"kind {number}")
            costs["Name a group"] = time_edit(page, "Enter")
            page.keyboard.press("ArrowRight")
            costs["Remove an object from it"] = time_edit(page, "x")
            page.keyboard.press("Enter")
            page.wait_for_selector("[data-selected]")
            costs["Delete an object"] = time_edit(page, "x")
            costs["Undo that"] = time_edit(page, "u")
            page.goto(f"{url}#view=picture&picture=photo-{number:06}&state=unchecked")
            page.wait_for_selector("#stage")
            costs["Check a picture, under a filter"] = time_edit(page, "c")
        finally:
            server.kill()
    return costs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--pictures", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    costs = defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        catalogue = write_large_run(options.results, Path(scratch), options.pictures)
        segments = sum(len(picture.entry["segments"]) for picture in catalogue.pictures)
        print(f"{options.pictures:,} pictures, {segments:,} segments, {len(catalogue.unknowns):,} unknown\n")
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for number in range(options.rounds):
            with browser.new_page() as page:
                for title, cost in time_round(page, Path(scratch), number).items():
                    costs[title].append(cost)
    print("| Step | Clock, median ms | Processor, median ms |\n|---|---|---|")
    for title, each in costs.items():
        clock, processor = map(statistics.median, zip(*each, strict=True))
        print(f"| {title} | {clock:,.0f} | {processor:,.0f} |")


if __name__ == "__main__":
    main()
