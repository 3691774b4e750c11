"""`segment`: from image and video files to a results folder."""

from collections.abc import Sequence
from contextlib import ExitStack
from fractions import Fraction
from pathlib import Path

from wildseg.datasets.sources import Input, as_inputs, inputs_digest, list_sources
from wildseg.media.clips import Clip, frame_rate
from wildseg.media.images import ImageSource
from wildseg.model.model import Model, ModelNames, merge_options
from wildseg.model.store import DEFAULT_MODEL
from wildseg.results.folders import folder_kind
from wildseg.results.origins import write_origins
from wildseg.results.photos import ResultsWriter
from wildseg.results.soft import write_soft_index
from wildseg.segmenting.photo_job import segment_photos
from wildseg.segmenting.summary import Summary
from wildseg.segmenting.video_job import job_for
from wildseg.support.errors import WildsegError
from wildseg.support.files import PathLike, digest
from wildseg.support.jobs import STATE_FOLDER, claim
from wildseg.support.processes import Team, join_team
from wildseg.support.progress import progress_bar


def segment(
    inputs: Input | Sequence[Input],
    out: PathLike,
    *,
    model: ModelNames | Model = DEFAULT_MODEL,
    ensemble: str = "mean",
    tta: bool = False,
    video: bool = False,
    fps: float | Fraction | str | None = None,
    every_frame: bool = False,
    ignore: ImageSource | None = None,
    format: str = "coco",
    known_only: bool = False,
    unknown_threshold: float | None = None,
    maps: bool = False,
    overlays: bool | None = None,
    save_soft: bool = False,
    split: str = "val",
    device: str | None = None,
    sharded: bool = False,
) -> Summary:
    """Segment images, videos, folders of them or data sets into `out`. The same call resumes.

    A camera's index or an RTSP or HTTP URL is read until Ctrl-C, which completes the results.
    With `video` or `fps`, the images of a folder are the frames of one video. `format` is "coco" (panoptic,
    with overlays by default) or "vspw" (a known class for every pixel). `save_soft` keeps what `ensemble`
    needs, and `maps` each pixel's confidence and unknown score.
    A faulty input is logged and listed in the summary; the others finish.
    With `sharded`, all processes that torchrun started make this call and share the work; the first gets
    the summary.
    """
    kind = folder_kind(format)
    summary = Summary(Path(out))
    named = as_inputs(inputs)
    options = merge_options(known_only, format == "vspw", ignore)
    rate = frame_rate(fps) if video or fps is not None else None
    if isinstance(model, Model) and unknown_threshold is not None:
        raise WildsegError("give unknown_threshold to `wildseg.load`, since the model is already loaded")
    model = model if isinstance(model, Model) else Model(model, ensemble, device, unknown_threshold)
    images, clips, faults = list_sources(named, split, rate)
    if every_frame and images and not clips:
        raise WildsegError("--every-frame is for videos; add --video if these images are the frames of one")
    if maps and options.complete:
        raise WildsegError("--maps needs the coco format")
    if save_soft and clips:
        raise WildsegError("--save-soft is for images; for a video, give several --model")
    if not images and not clips:
        summary.report(*faults)
        return summary
    job = {
        "inputs": inputs_digest(named, split),
        "model": model.fingerprint(),
        "options": digest(options, maps, tta, save_soft, rate, every_frame),
    }
    drawn = format == "coco" if overlays is None else overlays
    results = kind(Path(out), model.classes, maps)
    state = Path(out) / STATE_FOLDER
    with ExitStack() as stack:
        team = join_team() if sharded else Team()
        if team.is_first:
            summary.report(*faults)
            stack.enter_context(claim(Path(out), job))
            files = {source.name: source.path for source in images} | _clip_files(clips)
            write_origins(Path(out), model.names, files)
        team.wait()  # the folder is ours
        bar = stack.enter_context(progress_bar(shown=team.is_first))
        writer = ResultsWriter(results, state, overlays=drawn)
        own = segment_photos(
            team.own(images), model, writer, summary, bar, options, tta=tta, save_soft=save_soft
        )
        summary.add_images(own, model.classes)
        by_name = {entry["name"]: entry for entry in team.joined(own)}
        if by_name and team.is_first:
            entries = [by_name[source.name] for source in images if source.name in by_name]
            if save_soft:
                file_names = {entry["name"]: entry["image"]["file_name"] for entry in entries}
                write_soft_index(Path(out), model.classes, model.thresholds, file_names)
            results.write_index(lambda: entries)
        for name, clip in team.own(list(clips.items())):
            parser = model.live(
                every_frame=every_frame,
                tta=tta,
                known_only=known_only,
                complete=options.complete,
                ignore=ignore,
            )
            folder = kind(Path(out) / name, model.classes, maps)
            outcome = job_for(clip, folder, state / "videos" / name, overlay=drawn).run(parser, bar)
            summary.add_video(outcome.frames, outcome.categories)
            summary.report(*outcome.faults)
        others = team.gathered(summary)[1:]
        if not team.is_first:
            return Summary(Path(out))
        for other in others:
            summary.add(other)
        if options.complete and summary.videos:
            results.write_index(tuple)
    return summary


def _clip_files(clips: dict[str, Clip]) -> dict[str, Path]:
    return {
        f"{name}/{frame}": path
        for name, clip in clips.items()
        for frame, path in clip.files_by_frame().items()
    }
