"""One video, from its frames to its results folder. Memory does not grow with its length."""

import time
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich.progress import Progress

from wildseg.core.classes import Category
from wildseg.core.scene import Scene
from wildseg.media.clips import Clip
from wildseg.media.frames import Frame
from wildseg.results.folders import RESULTS_FILE, PanopticFolder
from wildseg.results.journal import Entry, Journal
from wildseg.results.tracks import TRACKS_FILE, TrackTable
from wildseg.segmenting.video_overlay import OVERLAY_FILE, EarlyOverlay, write_overlay
from wildseg.support.errors import WildsegError
from wildseg.support.threads import prefetched
from wildseg.video.checkpoint import load_key_frame, save_key_frame
from wildseg.video.parser import KeyFrame, VideoParser

CHECKPOINT_SECONDS = 3.0


@dataclass(frozen=True)
class Outcome:
    frames: int
    categories: list[Category]  # one for each track and each stuff class
    faults: list[str]


class VideoJob:
    """Frames go into a journal. A checkpoint holds a key frame, and how much of the journal led up to it."""

    def __init__(self, clip: Clip, results: PanopticFolder, state: Path, *, overlay: bool) -> None:
        self._clip = clip
        self._results = results
        self._has_overlay = overlay
        self._journal = Journal(state)
        self._checkpoint = state / "key-frame.npz"
        self._tracks = TrackTable(results.classes)
        self._frames = 0
        self._progress: dict[str, Any] = {}

    def run(self, parser: VideoParser, bar: Progress) -> Outcome:
        try:
            stamp = self._clip.stamp()
            seconds = self._clip.seconds()
        except WildsegError as error:
            return Outcome(0, [], [str(error)])
        self._resume(parser, stamp)
        task = bar.add_task(self._results.folder.name, total=seconds)
        is_drawn = (self._results.folder / OVERLAY_FILE).exists()
        with ExitStack() as stack:
            early = None
            if self._has_overlay and not self._frames:
                early = EarlyOverlay(self._clip, self._results, self._tracks)
                stack.callback(early.abandon)
            for entry in stack.enter_context(closing(self._new_entries(parser))):
                if early:
                    early.add(entry)
                bar.update(task, completed=entry["image"]["time"])
            if self._frames:
                self._results.write_index(self._settled_entries)
                if self._results.has_extras:
                    self._tracks.write(self._results.folder / TRACKS_FILE)
                if self._has_overlay and not is_drawn and not (early and early.finish()):
                    bar.reset(task, total=self._frames, description=f"Drawing {self._results.folder.name}")
                    write_overlay(
                        self._clip,
                        self._results,
                        bar.track(self._settled_entries(), self._frames, task_id=task),
                    )
        bar.remove_task(task)
        return Outcome(self._frames, self._tracks.categories(), self._progress["faults"])

    def _resume(self, parser: VideoParser, stamp: str) -> None:
        self._progress = {"stamp": stamp, "next_frame": 0, "journal_bytes": 0, "faults": [], "is_done": False}
        saved = load_key_frame(self._checkpoint)
        if saved and saved[1]["stamp"] == stamp and self._is_intact(saved[1]["journal_bytes"]):
            parser.continue_from(saved[0])
            self._progress = saved[1]
        else:  # no result of an earlier file of this name may pass for this one's
            self._checkpoint.unlink(missing_ok=True)
            for name in (RESULTS_FILE, TRACKS_FILE, OVERLAY_FILE):
                (self._results.folder / name).unlink(missing_ok=True)
            for entry in self._journal:
                self._results.labels_path(entry["name"]).unlink(missing_ok=True)
                for info in entry["segments"]:
                    self._results.crop_path(None, info["id"]).unlink(missing_ok=True)
        self._journal.cut_to(self._progress["journal_bytes"])
        for entry in self._journal:
            self._note(entry)

    def _is_intact(self, journal_bytes: int) -> bool:
        paths = (self._results.labels_path(entry["name"]) for entry in self._journal)
        return self._journal.size >= journal_bytes and all(path.exists() for path in paths)

    def _new_entries(self, parser: VideoParser) -> Generator[Entry]:
        """Decoding, the network and writing each have a thread."""
        if self._progress["is_done"]:
            return
        faults = list(self._progress["faults"])
        saved_at = time.monotonic()
        with closing(prefetched(self._scenes(parser, faults))) as scenes:

            def save(key: KeyFrame, **changes: Any) -> None:
                self._progress |= changes | {"journal_bytes": self._journal.size}
                save_key_frame(self._checkpoint, key, self._progress)

            for frame, scene, key, fault_count in scenes:
                is_key = key.time == scene.time
                image = {
                    "file_name": frame.file_name,
                    "time": round(float(frame.time), 6),
                    "key_frame": is_key,
                }
                entry = self._results.write_labels(frame.name, scene) | {"image": image}
                self._note(entry)
                for segment in scene.segments:
                    if segment.isthing and self._tracks.rows[segment.id].best_frame == frame.name:
                        self._results.write_crop(None, scene, segment)
                self._journal.add(entry)
                if is_key and time.monotonic() - saved_at >= CHECKPOINT_SECONDS:
                    save(key, next_frame=frame.number + 1, faults=faults[:fault_count])
                    saved_at = time.monotonic()
                yield entry
            self._progress["faults"] = list(dict.fromkeys(faults))
            if parser.key:
                save(parser.key, is_done=True)

    def _scenes(self, parser: VideoParser, faults: list[str]) -> Iterator[tuple[Frame, Scene, KeyFrame, int]]:
        frames = ((frame, len(faults)) for frame in self._clip.frames(faults, self._progress["next_frame"]))
        for frame, fault_count in prefetched(frames):
            scene = parser.push(frame.image, float(frame.time))
            assert parser.key
            yield frame, scene, parser.key, fault_count

    def _note(self, entry: Entry) -> None:
        self._tracks.add(entry)
        self._frames += 1

    def _settled_entries(self) -> Iterator[Entry]:
        return map(self._tracks.settled, self._journal)
