"""A loaded model, or an ensemble of them."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import cached_property
from itertools import batched
from pathlib import Path
from typing import Any, overload

import numpy as np

from wildseg.core.classes import ClassTable
from wildseg.core.evidence import Evidence
from wildseg.core.scene import Scene
from wildseg.core.selection import Names
from wildseg.fusion.ensemble import MODES
from wildseg.fusion.merge import merge_evidence
from wildseg.media.arrays import AnyImage, as_photo, is_batch
from wildseg.media.clips import frame_rate
from wildseg.media.images import ImageSource
from wildseg.model.loading import load_describer, load_predictor, stored_graphs
from wildseg.model.options import SceneOptions
from wildseg.model.predictor import Ensemble, Predictor
from wildseg.model.second_opinion import describe
from wildseg.model.store import DEFAULT_MODEL, open_model
from wildseg.model.tiling import Tiling
from wildseg.model.views import TTA_VIEWS
from wildseg.model.word_lists import Words, word_list
from wildseg.naming.guessing import Guesser, open_guesser
from wildseg.naming.matching import TextMatcher
from wildseg.runtime.graph import Runner
from wildseg.support.errors import WildsegError, unknown_name
from wildseg.support.files import PathLike, digest
from wildseg.support.hub import CONFIG_FILE, WEIGHTS_FILE, fetch
from wildseg.video.key_frames import KeyFramer
from wildseg.video.parser import VideoParser
from wildseg.video.streaming import Video, stream_scenes

ModelNames = PathLike | Sequence[PathLike]


class Model:
    """Get one from `wildseg.load`. Made directly, it loads its networks only when an image needs them."""

    def __init__(
        self,
        names: ModelNames,
        ensemble: str = "mean",
        device: str | None = None,
        unknown_threshold: float | None = None,
        guess: bool = True,
        words: Words | None = None,
    ) -> None:
        if ensemble not in MODES:
            raise unknown_name("ensemble", ensemble, MODES)
        if unknown_threshold is not None and not 0 <= unknown_threshold <= 1:
            raise WildsegError(f"the unknown threshold must be between 0 and 1, not {unknown_threshold}")
        if words is not None and not guess:
            raise WildsegError("--words are for guesses, which --no-guess turns off")
        listed = [names] if isinstance(names, str | os.PathLike) else list(names)
        self.stored = [open_model(name) for name in listed]
        # As they could be loaded again from any folder.
        self.names = [
            str(stored.folder.resolve()) if stored.folder == Path(name) else str(name)
            for name, stored in zip(listed, self.stored, strict=True)
        ]
        if not self.stored:
            raise WildsegError("an ensemble needs at least one model")
        self._ensemble = ensemble
        self._device = device
        self._guesses = guess
        self._words = () if words is None else word_list(words)
        self._changes: dict[str, Any] = {} if unknown_threshold is None else {"objectness": unknown_threshold}
        self.classes = ClassTable.union(stored.spec.all_classes for stored in self.stored)
        self.thresholds = replace(self.stored[0].spec.thresholds, **self._changes)

    @overload
    def segment(self, image: ImageSource, **options: Any) -> Scene: ...
    @overload
    def segment(self, image: Sequence[AnyImage] | Iterator[AnyImage], **options: Any) -> list[Scene]: ...
    def segment(  # type: ignore[misc]  # the overloads only tell one image from several
        self,
        image: Any,
        *,
        classes: Names | None = None,
        min_score: float = 0.0,
        bgr: bool = False,
        tile: bool | int = False,
        tta: bool = False,
        known_only: bool = False,
        complete: bool = False,
        ignore: ImageSource | None = None,
    ) -> Scene | list[Scene]:
        """Label every pixel of a file, a PIL image, an (H, W, 3) uint8 array or a (3, H, W) tensor.

        A list or a batch of them gives a list. Arrays and tensors are RGB, or with `bgr`, in OpenCV's order.
        Segments of other `classes`, or under `min_score`, become void. `tile` also looks at a large or
        crowded photo piece by piece; a number is the tiles' side. `tta` fuses 8 scales, each also mirrored.
        With `known_only`, what would be an unknown object stays void. With `complete`, all that is no known
        object gets its likeliest stuff class. Where the mask `ignore` is white, pixels stay void.
        """
        options = SceneOptions.of(
            self.classes,
            classes=classes,
            min_score=min_score,
            tile=tile,
            tta=tta,
            known_only=known_only,
            complete=complete,
            ignore=ignore,
        )
        predictor = self.predictor(options)
        scenes = []
        for batch in batched(image if is_batch(image) else [image], predictor.batch_size, strict=False):
            photos = [as_photo(each, bgr=bgr) for each in batch]
            for source, photo, evidence in zip(batch, photos, predictor.predict_each(photos), strict=True):
                path = Path(source) if isinstance(source, str | os.PathLike) else None
                scenes.append(replace(self.scene(photo, evidence, options), path=path))
        return scenes if is_batch(image) else scenes[0]

    def stream(self, video: Video, *, fps: float | Fraction | None = None, **options: Any) -> Iterator[Scene]:
        """A scene for each frame of a video file, a folder of frames, or an iterator, which may be endless.

        An iterator gives images, `fps` a second (15 by default), or (image, seconds) pairs, and is never
        read ahead. A camera's index or an RTSP or HTTP URL gives its newest frame each time.
        `options` are those of `live`. A damaged file raises after its last good frame.
        """
        yield from stream_scenes(video, frame_rate(fps), self.live(**options))

    def live(
        self,
        *,
        classes: Names | None = None,
        min_score: float = 0.0,
        bgr: bool = False,
        every_frame: bool = False,
        tta: bool = False,
        known_only: bool = False,
        complete: bool = False,
        ignore: ImageSource | None = None,
    ) -> VideoParser:
        """For frames that arrive one at a time: `scene = live.push(frame, seconds)`.

        The network runs on key frames, or with `every_frame` on all. Other options are those of `segment`.
        """
        options = SceneOptions.of(
            self.classes,
            classes=classes,
            min_score=min_score,
            tta=tta,
            known_only=known_only,
            complete=complete,
            ignore=ignore,
        )
        return self.parser(options, every_frame=every_frame, bgr=bgr)

    def evidence(self, photo: np.ndarray, *, tta: bool = False) -> Evidence:
        """The soft output for an (H, W, 3) uint8 RGB array: what `segment` merges."""
        return self.ensemble(tta).predict(photo)

    def predictor(self, options: SceneOptions) -> Ensemble | Tiling:
        """The first half of `segment`, from photos to their evidence."""
        ensemble = self.ensemble(options.tta, known_only=options.merge.known_only)
        return Tiling(ensemble, options.tile_side) if options.tile_side else ensemble

    def scene(self, photo: np.ndarray, evidence: Evidence, options: SceneOptions) -> Scene:
        """The second half."""
        scene = merge_evidence(evidence, self.thresholds, photo.shape[:2], options.merge)
        scene = replace(scene, image=photo, classes=self.classes).filter(where=options.selection)
        return self.guesser.named(scene, photo) if self.guesser else scene

    def parser(self, options: SceneOptions, *, every_frame: bool, bgr: bool = False) -> VideoParser:
        changes = {
            "keeps_doubtful": len(self.stored) == 1,  # a track outlasts a dip in its score
            "known_only": options.merge.known_only,
        }
        framer = KeyFramer(
            lambda frame: self.ensemble(options.tta, **changes).predict(frame),
            self.classes,
            self.thresholds,
            options.merge,
            lambda: self.guesser,
        )
        return VideoParser(framer, options.selection, every_frame=every_frame, bgr=bgr)

    @cached_property
    def predictors(self) -> list[Predictor]:
        loaded = (load_predictor(stored, self._device) for stored in self.stored)
        return [replace(each, thresholds=replace(each.thresholds, **self._changes)) for each in loaded]

    @cached_property
    def guesser(self) -> Guesser | None:
        """None if guesses are off, or if there are no words of the user's and no model has a classifier."""
        if not self._guesses:
            return None
        classifiers = (each.runners.get("classifier") for each in self.predictors)
        return open_guesser(next(filter(None, classifiers), None), self._words, self._device)

    def ensemble(self, tta: bool, **changes: Any) -> Ensemble:
        if tta:
            changes["views"] = TTA_VIEWS
        return Ensemble([replace(each, **changes) for each in self.predictors], self._ensemble)

    @property
    def describer_name(self) -> str:
        """The DINOv2 behind `describe`."""
        return self.stored[0].spec.describer_name

    def describe(self, crops: np.ndarray) -> np.ndarray:
        """(N, s, s, 3) uint8 crops of objects -> (N, D) embeddings, comparable with the model's exemplars."""
        return describe(self._describer, crops)

    @cached_property
    def _describer(self) -> Runner:
        return load_describer(self.stored[0], self._device)

    def fingerprint(self) -> str:
        """Changes with anything that changes the results."""
        weights = [stored.fingerprint() for stored in self.stored]
        guessing = self._words if self._guesses else (None,)  # nothing by default, so that older runs resume
        return digest(weights, self._ensemble, self.thresholds, *guessing)

    def __repr__(self) -> str:
        names = " + ".join(stored.folder.name for stored in self.stored)
        return f"<wildseg.Model {names}: {len(self.classes.known)} known classes>"


