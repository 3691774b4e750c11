"""A video's results as they grow: each frame's labels and its line in the journal, and at last the index."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wildseg.core.scene import Scene
from wildseg.media.frames import Frame
from wildseg.results.folders import PanopticFolder
from wildseg.results.formats import ClassIndexFolder
from wildseg.results.journal import Entry, Journal
from wildseg.results.tracks import TRACKS_FILE, TrackRow, TrackTable


@dataclass(frozen=True)
class Outcome:
    frames: int
    tracks: dict[int, TrackRow]  # by id, stuff included
    faults: list[str]


class VideoResults:
    def __init__(self, labels: PanopticFolder, state: Path) -> None:
        self.folder = labels.folder
        self.journal = Journal(state)
        self.tracks = TrackTable(labels.classes)
        self.frames = 0
        self.last_time = 0.0
        self._labels = labels
        # Class-index PNGs have no ids, by which to give a track its final class. So the ids wait here.
        self._drafts = PanopticFolder(state / "drafts", labels.classes)

    def read_journal(self) -> None:
        """Take up the frames of earlier runs."""
        for entry in self.journal:
            self._note(entry)

    def is_intact(self, journal_bytes: int) -> bool:
        paths = (self._labels.labels_path(entry["name"]) for entry in self.journal)
        return self.journal.size >= journal_bytes and all(path.exists() for path in paths)

    def remove(self) -> None:
        for name in (*self._labels.index_files, TRACKS_FILE):
            (self.folder / name).unlink(missing_ok=True)
        for entry in self.journal:
            crops = (self._labels.crop_path(None, info["id"]) for info in entry["segments"])
            for path in (*self._labels.files(entry), *crops):
                path.unlink(missing_ok=True)

    def add(self, frame: Frame, scene: Scene, **image_fields: Any) -> Entry:
        image = {"file_name": frame.file_name, "time": round(float(frame.time), 6), **image_fields}
        entry = self._labels.write_labels(frame.name, scene) | {"image": image}
        if isinstance(self._labels, ClassIndexFolder):
            self._drafts.write_labels(frame.name, scene)
        self._note(entry)
        for segment in scene.segments:
            if segment.isthing and self.tracks.rows[segment.id].best_frame == frame.name:
                self._labels.write_crop(None, scene, segment)
        self.journal.add(entry)
        return entry

    def settled_entries(self) -> Iterator[Entry]:
        return map(self.tracks.settled, self.journal)

    def read_scene(self, entry: Entry) -> Scene:
        return (self._drafts if self._has_draft(entry) else self._labels).read_scene(entry)

    def write_index(self) -> None:
        """Every frame gets each track's final class."""
        for entry in self.journal:
            if self._has_draft(entry) and (settled := self.tracks.settled(entry)) != entry:
                self._labels.write_labels(entry["name"], self._drafts.read_scene(settled))
        self._labels.write_index(self.settled_entries)
        if self._labels.has_extras:
            self.tracks.write(self.folder / TRACKS_FILE)

    def finish(self, faults: list[str]) -> Outcome:
        shutil.rmtree(self._drafts.folder, ignore_errors=True)
        return Outcome(self.frames, self.tracks.rows, faults)

    def _has_draft(self, entry: Entry) -> bool:
        return self._drafts.labels_path(entry["name"]).exists()

    def _note(self, entry: Entry) -> None:
        self.tracks.add(entry)
        self.frames += 1
        self.last_time = entry["image"]["time"]
