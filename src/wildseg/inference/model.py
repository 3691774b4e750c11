"""A loaded model, or an ensemble of them."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from wildseg.classes import ClassTable
from wildseg.errors import WildsegError, unknown_name
from wildseg.evidence import Evidence
from wildseg.files import PathLike, digest
from wildseg.inference.fusion import MODES, fuse, mirrored
from wildseg.inference.merge import merge_evidence
from wildseg.inference.store import DEFAULT_MODEL, open_model
from wildseg.media.images import ImageSource, read_image
from wildseg.scene import Scene

if TYPE_CHECKING:
    from wildseg.inference.reader import Reader

# 512/896 to 1408/896. The plain size comes first, because the first view sets the resolution.
TTA_SCALES = tuple(side / 896 for side in (896, 512, 640, 768, 1024, 1152, 1280, 1408))

ModelNames = PathLike | Sequence[PathLike]


class Model:
    """Get one from `wildseg.load`. Made directly, it loads its networks only when an image needs them."""

    def __init__(self, names: ModelNames, ensemble: str = "mean", device: str | None = None) -> None:
        if ensemble not in MODES:
            raise unknown_name("ensemble", ensemble, MODES)
        self._members = [
            open_model(name) for name in ([names] if isinstance(names, str | os.PathLike) else names)
        ]
        if not self._members:
            raise WildsegError("an ensemble needs at least one model")
        self._ensemble, self._device = ensemble, device
        self._readers: list[Reader] = []
        self.classes = ClassTable.union(member.spec.classes for member in self._members)
        self.thresholds = self._members[0].spec.thresholds  # further members decide objects by their own

    def segment(
        self, image: ImageSource, *, tta: bool = False, known_only: bool = False, complete: bool = False
    ) -> Scene:
        """Label every pixel of a file, a PIL image, or an (H, W, 3) uint8 RGB array.

        `tta` fuses 8 scales, each also mirrored. With `known_only`, what would be an unknown object stays
        void. With `complete`, all that is no known object gets its likeliest stuff class.
        """
        photo = read_image(image)
        evidence = self.evidence(photo, tta=tta)
        scene = merge_evidence(
            evidence, self.thresholds, photo.shape[:2], known_only=known_only, complete=complete
        )
        return replace(scene, image=photo)

    def evidence(self, photo: np.ndarray, *, tta: bool = False) -> Evidence:
        """The soft output for an (H, W, 3) uint8 RGB array: what `segment` merges."""
        opinions = (self._opinion(member, photo, tta) for member in range(len(self._members)))
        return next(opinions) if len(self._members) == 1 else fuse(opinions, self.classes, self._ensemble)

    def readers(self) -> "list[Reader]":
        if not self._readers:
            from wildseg.inference.readers import load_reader  # torch takes seconds
            from wildseg.networks.inputs import choose_device

            self._readers = [load_reader(member, choose_device(self._device)) for member in self._members]
        return self._readers

    def fingerprint(self) -> str:
        """Changes with anything that changes the results."""
        return digest([member.fingerprint() for member in self._members], self._ensemble, self.thresholds)

    def _opinion(self, member: int, photo: np.ndarray, tta: bool) -> Evidence:
        reader = self.readers()[member]
        thresholds = self._members[member].spec.thresholds if member else self.thresholds

        def view(pixels: np.ndarray, scale: float) -> Evidence:
            reading = reader.read(pixels, scale)
            objects = reading.objects(reading.candidates(), thresholds)
            finds_unknowns = reader.method != "supervised" and bool(reader.classes.things)
            return Evidence(reading.pixels, objects, reader.classes, finds_unknowns)

        def views() -> Iterator[Evidence]:
            mirror_image = np.ascontiguousarray(photo[:, ::-1])
            for scale in TTA_SCALES:
                yield view(photo, scale)
                yield mirrored(view(mirror_image, scale))

        return fuse(views(), reader.classes) if tta else view(photo, 1.0)

    def __repr__(self) -> str:
        names = " + ".join(member.folder.name for member in self._members)
        return f"<wildseg.Model {names}: {len(self.classes.known)} known classes>"


def load(model: ModelNames = DEFAULT_MODEL, *, ensemble: str = "mean", device: str | None = None) -> Model:
    """Load a built-in model, a model folder or a Hub id, or a list of them as a "mean" or "max" ensemble.

    The device is CUDA if there is one.
    """
    loaded = Model(model, ensemble, device)
    loaded.readers()
    return loaded
