"""One video, from its frames to its results folder. Memory does not grow with its length."""

import time
from collections.abc import Generator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from rich.progress import Progress

from wildseg.media.clips import Clip
from wildseg.media.live import LiveSource
from wildseg.results.folders import PanopticFolder
from wildseg.results.journal import Entry
from wildseg.segmenting.live_job import LiveJob
from wildseg.segmenting.video_overlay import OVERLAY_FILE, EarlyOverlay, write_overlay
from wildseg.segmenting.video_results import Outcome, VideoResults
from wildseg.support.errors import WildsegError
from wildseg.support.threads import prefetched
from wildseg.video.checkpoint import load_key_frame, save_key_frame
from wildseg.video.key_frames import KeyFrame
from wildseg.video.parser import VideoParser

CHECKPOINT_SECONDS = 3.0
_PARSED_AHEAD = 4  # scenes come in bursts, and are written while the network has the next key frame


def job_for(clip: Clip, labels: PanopticFolder, state: Path, *, overlay: bool) -> VideoJob | LiveJob:
    if isinstance(clip, LiveSource):
        return LiveJob(clip, labels, state, overlay=overlay)
    return VideoJob(clip, labels, state, overlay=overlay)


class VideoJob:
    """Frames go into a journal. A checkpoint holds a key frame, and how much of the journal led up to it."""

    def __init__(self, clip: Clip, labels: PanopticFolder, state: Path, *, overlay: bool) -> None:
        self._clip = clip
        self._results = VideoResults(labels, state)
        self._has_overlay = overlay
        self._checkpoint = state / "key-frame.npz"
        self._progress: dict[str, Any] = {}

    def run(self, parser: VideoParser, bar: Progress) -> Outcome:
        try:
            stamp = self._clip.stamp()
            seconds = self._clip.seconds()
        except WildsegError as error:
            return Outcome(0, {}, [str(error)])
        self._resume(parser, stamp)
        results = self._results
        task = bar.add_task(results.folder.name, total=seconds)
        is_drawn = (results.folder / OVERLAY_FILE).exists()
        with ExitStack() as stack:
            early = None
            if self._has_overlay and not results.frames:
                early = EarlyOverlay(self._clip, results)
                stack.callback(early.abandon)
            for entry in stack.enter_context(closing(self._new_entries(parser))):
                if early:
                    early.add(entry)
                bar.update(task, completed=entry["image"]["time"])
            if results.frames:
                results.write_index()
                if self._has_overlay and not is_drawn and not (early and early.finish()):
                    bar.reset(task, total=results.frames, description=f"Drawing {results.folder.name}")
                    entries = bar.track(results.settled_entries(), results.frames, task_id=task)
                    write_overlay(self._clip, results, entries)
        bar.remove_task(task)
        return results.finish(self._progress["faults"])

    def _resume(self, parser: VideoParser, stamp: str) -> None:
        results = self._results
        self._progress = {"stamp": stamp, "next_frame": 0, "journal_bytes": 0, "faults": [], "is_done": False}
        key, saved = load_key_frame(self._checkpoint) or (None, {})
        if key and saved["stamp"] == stamp and results.is_intact(saved["journal_bytes"]):
            parser.continue_from(key)
            self._progress = saved
        else:  # no result of an earlier file of this name may pass for this one's
            self._checkpoint.unlink(missing_ok=True)
            (results.folder / OVERLAY_FILE).unlink(missing_ok=True)
            results.remove()
        results.journal.cut_to(self._progress["journal_bytes"])
        results.read_journal()

    def _new_entries(self, parser: VideoParser) -> Generator[Entry]:
        """Decoding, the network and writing each have a thread."""
        if self._progress["is_done"]:
            return
        faults = list(self._progress["faults"])
        saved_at = time.monotonic()
        frames = prefetched(self._clip.frames(faults, self._progress["next_frame"]))
        with closing(prefetched(parser.parse_recorded(frames), _PARSED_AHEAD)) as parsed:
            for frame, scene, key in parsed:
                entry = self._results.add(frame, scene, key_frame=key is not None)
                if key and time.monotonic() - saved_at >= CHECKPOINT_SECONDS:
                    self._save(key, next_frame=frame.number + 1, faults=list(faults))
                    saved_at = time.monotonic()
                yield entry
        self._progress["faults"] = list(dict.fromkeys(faults))  # a resumed run may meet one again
        if parser.key:
            self._save(parser.key, is_done=True)

    def _save(self, key: KeyFrame, **changes: Any) -> None:
        self._progress |= changes | {"journal_bytes": self._results.journal.size}
        save_key_frame(self._checkpoint, key, self._progress)
