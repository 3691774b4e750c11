"""What the review page can see and do, apart from HTTP."""

import tempfile
import threading
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from wildseg.discovery.catalogue import Catalogue, Picture
from wildseg.discovery.discover import regrouped
from wildseg.discovery.find import Search
from wildseg.discovery.reviewing.corrected import Corrected
from wildseg.discovery.reviewing.label_export import write_labels
from wildseg.discovery.reviewing.outliner import Outliner
from wildseg.discovery.reviewing.run import Run
from wildseg.discovery.reviewing.saved import Saved
from wildseg.discovery.reviewing.shown import shown
from wildseg.discovery.reviewing.sources import Sources, shrunk
from wildseg.discovery.reviewing.work import Work
from wildseg.discovery.teach import MAX_EXAMPLES, write_taught
from wildseg.media.crops import crop
from wildseg.media.images import HEIC_SUFFIXES
from wildseg.model.model import Model
from wildseg.support.errors import WildsegError

_TRIED_SIDE = 1600


class Workbench:
    def __init__(self, catalogue: Catalogue, model: Model) -> None:
        self.run = Run(catalogue)
        self.work = Work(self.run)
        self.saved = Saved(catalogue.folder)
        self._sources = Sources(catalogue.origins)
        self.outline = Outliner(self._sources).outline
        self._search = Search(catalogue)
        self._catalogue = catalogue
        self._model = model
        self._newest: tuple[Path | None, Model] = (None, model)  # the last saved one that was loaded
        self._computing = threading.Lock()

    def load_groups(self) -> None:
        with self._computing:
            self.work.add_groups(regrouped(self._catalogue, self._model))

    def picture(self, picture: Picture, side: int) -> dict[str, Any]:
        self._catalogue.checked(picture.results.labels_path(picture.entry["name"]))
        return shown(picture.results.read_scene(picture.entry), self._sources.image(picture, side), side)

    def find(self, text: str) -> list[tuple[str, float]]:
        with self._computing:
            return self._search.ranked(text)

    def segment(self, photo: bytes, name: str) -> dict[str, Any]:
        """By the newest saved model, to show what it has learnt."""
        with self._computing, tempfile.TemporaryDirectory() as scratch:
            folder = next(iter(self.saved.folders("model")), None)
            if folder != self._newest[0]:
                self._newest = folder, Model(folder) if folder else self._model
            path = Path(scratch) / ("photo.heic" if name.lower().endswith(tuple(HEIC_SUFFIXES)) else "photo")
            path.write_bytes(photo)
            try:
                scene = self._newest[1].segment(path)
            except WildsegError as error:
                raise WildsegError(str(error).replace(str(path), name)) from error
        assert scene.image is not None
        return shown(scene, shrunk(scene.image, _TRIED_SIDE), _TRIED_SIDE) | {"model": folder and folder.name}

    def save_model(self) -> str:
        corrected = Corrected(self.run, self.work.cells)
        with self._computing:
            examples = self._examples(corrected)
            if not examples:
                raise WildsegError("name an unknown object or a group first, as a kind of object")
            folder = write_taught(self._model, examples, self.saved.new_folder("model"))
        return f"Saved {folder.name}, which was taught {', '.join(examples)}"

    def save_labels(self, *, checked_only: bool) -> str:
        corrected = Corrected(self.run, self.work.cells)
        with self._computing:
            folder = self.saved.new_folder("labels")
            written, gone = write_labels(corrected, folder, checked_only=checked_only)
        missing = f" ({gone:,} more have moved or changed)" if gone else ""
        return f"Saved {folder.name}, with {written:,} {'image' if written == 1 else 'images'}{missing}"

    def _examples(self, corrected: Corrected) -> dict[str, list[np.ndarray]]:
        """Crops of the objects that the user has named. Stuff can only be trained, and not taught."""
        examples: dict[str, list[np.ndarray]] = defaultdict(list)
        for key, name in corrected.names.items():
            is_teachable = corrected.classes[name].isthing and not corrected.classes[name].is_unknown
            if is_teachable and len(examples[name]) < MAX_EXAMPLES:
                examples[name] += self._crops(corrected, key)
        return {name: crops for name, crops in examples.items() if crops}

    def _crops(self, corrected: Corrected, key: str) -> list[np.ndarray]:
        """One, or none if its source is gone."""
        if key in self._catalogue.unknowns:
            return [self._catalogue.crop(key)]
        picture = self.run.picture_of(key)
        assert picture
        scene = self._catalogue.scene(picture)
        objects = corrected.objects(picture, scene)
        if scene.image is None or key not in objects:
            return []
        return [crop(scene.image, objects[key].xyxy).copy()]
