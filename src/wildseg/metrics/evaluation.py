"""`evaluate`: score a results folder against the truth."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from wildseg.core.scene import Scene
from wildseg.datasets.hidden import HiddenClasses, HiddenSpec, parse_hidden
from wildseg.datasets.labels import listed_segments, read_labels
from wildseg.datasets.layouts import ANOMALY, NORMAL, is_anomaly_set, open_anomaly_set, open_dataset
from wildseg.datasets.samples import Dataset, Sample
from wildseg.metrics.anomaly import AnomalyTally
from wildseg.metrics.matching import Match, match_overlaps, match_segments
from wildseg.metrics.report import Report, make_report
from wildseg.metrics.run_lengths import read_run_lengths
from wildseg.metrics.runs import Run
from wildseg.metrics.semantic import SemanticTally
from wildseg.metrics.tubes import TubeTally
from wildseg.results.folders import as_levels
from wildseg.support.errors import WildsegError
from wildseg.support.files import PathLike
from wildseg.support.progress import progress_bar
from wildseg.support.threads import mapped

log = logging.getLogger(__name__)


class _Comparison(NamedTuple):
    """Of one image."""

    matches: list[list[Match]]  # for each run
    scenes: tuple[Scene, Scene] | None = None  # the truth and the first run's, unless PQ is all there is
    boxed_objects: int = 0


def evaluate(
    truth: PathLike,
    predictions: PathLike,
    *,
    unknown: HiddenSpec = None,
    baseline: PathLike | None = None,
    split: str = "val",
    resamples: int = 1000,
) -> Report:
    """PQ, SQ and RQ for panoptic predictions; mIoU for class masks and videos; VC, VPQ and STQ for videos.

    `unknown` pools classes into one unknown class. `baseline` is a second run, compared image by image.
    `resamples` draws of the images give 95% intervals for PQ.
    """
    if is_anomaly_set(Path(truth)):
        if unknown is not None or baseline is not None:
            raise WildsegError("--baseline and --unknown need a truth with classes, not anomaly masks")
        return _evaluate_anomalies(open_anomaly_set(Path(truth)), Path(predictions))
    dataset = open_dataset(truth, split)
    hidden = parse_hidden(unknown, dataset.classes)
    runs = [Run(Path(path), dataset, hidden) for path in (predictions, baseline) if path is not None]
    is_panoptic = all(run.is_panoptic for run in runs)
    if not is_panoptic and (baseline is not None or hidden.names):
        raise WildsegError("--baseline and --unknown need panoptic predictions, not class-index PNGs")
    known = dataset.classes.without(hidden.names).known
    first = dataset.samples[0]
    is_semantic = (
        not is_panoptic or first.label_format in ("classes", "cityscapes") or first.video is not None
    )
    tubes = TubeTally(known, hidden)
    pixels = SemanticTally(known)
    matches = [list[list[Match]]() for _ in runs]
    boxed_objects = 0

    def compare(place: int) -> _Comparison:
        sample = dataset.samples[place]
        if sample.label_format == "panoptic" and not is_semantic and sample.video is None:
            return _compare_run_lengths(sample, place, runs, hidden)
        return _compare_pixels(sample, place, runs, hidden)

    with progress_bar() as bar:
        samples = bar.track(dataset.samples, description="Scoring")
        for sample, found in zip(samples, mapped(compare, range(len(dataset.samples))), strict=True):
            for of_run, of_image in zip(matches, found.matches, strict=True):
                of_run.append(of_image)
            boxed_objects += found.boxed_objects
            if found.scenes:
                true, predicted = found.scenes
                if is_semantic:
                    pixels.add(true.class_map(known), predicted.class_map(known), sample.video)
                if is_panoptic and sample.video is not None:
                    tubes.add(true, predicted, sample.video)
    if boxed_objects:
        log.warning("%d true objects have only a box, and are matched by the IoU of boxes", boxed_objects)
    semantic = pixels.scores() if is_semantic else None
    if semantic and semantic.totals:
        semantic.totals.update(tubes.scores(pixels.stq_miou()))
    other = matches[1] if baseline is not None else None
    report = make_report(matches[0], other, dataset.classes, hidden, resamples if is_panoptic else 0)
    return replace(
        report,
        classes=report.classes if is_panoptic else {},
        semantic=semantic,
        boxed_objects=boxed_objects,
    )


def _compare_run_lengths(sample: Sample, place: int, runs: list[Run], hidden: HiddenClasses) -> _Comparison:
    truth = read_run_lengths(sample.label_path)
    true = listed_segments(sample)
    matches = []
    for run in runs:
        prediction, predicted = run.run_lengths(place, truth.size_hw)
        overlaps = truth.overlaps([s.id for s in true], prediction, [s.id for s in predicted])
        matches.append(match_overlaps(true, predicted, overlaps, hidden))
    return _Comparison(matches)


def _compare_pixels(sample: Sample, place: int, runs: list[Run], hidden: HiddenClasses) -> _Comparison:
    labels = read_labels(sample)
    is_panoptic = runs[0].is_panoptic
    if labels.boxed_ids and not is_panoptic:
        raise WildsegError(
            f"{sample.label_path}: class masks are scored against masks, but {sample.file_name} has boxes"
        )
    scenes = [run.scene(place, labels.scene.ids.shape) for run in runs]
    matches = [match_segments(labels, scene, hidden) if is_panoptic else [] for scene in scenes]
    boxed_objects = sum(segment.id in labels.boxed_ids for segment in labels.scene.segments)
    return _Comparison(matches, (labels.scene, scenes[0]), boxed_objects)


def _evaluate_anomalies(dataset: Dataset, predictions: Path) -> Report:
    run = Run(predictions, dataset, None)
    tally = AnomalyTally()
    has_maps = True
    for place, sample in enumerate(dataset.samples):
        truth = read_labels(sample).scene.class_map([NORMAL, ANOMALY])
        scene = run.scene(place, truth.shape)
        levels = run.unknown_levels(place)
        has_maps &= levels is not None
        tally.add(
            truth == 1, truth == 2, as_levels(scene.unknown_scores()) if levels is None else levels, scene
        )
    if not has_maps:
        log.warning("AP and FPR95 see only whole unknown objects; `segment --maps` scores every pixel")
    return Report(len(dataset.samples), {}, {}, {}, {}, anomaly=tally.scores())