def load(
    model: ModelNames = DEFAULT_MODEL,
    *,
    ensemble: str = "mean",
    device: str | None = None,
    unknown_threshold: float | None = None,
    guess: bool = True,
    words: Words | None = None,
) -> Model:
    """Load a built-in model, a model folder or a Hub id, or a list of them as a "mean" or "max" ensemble.

    The device is CUDA if there is one.
    A lower `unknown_threshold` gives more unknown objects, and more false ones.
    Each gets a `guess` at its name: an everyday word, or one of your `words`, which may be a .txt file.
    """
    loaded = Model(model, ensemble, device, unknown_threshold, guess, words)
    _ = loaded.predictors, loaded.guesser
    return loaded


def download(model: ModelNames = DEFAULT_MODEL, *, device: str | None = None, text: bool = False) -> None:
    """Fetch a model's weights and compile it, so that later runs need no network and start quickly.

    With `text`, also what matches objects to texts: for `find`, `words` and teaching by name.
    """
    if text:
        TextMatcher(device).download()
    for stored in load(model, device=device).stored:
        # Training needs the frozen parts even where compiled graphs stand in for them.
        for part in {
            part for graph in stored_graphs(stored) if not graph.file for part in graph.weights.parts
        }:
            fetch(part, (CONFIG_FILE, WEIGHTS_FILE))
