"""A loaded model, or an ensemble of them."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from wildseg.classes import ClassTable
from wildseg.errors import WildsegError, unknown_name
from wildseg.evidence import UNKNOWN_INDEX, Evidence
from wildseg.files import PathLike, digest
from wildseg.fusion.merge import MergeOptions, merge_evidence
from wildseg.fusion.opinions import MODES, fuse
from wildseg.inference.sources import single_clip
from wildseg.inference.store import DEFAULT_MODEL, open_model
from wildseg.inference.views import PLAIN_VIEWS, TTA_VIEWS, opinion
from wildseg.media.clips import frame_rate
from wildseg.media.ignore_mask import IgnoreMask
from wildseg.media.images import ImageSource, read_image
from wildseg.prefetch import prefetched
from wildseg.scene import Scene
from wildseg.video.parser import VideoParser

if TYPE_CHECKING:
    from wildseg.inference.reader import Reader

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
        self,
        image: ImageSource,
        *,
        tta: bool = False,
        known_only: bool = False,
        complete: bool = False,
        ignore: ImageSource | None = None,
    ) -> Scene:
        """Label every pixel of a file, a PIL image, or an (H, W, 3) uint8 RGB array.

        `tta` fuses 8 scales, each also mirrored. With `known_only`, what would be an unknown object stays
        void. With `complete`, all that is no known object gets its likeliest stuff class. Where the mask
        `ignore` is white, pixels stay void.
        """
        photo, options = read_image(image), merge_options(known_only, complete, ignore)
        scene = merge_evidence(self.evidence(photo, tta=tta), self.thresholds, photo.shape[:2], options)
        return replace(scene, image=photo)

    def stream(
        self,
        video: PathLike | Iterable[ImageSource | tuple[ImageSource, float]],
        *,
        fps: float | Fraction | None = None,
        **options: Any,
    ) -> Iterator[Scene]:
        """A scene for each frame of a video file, a folder of frames, or an iterator, which may be endless.

        An iterator gives images, `fps` a second (15 by default), or (image, seconds) pairs, and is never
        read ahead. `options` are those of `live`. A damaged file raises after its last good frame.
        """
        parser, rate, faults = self.live(**options), frame_rate(fps), list[str]()
        if isinstance(video, str | os.PathLike):
            frames = prefetched(single_clip(Path(video), rate).frames(faults))
            video = ((frame.image, float(frame.time)) for frame in frames)
        for number, item in enumerate(video):
            yield parser.push(*item) if isinstance(item, tuple) else parser.push(item, float(number / rate))
        if faults:
            raise WildsegError(faults[0])

    def live(
        self,
        *,
        every_frame: bool = False,
        tta: bool = False,
        known_only: bool = False,
        complete: bool = False,
        ignore: ImageSource | None = None,
    ) -> VideoParser:
        """For frames that arrive one at a time: `scene = live.push(frame, seconds)`.

        The network runs on key frames, or with `every_frame` on all. Other options are those of `segment`.
        """
        options = merge_options(known_only, complete, ignore)
        return VideoParser(
            lambda frame: self._observe(frame, tta), self.classes, self.thresholds, options, every_frame
        )

    def evidence(self, photo: np.ndarray, *, tta: bool = False) -> Evidence:
        """The soft output for an (H, W, 3) uint8 RGB array: what `segment` merges."""
        thresholds = [self.thresholds, *(member.spec.thresholds for member in self._members[1:])]
        pairs = zip(self.readers(), thresholds, strict=True)
        opinions = (opinion(reader, photo, TTA_VIEWS if tta else PLAIN_VIEWS, own) for reader, own in pairs)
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

    def _observe(self, frame: np.ndarray, tta: bool) -> tuple[Evidence, np.ndarray]:
        """Also the objects that fall just short, since a track outlasts a dip in its score."""
        if tta or len(self._members) > 1:  # a fused object has already won a vote
            evidence = self.evidence(frame, tta=tta)
            return evidence, np.ones(len(evidence.objects), bool)
        full = self.thresholds
        evidence = opinion(self.readers()[0], frame, PLAIN_VIEWS, full.relaxed())
        objects = evidence.objects
        return evidence, objects.scores >= np.where(
            objects.class_indices == UNKNOWN_INDEX, full.objectness, full.known
        )

    def __repr__(self) -> str:
        names = " + ".join(member.folder.name for member in self._members)
        return f"<wildseg.Model {names}: {len(self.classes.known)} known classes>"


def merge_options(known_only: bool, complete: bool, ignore: ImageSource | None) -> MergeOptions:
    return MergeOptions(known_only, complete, None if ignore is None else IgnoreMask(ignore))


def load(model: ModelNames = DEFAULT_MODEL, *, ensemble: str = "mean", device: str | None = None) -> Model:
    """Load a built-in model, a model folder or a Hub id, or a list of them as a "mean" or "max" ensemble.

    The device is CUDA if there is one.
    """
    loaded = Model(model, ensemble, device)
    loaded.readers()
    return loaded
