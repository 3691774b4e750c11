"""The results of photos: labels, crops and overlays, with a journal of those that are finished."""

from pathlib import Path

from wildseg.core.scene import Scene
from wildseg.media.images import save_image
from wildseg.results.folders import PanopticFolder
from wildseg.results.journal import Entry, Journal

_MAX_JPEG_SIDE = 65_500


class ResultsWriter:
    """An image's `name` is the stem of its output files, and its `stamp` tells whether the source changed."""

    def __init__(self, results: PanopticFolder, state: Path, *, overlays: bool) -> None:
        self.results = results
        self.overlays = overlays
        self._journal = Journal(state)
        self._finished = {entry["name"]: entry for entry in self._journal}

    def has(self, name: str, stamp: str) -> bool:
        files = [self.results.labels_path(name), *([self._overlay_path(name)] if self.overlays else [])]
        return self._finished.get(name, {}).get("stamp") == stamp and all(path.exists() for path in files)

    def add(self, name: str, stamp: str, scene: Scene) -> None:
        entry = self.results.write_labels(name, scene) | {"stamp": stamp}
        for segment in scene.unknowns:
            self.results.write_crop(name, scene, segment)
        if self.overlays:
            overlay = scene.draw()
            overlay.thumbnail((_MAX_JPEG_SIDE, _MAX_JPEG_SIDE))
            save_image(self._overlay_path(name), overlay, quality=92, subsampling=0)
        self._finished[name] = entry
        self._journal.add(entry)

    def entry(self, name: str, file_name: str) -> Entry:
        """Of a finished image, for the index. `file_name` is its source's."""
        return self._finished[name] | {"image": {"file_name": file_name}}

    def _overlay_path(self, name: str) -> Path:
        return self.results.folder / "overlay" / f"{name}.jpg"
