"""What a run of `segment` tells its caller."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from wildseg.core.classes import Category, ClassTable
from wildseg.results.journal import Entry
from wildseg.results.tracks import TrackRow

log = logging.getLogger(__name__)


@dataclass
class Summary:
    """What a run found: segments by class name, with a video's track counted once.

    `faults` has a line for each input that failed, in whole or in part.
    """

    folder: Path
    images: int = 0
    videos: int = 0
    frames: int = 0
    things: Counter[str] = field(default_factory=Counter)
    stuff: Counter[str] = field(default_factory=Counter)
    unknowns: int = 0
    guesses: Counter[str] = field(default_factory=Counter)
    faults: tuple[str, ...] = ()

    def _count(self, category: Category, guess: str | None = None) -> None:
        if category.is_unknown:
            self.unknowns += 1
            self.guesses.update([guess] if guess else [])
        else:
            (self.things if category.isthing else self.stuff)[category.name] += 1

    def add(self, other: Summary) -> None:
        for name in ("images", "videos", "frames", "things", "stuff", "unknowns", "guesses", "faults"):
            setattr(self, name, getattr(self, name) + getattr(other, name))

    def add_images(self, entries: Sequence[Entry], classes: ClassTable) -> None:
        self.images += len(entries)
        for entry in entries:
            for info in entry["segments"]:
                self._count(classes.by_id[info["category_id"]], info.get("guess"))

    def add_video(self, frames: int, tracks: Iterable[TrackRow]) -> None:
        self.videos = self.videos + bool(frames)
        self.frames = self.frames + frames
        for track in tracks:
            self._count(track.category, track.guess)

    def report(self, *faults: str) -> None:
        for fault in faults:
            log.error("%s", fault)
        self.faults += faults
