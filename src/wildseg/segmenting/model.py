"""A loaded model, or an ensemble of them."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from wildseg.classes import ClassTable
from wildseg.engine.loading import load_describer, load_member
from wildseg.errors import WildsegError, unknown_name
from wildseg.evidence import Evidence
from wildseg.files import PathLike, digest
from wildseg.fusion.merge import MergeOptions, merge_evidence
from wildseg.fusion.opinions import MODES, fuse
from wildseg.inference.member import Describe, Member
from wildseg.inference.reader import Reading
from wildseg.inference.store import DEFAULT_MODEL, open_model
from wildseg.inference.views import TTA_VIEWS
from wildseg.media.clips import frame_rate
from wildseg.media.ignore_mask import IgnoreMask
from wildseg.media.images import ImageSource, read_image
from wildseg.prefetch import prefetched
from wildseg.scene import Scene
from wildseg.segmenting.sources import single_clip
from wildseg.video.parser import VideoParser

ModelNames = PathLike | Sequence[PathLike]


class Model:
    """Get one from `wildseg.load`. Made directly, it loads its networks only when an image needs them."""

    def __init__(
        self,
        names: ModelNames,
        ensemble: str = "mean",
        device: str | None = None,
        unknown_threshold: float | None = None,
    ) -> None:
        if ensemble not in MODES:
            raise unknown_name("ensemble", ensemble, MODES)
        if unknown_threshold is not None and not 0 <= unknown_threshold <= 1:
            raise WildsegError(f"the unknown threshold must be between 0 and 1, not {unknown_threshold}")
        listed = [names] if isinstance(names, str | os.PathLike) else list(names)
        self.stored = [open_model(name) for name in listed]
        # As they could be loaded again from any folder.
        self.names = [
            str(stored.folder.resolve()) if stored.folder == Path(name) else str(name)
            for name, stored in zip(listed, self.stored, strict=True)
        ]
        if not self.stored:
            raise WildsegError("an ensemble needs at least one model")
        self._ensemble, self._device = ensemble, device
        self._members: list[Member] = []
        self._describe: Describe | None = None
        self.classes = ClassTable.union(stored.spec.all_classes for stored in self.stored)
        changes: dict[str, Any] = {} if unknown_threshold is None else {"objectness": unknown_threshold}
        # Further members decide their objects by their own; the first's also rule the merge.
        self.thresholds, *self._other_thresholds = (
            replace(s.spec.thresholds, **changes) for s in self.stored
        )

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
        return self._observe(photo, tta, with_doubtful=False)[0]

    @property
    def batch_size(self) -> int:
        return self.members()[0].reader.batch_size

    def batch_evidence(self, photos: Sequence[np.ndarray], *, tta: bool = False) -> Iterator[Evidence]:
        """As `evidence` for each. On a GPU, `batch_size` photos are quicker together than one by one."""
        if len(photos) == 1:
            yield self.evidence(photos[0], tta=tta)
            return
        for photo, plain in zip(photos, self.members()[0].reader.read_batch(photos), strict=True):
            yield self._observe(photo, tta, with_doubtful=False, plain=plain)[0]

    @property
    def describer_name(self) -> str:
        """The DINOv2 behind `describe`."""
        return self.stored[0].spec.describer_name

    def describe(self, crops: np.ndarray) -> np.ndarray:
        """(N, s, s, 3) uint8 crops of objects -> (N, D) embeddings, comparable with the model's exemplars."""
        if self._describe is None and self._members:
            self._describe = self._members[0].describe
        if self._describe is None:
            self._describe = load_describer(self.stored[0], self._device)
        return self._describe(crops)

    def members(self) -> list[Member]:
        if not self._members:
            self._members = [load_member(stored, self._device) for stored in self.stored]
        return self._members

    def fingerprint(self) -> str:
        """Changes with anything that changes the results."""
        return digest([stored.fingerprint() for stored in self.stored], self._ensemble, self.thresholds)

    def _observe(
        self, photo: np.ndarray, tta: bool, with_doubtful: bool = True, plain: Reading | None = None
    ) -> tuple[Evidence, np.ndarray]:
        """As `Member.observe`. Doubtful objects are for video, where a track outlasts a dip in its score."""
        with_doubtful &= len(self.stored) == 1
        observations = (
            member.observe(
                photo,
                TTA_VIEWS if tta else stored.spec.views,
                thresholds,
                with_doubtful=with_doubtful,
                plain=plain if stored is self.stored[0] else None,
            )
            for member, stored, thresholds in zip(
                self.members(), self.stored, [self.thresholds, *self._other_thresholds], strict=True
            )
        )
        if len(self.stored) == 1:
            return next(observations)
        fused = fuse((evidence for evidence, _ in observations), self.classes, self._ensemble)
        return fused, np.ones(len(fused.objects), bool)

    def __repr__(self) -> str:
        names = " + ".join(stored.folder.name for stored in self.stored)
        return f"<wildseg.Model {names}: {len(self.classes.known)} known classes>"


def merge_options(known_only: bool, complete: bool, ignore: ImageSource | None) -> MergeOptions:
    return MergeOptions(known_only, complete, None if ignore is None else IgnoreMask(ignore))


def load(
    model: ModelNames = DEFAULT_MODEL,
    *,
    ensemble: str = "mean",
    device: str | None = None,
    unknown_threshold: float | None = None,
) -> Model:
    """Load a built-in model, a model folder or a Hub id, or a list of them as a "mean" or "max" ensemble.

    The device is CUDA if there is one.
    A lower `unknown_threshold` gives more unknown objects, and more false ones.
    """
    loaded = Model(model, ensemble, device, unknown_threshold)
    loaded.members()
    return loaded


def download(model: ModelNames = DEFAULT_MODEL, *, device: str | None = None) -> None:
    """Fetch a model's weights and compile it, so that later runs need no network and start quickly."""
    for stored in load(model, device=device).stored:
        stored.fetch_parts()
