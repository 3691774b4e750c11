"""A camera or a stream, until Ctrl-C. Its frames cannot be had again, so a later run only adds to them."""

import itertools
import logging
import threading
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from datetime import datetime
from fractions import Fraction
from pathlib import Path

import numpy as np
from rich.progress import Progress

from wildseg.core.scene import Scene
from wildseg.media.frames import Frame
from wildseg.media.live import LiveSource
from wildseg.results.folders import PanopticFolder
from wildseg.segmenting.video_overlay import OVERLAY_FILE
from wildseg.segmenting.video_results import Outcome, VideoResults
from wildseg.support.interrupts import stop_on_interrupt
from wildseg.support.threads import prefetched
from wildseg.video.parser import Parsed, VideoParser

log = logging.getLogger(__name__)

_LONGEST_PAUSE = Fraction(10)  # seconds in the overlay: a camera may be away for longer than MP4 can say


class LiveJob:
    def __init__(self, source: LiveSource, labels: PanopticFolder, state: Path, *, overlay: bool) -> None:
        self._source = source
        self._results = VideoResults(labels, state)
        self._has_overlay = overlay

    def run(self, parser: VideoParser, bar: Progress) -> Outcome:
        results = self._results
        results.read_journal()
        parser.framer.first_id = max(results.tracks.rows, default=0) + 1
        faults: list[str] = []
        log.info("Reading %s; Ctrl-C ends the run and completes its results", self._source.label)
        with stop_on_interrupt() as stop:
            with closing(self._recorded(parser, faults, stop, bar)) as recorded:
                if self._has_overlay:
                    self._write_overlay(recorded)
                else:
                    deque(recorded, maxlen=0)
            if results.frames:
                results.write_index()
        return results.finish(faults)

    def _recorded(
        self, parser: VideoParser, faults: list[str], stop: threading.Event, bar: Progress
    ) -> Generator[tuple[Frame, Scene]]:
        """The network has a thread, and takes each frame only when it is free for it."""
        results = self._results
        start = Fraction(results.last_time + 1 if results.frames else 0)
        frames = self._source.frames(faults, results.frames, start, stop)
        task = bar.add_task(self._source.label, total=None)
        with closing(frames), closing(prefetched(_dated(frames, parser))) as parsed:
            try:
                for (frame, scene, key), date in parsed:
                    results.add(frame, scene, key_frame=key is not None, date_captured=date)
                    bar.update(task, description=f"{self._source.label}: {results.frames:,} frames")
                    yield frame, scene
            finally:
                stop.set()  # after an error here, that thread may be waiting for a frame
        bar.remove_task(task)

    def _write_overlay(self, recorded: Iterable[tuple[Frame, Scene]]) -> None:
        """Each run has its own."""
        from wildseg.media.video_writer import write_video  # photos need no PyAV

        names = itertools.chain([OVERLAY_FILE], (f"overlay-{number}.mp4" for number in itertools.count(2)))
        paths = (self._results.folder / name for name in names)
        drawn = _drawn(recorded)
        if first := next(drawn, None):
            write_video(next(path for path in paths if not path.exists()), itertools.chain([first], drawn))


def _dated(frames: Iterable[Frame], parser: VideoParser) -> Iterator[tuple[Parsed, str]]:
    """With the time of day at which each frame was taken."""
    for frame in frames:
        date = datetime.now().astimezone().isoformat(timespec="milliseconds")
        yield parser.parse_live(frame), date


def _drawn(recorded: Iterable[tuple[Frame, Scene]]) -> Iterator[Frame]:
    shown_at = Fraction(0)
    last_time = None
    for frame, scene in recorded:
        if last_time is not None:
            shown_at += min(frame.time - last_time, _LONGEST_PAUSE)
        last_time = frame.time
        yield frame._replace(time=shown_at, image=np.asarray(scene.draw()))
