"""A drawn run to review, and its server, which a test can stop and start."""

from contextlib import ExitStack
from types import SimpleNamespace

import cv2
import numpy as np
from toys import read_json, save, write_json
from videos import BLUE, GREEN, RED, ColourModel, picture, write_video

import wildseg
from wildseg.discovery.catalogue import Catalogue
from wildseg.discovery.reviewing.outliner import Outliner
from wildseg.discovery.reviewing.routes import make_app
from wildseg.discovery.reviewing.server import Server
from wildseg.discovery.reviewing.workbench import Workbench

DIM = (0, 150, 0)
MISSED = (255, 255, 0)  # ColourModel does not see it


class Looker(ColourModel):
    """Tells unknown objects apart by how bright they are."""

    describer_name = "brightness"

    def describe(self, crops):
        return np.eye(2)[(crops[:, 60:100, 60:100, 1].mean(axis=(1, 2)) > 170).astype(int)]


def write_run(folder):
    """Photos 0 to 3 each have a red, a blue, an unknown and a missed object.

    Group 1 has the unknown ones of photos 0 to 2, which are guessed to be limes. Group 2 has that of photo 3,
    and a track that moves through the first 30 of a video's 40 frames.
    """
    for number, colour in enumerate([GREEN, GREEN, GREEN, DIM]):
        boxes = (colour, 30, 10), (RED, 100, 10), (BLUE, 30, 60), (MISSED, 100, 60)
        save(folder / f"in/{number}.png", picture(*boxes, seed=number))
    frames = [picture(((0, 160, 0), 30 + n, 30)) if n < 30 else picture(seed=9) for n in range(40)]
    write_video(folder / "in/clip.mp4", frames)
    results = wildseg.segment(folder / "in", folder / "results", model=Looker(), overlays=False).folder
    content = read_json(results / "panoptic.json")
    for annotation in content["annotations"][:3]:
        for info in annotation["segments_info"]:
            if info["category_id"] == Looker().classes.unknown_id:
                info.update(guess="lime", guess_score=0.9)
    write_json(results / "panoptic.json", content)
    return results


def outline_by_colour(monkeypatch):
    """In place of SAM: the prompt's box, or else the missed object if the last click is on it."""

    def prompted(image, box_xyxy, clicks):
        height, width = image.shape[:2]
        if len(box_xyxy):
            left, top, right, bottom = (box_xyxy[0] * (width, height, width, height)).round().astype(int)
            return cv2.rectangle(-np.ones((height, width)), (left, top), (right - 1, bottom - 1), 1, -1)
        mask = image[..., :2].min(axis=2).astype(int) - image[..., 2] > 80
        return np.where(mask & mask[int(clicks[-1, 1] * height), int(clicks[-1, 0] * width)], 1.0, -1.0)

    monkeypatch.setattr(Outliner, "_sam", SimpleNamespace(embed=lambda image: image, prompted=prompted))


def app_of(results, model=None):
    bench = Workbench(Catalogue(results), model or Looker())
    bench.load_groups()
    return make_app(bench)


class Served:
    """Each start knows only what is on disk."""

    def __init__(self, results, model=None):
        self.results = results
        self._model = model
        self._running = ExitStack()
        self.stop = self._running.close

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        server = Server(app_of(self.results, self._model), 0, self.results / ".wildseg/review-port")
        self._running.enter_context(server.running())
        self.url = server.url

    def groups(self):
        content = read_json(self.results / "discovery/groups.json")
        return [(group["name"], group["size"]) for group in content["groups"]]
