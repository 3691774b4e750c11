"""The results of photos: labels, crops and overlays, with a journal of those that are finished."""

from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path

from wildseg.core.scene import Scene
from wildseg.media.images import save_image
from wildseg.results.folders import PanopticFolder
from wildseg.results.journal import Entry, Journal
from wildseg.results.objects import OBJECTS_FILE, photo_rows, write_objects
from wildseg.results.tables import Row

_MAX_JPEG_SIDE = 65_500


class ResultsWriter:
    """An image's `name` is the stem of its output files, and its `stamp` tells whether the source changed."""

    def __init__(self, results: PanopticFolder, state: Path, *, overlays: bool) -> None:
        self.results = results
        self.overlays = overlays
        self._journal = Journal(state)
        self.finished = {entry["name"]: entry for entry in self._journal}

    def has(self, name: str, stamp: str) -> bool:
        files = [self.results.labels_path(name), *([self._overlay_path(name)] if self.overlays else [])]
        return self.finished.get(name, {}).get("stamp") == stamp and all(path.exists() for path in files)

    def add(self, name: str, stamp: str, scene: Scene, **notes: object) -> None:
        """`notes` go into its entry."""
        if name in self.finished:
            self._remove(self.finished[name])
        entry = self.results.write_labels(name, scene) | {"stamp": stamp} | notes
        for segment in scene.unknowns:
            self.results.write_crop(name, scene, segment)
        if self.overlays:
            overlay = scene.draw()
            overlay.thumbnail((_MAX_JPEG_SIDE, _MAX_JPEG_SIDE))
            save_image(self._overlay_path(name), overlay, quality=92, subsampling=0)
        self.finished[name] = entry
        self._journal.add(entry)

    def entry(self, name: str, file_name: str) -> Entry:
        """Of a finished image, for the index. `file_name` is its source's."""
        return self.finished[name] | {"image": {"file_name": file_name}}

    def write_index(self, entries: Sequence[Entry]) -> None:
        """A folder of videos alone has none, unless an earlier run left one to be emptied."""
        if entries or any((self.results.folder / name).exists() for name in self.results.index_files):
            self.results.write_index(lambda: entries)

    def write_objects(self, entries: Iterable[Entry], tracks: Iterable[Row] = ()) -> None:
        if self.results.has_extras:
            write_objects(self.results.folder, chain(photo_rows(entries, self.results.classes), tracks))

    def _remove(self, entry: Entry) -> None:
        """What an image that has changed left, and the lists that describe it."""
        name = entry["name"]
        lists = [self.results.folder / each for each in (*self.results.index_files, OBJECTS_FILE)]
        crops = [self.results.crop_path(name, info["id"]) for info in entry["segments"]]
        for path in (*lists, *self.results.files(entry), *crops, self._overlay_path(name)):
            path.unlink(missing_ok=True)

    def _overlay_path(self, name: str) -> Path:
        return self.results.folder / "overlay" / f"{name}.jpg"
