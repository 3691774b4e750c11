"""`evaluate`: score a results folder against the truth."""

import logging
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path, PurePosixPath

from wildseg.classes import UNKNOWN_NAME
from wildseg.datasets.coco import read_coco
from wildseg.datasets.labels import Labels, read_labels
from wildseg.datasets.layouts import open_dataset
from wildseg.datasets.results import RESULTS_FILE
from wildseg.datasets.samples import Dataset, Sample
from wildseg.datasets.splits import Split, SplitSpec, parse_split
from wildseg.errors import WildsegError
from wildseg.files import PathLike
from wildseg.metrics.matching import Match, match_segments
from wildseg.metrics.report import Report, make_report
from wildseg.progress import progress_bar
from wildseg.scene import Scene

log = logging.getLogger(__name__)

# Names come before ids: `segment` makes its ids from file names, and cannot know the truth's own.
_IMAGE_KEYS: tuple[Callable[[Sample], object], ...] = (
    lambda sample: PurePosixPath(sample.file_name).with_suffix(""),
    lambda sample: PurePosixPath(sample.file_name).stem,
    lambda sample: sample.image_id,
)


def evaluate(
    truth: PathLike,
    predictions: PathLike,
    *,
    unknown: SplitSpec = None,
    baseline: PathLike | None = None,
    split: str = "val",
    resamples: int = 1000,
) -> Report:
    """PQ, SQ and RQ, with 95% bootstrap intervals from `resamples` draws of the images.

    `unknown` pools classes into one unknown class. `baseline` is a second run, compared image by image.
    """
    dataset = open_dataset(truth, split)
    hidden = parse_split(unknown, dataset.classes)
    runs = [_open_run(Path(path), dataset, hidden) for path in (predictions, baseline) if path is not None]
    matches: list[list[list[Match]]] = [[] for _ in runs]
    with progress_bar() as bar:
        for sample, *predicted in bar.track(
            zip(dataset.samples, *runs, strict=True), len(dataset.samples), description="Scoring"
        ):
            labels = read_labels(sample)
            if labels.boxed_ids:
                raise WildsegError(
                    f"{sample.label_path}: PQ needs masks, but {sample.file_name} has bare boxes"
                )
            for found, (prediction, scored) in zip(matches, predicted, strict=True):
                found.append(match_segments(labels, _read_prediction(prediction, scored, labels), hidden))
    return make_report(
        matches[0], matches[1] if baseline is not None else None, dataset.classes, hidden, resamples
    )


def _open_run(path: Path, truth: Dataset, hidden: Split) -> list[tuple[Sample, set[str]]]:
    """For each true sample, its prediction and the names of the classes that are scored."""
    run = read_coco(path / RESULTS_FILE if path.is_dir() else path, fallback_classes=truth.classes)
    if any(sample.label_format != "panoptic" for sample in run.samples):
        raise WildsegError(f"{run.source}: predictions must be in COCO's panoptic format")
    scored = _scored_names(run, truth, hidden)
    best: list[Sample | None] = [None] * len(truth.samples)
    for key in _IMAGE_KEYS:
        by_key = {key(sample): sample for sample in run.samples}
        keys = [key(sample) for sample in truth.samples]
        if len(by_key) == len(run.samples) and len(set(keys)) == len(keys):
            best = min(best, [by_key.get(each) for each in keys], key=lambda found: found.count(None))
    missing = [sample.file_name for sample, found in zip(truth.samples, best, strict=True) if found is None]
    if missing:
        others = f", nor for {len(missing) - 1} more images" if len(missing) > 1 else ""
        raise WildsegError(f"{run.source}: has no prediction for {missing[0]}{others}")
    return [(sample, scored) for sample in best if sample]


def _scored_names(run: Dataset, truth: Dataset, hidden: Split) -> set[str]:
    scored = {category.name for category in truth.classes.known}
    predicted = Counter(a.category.name for sample in run.samples for a in sample.annotations)
    if run.classes.known and not scored & run.classes.by_name.keys():
        raise WildsegError(f"{run.source}: shares no class name with {truth.source}")
    if hidden.hidden or any(a.category.is_unknown for sample in truth.samples for a in sample.annotations):
        scored.add(UNKNOWN_NAME)
    if foreign := sorted(predicted.keys() - scored - {UNKNOWN_NAME}):
        log.warning("Not scored, because the truth has no such class: %s", ", ".join(foreign))
    if taught := sorted(predicted.keys() & hidden.hidden):
        log.warning(
            "%s predicts hidden classes by name (%s). They are pooled as unknown, "
            "but this is no open-set score.",
            run.source, ", ".join(taught),
        )  # fmt: skip
    return scored


def _read_prediction(sample: Sample, scored: set[str], truth: Labels) -> Scene:
    labels = read_labels(sample)
    scene, (height, width) = labels.scene, truth.scene.ids.shape
    if scene.ids.shape != (height, width):
        size = "x".join(map(str, scene.ids.shape[::-1]))
        raise WildsegError(
            f"{sample.label_path}: is {size}, but the truth of {sample.file_name} is {width}x{height}"
        )
    if labels.unlisted_ids:
        raise WildsegError(
            f"{sample.label_path}: segment {labels.unlisted_ids[0]} is in the PNG but not in the JSON"
        )
    for segment in scene.segments:
        if not segment.area:
            raise WildsegError(f"{sample.label_path}: segment {segment.id} is in the JSON but not in the PNG")
    return replace(scene, segments=tuple(segment for segment in scene.segments if segment.name in scored))
