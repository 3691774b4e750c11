"""One round's pseudo-labels on disk. Each image has its own files, so that processes can share the work."""

from dataclasses import dataclass
from pathlib import Path

from wildseg.core.classes import ClassTable
from wildseg.core.scene import Scene
from wildseg.datasets.label_images import write_ids
from wildseg.datasets.samples import Annotation, Sample
from wildseg.support.files import digest, read_json, write_json


@dataclass(frozen=True)
class LabelStore:
    folder: Path
    classes: ClassTable

    def has(self, image: Path) -> bool:
        return self._path(image, ".json").exists()

    def add(self, image: Path, scene: Scene) -> None:
        write_ids(self._path(image, ".png"), scene.ids)
        write_json(
            self._path(image, ".json"), [[segment.id, segment.category_id] for segment in scene.segments]
        )

    def sample(self, image: Path) -> Sample:
        listed = read_json(self._path(image, ".json"))
        annotations = tuple(Annotation(self.classes.by_id[category_id], id) for id, category_id in listed)
        return Sample(digest(str(image)), image, "panoptic", self._path(image, ".png"), annotations)

    def _path(self, image: Path, suffix: str) -> Path:
        return self.folder / f"{digest(str(image))}{suffix}"
