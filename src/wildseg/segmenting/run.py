"""`segment`: from image and video files to a results folder."""

from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path

from wildseg.core.selection import EVERYTHING, Names
from wildseg.datasets.sources import Input, Sources, as_inputs, inputs_digest, list_sources
from wildseg.media.clips import frame_rate
from wildseg.media.images import ImageSource
from wildseg.model.model import Model, ModelNames
from wildseg.model.options import SceneOptions
from wildseg.model.store import DEFAULT_MODEL
from wildseg.model.word_lists import Words
from wildseg.results.formats import folder_kind
from wildseg.segmenting.dispatch import Dispatch
from wildseg.segmenting.summary import Summary
from wildseg.support.errors import WildsegError
from wildseg.support.files import PathLike, digest
from wildseg.support.processes import Team, join_team


def segment(
    inputs: Input | Sequence[Input],
    out: PathLike,
    *,
    model: ModelNames | Model = DEFAULT_MODEL,
    classes: Names | None = None,
    min_score: float = 0.0,
    tile: bool | int = False,
    ensemble: str = "mean",
    tta: bool = False,
    video: bool = False,
    fps: float | Fraction | str | None = None,
    every_frame: bool = False,
    ignore: ImageSource | None = None,
    format: str = "coco",
    known_only: bool = False,
    unknown_threshold: float | None = None,
    guess: bool = True,
    words: Words | None = None,
    maps: bool = False,
    overlays: bool | None = None,
    save_soft: bool = False,
    split: str = "val",
    device: str | None = None,
    sharded: bool = False,
) -> Summary:
    """Segment images, videos, folders of them or data sets into `out`. The same call resumes.

    A camera's index or an RTSP or HTTP URL is read until Ctrl-C, which completes the results.
    With `video` or `fps`, the images of a folder are the frames of one video. `format` is "coco" (panoptic),
    "instances" or "yolo" (which add that data set to it), or "vspw" (a known class for every pixel).
    `save_soft` keeps what `ensemble` needs, and `maps` each pixel's confidence and unknown score.
    Other options are those of `load` and `Model.segment`.
    A faulty input is logged and listed in the summary; the others finish.
    With `sharded`, all processes that torchrun started make this call and share the work; the first gets
    the summary.
    """
    kind = folder_kind(format)
    named = as_inputs(inputs)
    rate = frame_rate(fps) if video or fps is not None else None
    if not isinstance(model, Model):
        model = Model(model, ensemble, device, unknown_threshold, guess, words)
    elif unknown_threshold is not None or words is not None or not guess:
        raise WildsegError("give unknown_threshold, guess and words to `wildseg.load`: the model is loaded")
    options = SceneOptions.of(
        model.classes,
        classes=classes,
        min_score=min_score,
        tile=tile,
        tta=tta,
        known_only=known_only,
        complete=format == "vspw",
        ignore=ignore,
    )
    if maps and options.merge.complete:
        raise WildsegError("--maps needs another format than vspw")
    sources = list_sources(named, split, rate)
    _check_kinds(sources, every_frame=every_frame, save_soft=save_soft, tile=bool(tile))
    if not sources.images and not sources.clips:
        summary = Summary(Path(out))
        summary.report(*sources.faults)
        return summary
    # These count only where they are used, so that a folder from before they existed still resumes.
    choices = options.selection, options.tile_side, format
    used = [choice for choice in choices if choice not in (EVERYTHING, None, "coco", "vspw")]
    job = {
        "inputs": inputs_digest(named, split),
        "model": model.fingerprint(),
        "options": digest(options.merge, maps, tta, save_soft, rate, every_frame, *used),
    }
    dispatch = Dispatch(
        model=model,
        options=options,
        results=kind(Path(out), model.classes, maps),
        overlays=kind.has_extras if overlays is None else overlays,
        saves_soft=save_soft,
        every_frame=every_frame,
        team=join_team() if sharded else Team(),
    )
    return dispatch.run(sources, job)


def _check_kinds(sources: Sources, *, every_frame: bool, save_soft: bool, tile: bool) -> None:
    if every_frame and sources.images and not sources.clips:
        raise WildsegError("--every-frame is for videos; add --video if these images are the frames of one")
    if save_soft and sources.clips:
        raise WildsegError("--save-soft is for images; for a video, give several --model")
    if tile and sources.clips:
        raise WildsegError("--tile is for images; segment the videos in a run of their own")
