"""A video's overlay, drawn from its results on disk so that it can show settled classes and guesses."""

import queue
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

import numpy as np

from wildseg.media.clips import Clip
from wildseg.media.frames import Frame
from wildseg.results.journal import Entry
from wildseg.segmenting.video_results import VideoResults
from wildseg.support.threads import prefetched

OVERLAY_FILE = "overlay.mp4"
_LAG_SECONDS = 2.0  # most tracks settle their class within this
_QUEUED_FRAMES = 256

type _Name = tuple[int, str | None]  # a class's id, and a guess


def write_overlay(clip: Clip, results: VideoResults, entries: Iterable[Entry]) -> None:
    from wildseg.media.video_writer import write_video  # photos need no PyAV

    sound_source = clip.files_by_frame().get("")
    write_video(results.folder / OVERLAY_FILE, prefetched(_drawn(clip, results, entries)), sound_source)


def _drawn(clip: Clip, results: VideoResults, entries: Iterable[Entry]) -> Iterator[Frame]:
    frames = clip.frames([])
    for entry in entries:
        frame = next(frame for frame in frames if frame.name == entry["name"])
        scene = replace(results.read_scene(entry), image=frame.image, time=float(frame.time))
        yield frame._replace(image=np.asarray(scene.draw()))


def _names(entry: Entry) -> dict[int, _Name]:
    return {info["id"]: (info["category_id"], info.get("guess")) for info in entry["segments"]}


class _Abandoned(Exception):
    pass


class EarlyOverlay:
    """Draws on a thread, a little behind the network. It gives up if a name that it has drawn changes."""

    def __init__(self, clip: Clip, results: VideoResults) -> None:
        self._tracks = results.tracks
        self._is_valid = True
        self._waiting: deque[Entry] = deque()
        self._drawn_names: dict[int, _Name] = {}
        self._queue: queue.Queue[Entry | None] = queue.Queue(_QUEUED_FRAMES)
        self._worker = ThreadPoolExecutor(1)
        self._drawing = self._worker.submit(write_overlay, clip, results, self._entries())

    def add(self, entry: Entry) -> None:
        if any(self._drawn_names.get(id, name) != name for id, name in _names(entry).items()):
            self.abandon()
        if self._is_valid:
            self._waiting.append(entry)
            while entry["image"]["time"] - self._waiting[0]["image"]["time"] > _LAG_SECONDS:
                self._release()

    def finish(self) -> bool:
        """Whether the overlay was written."""
        if self._is_valid:
            while self._waiting:
                self._release()
            self._send(None)
            self._drawing.result()
        return self._is_valid

    def abandon(self) -> None:
        self._is_valid = False
        self._send(None)
        self._worker.shutdown()

    def _release(self) -> None:
        entry = self._tracks.settled(self._waiting.popleft())
        self._drawn_names |= _names(entry)
        self._send(entry)

    def _send(self, entry: Entry | None) -> None:
        while not self._drawing.done():  # its fault, if it has one, is raised by `finish`
            with suppress(queue.Full):
                return self._queue.put(entry, timeout=0.1)

    def _entries(self) -> Iterator[Entry]:
        while (entry := self._queue.get()) and self._is_valid:
            yield entry
        if not self._is_valid:
            raise _Abandoned
