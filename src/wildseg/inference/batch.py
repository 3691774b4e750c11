"""`segment` and `ensemble`: from image and video files, or saved soft outputs, to a results folder."""

from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path

from wildseg.classes import ClassTable
from wildseg.datasets.origins import write_origins
from wildseg.datasets.results import ResultsWriter, folder_kind
from wildseg.errors import WildsegError, unknown_name
from wildseg.files import PathLike, as_paths, digest, stamp
from wildseg.fusion.merge import MergeOptions, merge_evidence
from wildseg.fusion.opinions import MODES, fuse
from wildseg.inference.model import Model, ModelNames, merge_options
from wildseg.inference.photo_job import segment_photos
from wildseg.inference.soft import read_soft, read_soft_index, soft_path
from wildseg.inference.sources import list_sources
from wildseg.inference.store import DEFAULT_MODEL
from wildseg.inference.summary import Summary
from wildseg.inference.video_job import VideoJob
from wildseg.jobs import claim
from wildseg.media.clips import Clip, frame_rate
from wildseg.media.images import ImageSource
from wildseg.progress import progress_bar

_JOURNAL = "journal.jsonl"


def segment(
    inputs: PathLike | Sequence[PathLike],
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
) -> Summary:
    """Segment images, videos, folders of them or data sets into `out`. The same call resumes.

    With `video` or `fps`, the images of a folder are the frames of one video. `format` is "coco" (panoptic,
    with overlays by default) or "vspw" (a known class for every pixel). `save_soft` keeps what `ensemble`
    needs, and `maps` each pixel's confidence and unknown score.
    A faulty input is logged and listed in the summary; the others finish.
    """
    kind, summary, paths = folder_kind(format), Summary(Path(out)), as_paths(inputs)
    options = merge_options(known_only, format == "vspw", ignore)
    rate = frame_rate(fps) if video or fps is not None else None
    if isinstance(model, Model) and unknown_threshold is not None:
        raise WildsegError("give unknown_threshold to `wildseg.load`, since the model is already loaded")
    model = model if isinstance(model, Model) else Model(model, ensemble, device, unknown_threshold)
    images, clips, faults = list_sources(paths, split, rate)
    if every_frame and images and not clips:
        raise WildsegError("--every-frame is for videos; add --video if these images are the frames of one")
    if maps and options.complete:
        raise WildsegError("--maps needs the coco format")
    if save_soft and clips:
        raise WildsegError("--save-soft is for images; for a video, give several --model")
    summary.report(*faults)
    if not images and not clips:
        return summary
    job = {
        "inputs": digest(sorted({str(path.resolve()) for path in paths}), split),
        "model": model.fingerprint(),
        "options": digest(options, maps, tta, save_soft, rate, every_frame),
    }
    drawn, results = format == "coco" if overlays is None else overlays, kind(Path(out), model.classes, maps)
    with claim(Path(out), job) as state, progress_bar() as bar:
        write_origins(
            Path(out), model.names, {source.name: source.path for source in images} | _clip_files(clips)
        )
        writer = ResultsWriter(results, state / _JOURNAL, overlays=drawn)
        finished = segment_photos(images, model, writer, summary, bar, options, tta=tta, save_soft=save_soft)
        _finish(writer, finished, summary)
        for name, clip in clips.items():
            parser = model.live(
                every_frame=every_frame,
                tta=tta,
                known_only=known_only,
                complete=options.complete,
                ignore=ignore,
            )
            folder = kind(Path(out) / name, model.classes, maps)
            outcome = VideoJob(clip, folder, state / "videos" / name, overlay=drawn).run(parser, bar)
            summary.report(*outcome.faults)
            summary.videos, summary.frames = (
                summary.videos + bool(outcome.frames),
                summary.frames + outcome.frames,
            )
            for category in outcome.categories:
                summary.count(category)
        if options.complete and summary.videos:
            results.write_index(tuple)
    return summary


def _clip_files(clips: dict[str, Clip]) -> dict[str, Path]:
    return {
        f"{name}/{frame}": path
        for name, clip in clips.items()
        for frame, path in clip.files_by_frame().items()
    }


def ensemble(
    results: Sequence[PathLike], out: PathLike, *, mode: str = "mean", format: str = "coco"
) -> Summary:
    """Fuse the soft outputs that runs of `segment` saved for the same images. No network runs."""
    kind, folders = folder_kind(format), [Path(path) for path in results]
    if mode not in MODES:
        raise unknown_name("ensemble", mode, MODES)
    if not folders:
        raise WildsegError("an ensemble needs at least one run")
    first, *_ = indexes = [read_soft_index(folder) for folder in folders]
    for folder, index in zip(folders, indexes, strict=True):
        for name in sorted(first.file_names.keys() ^ index.file_names.keys()):
            raise WildsegError(f"{folder} and {folders[0]} differ in their images: only one has {name}")
    classes = ClassTable.union(index.classes for index in indexes)
    job = {"inputs": digest([str(folder.resolve()) for folder in folders]), "options": digest(mode, format)}
    with claim(Path(out), job) as state, progress_bar() as bar:
        writer = ResultsWriter(kind(Path(out), classes), state / _JOURNAL, overlays=False)
        for name in bar.track(first.file_names, description="Fusing"):
            paths = [soft_path(folder, name) for folder in folders]
            stamps = digest([stamp(path) for path in paths])
            if not writer.has(name, stamps):
                opinions, sizes = zip(
                    *map(read_soft, paths, (index.classes for index in indexes)), strict=True
                )
                if len(set(sizes)) > 1:
                    raise WildsegError(f"{paths[0]}: the runs saw images of different sizes under this name")
                fused = fuse(opinions, classes, mode)
                writer.add(
                    name,
                    stamps,
                    merge_evidence(
                        fused, first.thresholds, sizes[0], MergeOptions(complete=format == "vspw")
                    ),
                )
        return _finish(writer, first.file_names, Summary(Path(out)))


def _finish(writer: ResultsWriter, file_names: dict[str, str], summary: Summary) -> Summary:
    if file_names:
        writer.write_index(file_names)
    summary.images = len(file_names)
    for name in file_names:
        for info in writer.segments_info(name):
            summary.count(writer.results.classes.by_id[info["category_id"]])
    return summary
