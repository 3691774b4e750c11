"""A run's predictions, paired with the truth's images and classes."""

import logging
from collections.abc import Callable
from pathlib import Path
from posixpath import basename, normpath, splitext

import numpy as np

from wildseg.core.classes import UNKNOWN_NAME, ClassTable
from wildseg.core.id_maps import distinct, renumber
from wildseg.core.scene import VOID_ID, Scene
from wildseg.core.segment import Segment, measure
from wildseg.datasets.coco import read_coco
from wildseg.datasets.hidden import HiddenClasses
from wildseg.datasets.label_images import Legend, read_class_mask, read_ids
from wildseg.datasets.labels import WHITE, listed_segments
from wildseg.datasets.mask_folders import CLASS_FILE, read_class_list
from wildseg.datasets.samples import Dataset, Sample, joined
from wildseg.media.folders import find_images
from wildseg.metrics.run_lengths import RunLengths, read_run_lengths
from wildseg.results.folders import RESULTS_FILE, UNKNOWN_SCORES, result_files
from wildseg.support.errors import WildsegError

log = logging.getLogger(__name__)

# Names come before ids: `segment` makes its ids from file names, and cannot know the truth's own.
_IMAGE_KEYS: tuple[Callable[[Sample], object], ...] = (
    lambda sample: splitext(normpath(sample.file_name))[0],
    lambda sample: (sample.video, splitext(basename(sample.file_name))[0]),
    lambda sample: splitext(basename(sample.file_name))[0],
    lambda sample: sample.image_id,
)


class Run:
    """COCO panoptic results, or a folder of class-index PNGs."""

    def __init__(self, path: Path, truth: Dataset, hidden: HiddenClasses | None) -> None:
        """With no split, every class is kept, whatever the truth knows."""
        listings = result_files(path) if path.is_dir() else [path]
        self.is_panoptic = bool(listings)
        parts = [read_coco(listing, fallback_classes=truth.classes) for listing in listings]
        run = joined(parts, id) if parts else _read_indices(path, truth)
        if any(sample.label_format == "instances" for sample in run.samples):
            raise WildsegError(f"{run.source}: predictions must be in COCO's panoptic format")
        self._classes = run.classes.known
        self._scored = _scored_names(run, truth, hidden) if hidden else set(run.classes.by_name)
        self._samples = _paired(run, truth)

    def scene(self, place: int, size_hw: tuple[int, ...]) -> Scene:
        """The prediction for the truth's image at `place`, less the classes that are not scored."""
        if not self.is_panoptic:
            return self._read_classes(self._samples[place], size_hw)
        lengths, segments = self.run_lengths(place, size_hw)
        return Scene(ids := lengths.pixels(), measure(segments, ids))

    def run_lengths(self, place: int, size_hw: tuple[int, ...]) -> tuple[RunLengths, list[Segment]]:
        """The same of a panoptic run, without pixels. The segments have no areas or boxes."""
        sample = self._samples[place]
        path = sample.label_path
        lengths = read_run_lengths(path)
        _check_size(sample, lengths.size_hw, size_hw)
        present = set(np.unique_values(lengths.ids).tolist())
        listed = {annotation.id for annotation in sample.annotations}
        if unlisted := present - listed - {VOID_ID, WHITE}:
            raise WildsegError(f"{path}: segment {min(unlisted)} is in the PNG but not in the JSON")
        if absent := listed - present:
            raise WildsegError(f"{path}: segment {min(absent)} is in the JSON but not in the PNG")
        return lengths, [segment for segment in listed_segments(sample) if segment.name in self._scored]

    def unknown_levels(self, place: int) -> np.ndarray | None:
        """(H, W) from 0 to 65535, if the run wrote its maps."""
        labels = self._samples[place].label_path
        path = labels.parent.parent / UNKNOWN_SCORES / labels.name
        return read_ids(path) if path.exists() else None

    def _read_classes(self, sample: Sample, size_hw: tuple[int, ...]) -> Scene:
        assert sample.legend
        values = read_class_mask(sample.label_path, sample.legend)
        _check_size(sample, values.shape, size_hw)
        present = [i for i in distinct(values) if i >= 0 and self._classes[i].name in self._scored]
        segments = tuple(Segment(place, self._classes[index]) for place, index in enumerate(present, 1))
        return Scene(renumber(values, present), segments)


def _check_size(sample: Sample, found_hw: tuple[int, ...], true_hw: tuple[int, ...]) -> None:
    if found_hw != true_hw:
        found, wanted = (f"{width}x{height}" for height, width in (found_hw, true_hw))
        raise WildsegError(
            f"{sample.label_path}: is {found}, but the truth of {sample.file_name} is {wanted}"
        )


def _read_indices(folder: Path, truth: Dataset) -> Dataset:
    """Indices count the classes that the folder lists, or else the truth's, in the order of their ids."""
    classes = ClassTable.of(read_class_list(folder)[0]) if (folder / CLASS_FILE).exists() else truth.classes
    legend = Legend(frozenset(range(len(classes.known))))
    names = {
        path: path.relative_to(folder).as_posix()
        for path in find_images(folder)
        if path.suffix.lower() == ".png"
    }
    if not names or any(path.parent.name == "panoptic" for path in names):
        raise WildsegError(f"{folder}: has no {RESULTS_FILE}; if `segment` was interrupted, run it again")
    samples = (
        Sample(name, path, "classes", path, (), None, {"file_name": name}, legend)
        for path, name in names.items()
    )
    return Dataset(folder, classes, tuple(samples))


def _paired(run: Dataset, truth: Dataset) -> list[Sample]:
    best: list[Sample | None] = [None] * len(truth.samples)
    for key in _IMAGE_KEYS:
        by_key = {key(sample): sample for sample in run.samples}
        keys = [key(sample) for sample in truth.samples]
        if len(by_key) == len(run.samples) and len(set(keys)) == len(keys):
            best = min(best, [by_key.get(each) for each in keys], key=lambda found: sum(not s for s in found))
        if all(best):
            break
    missing = [sample.file_name for sample, found in zip(truth.samples, best, strict=True) if found is None]
    if missing:
        others = f", nor for {len(missing) - 1} more images" if len(missing) > 1 else ""
        raise WildsegError(f"{run.source}: has no prediction for {missing[0]}{others}")
    return [sample for sample in best if sample]


def _scored_names(run: Dataset, truth: Dataset, hidden: HiddenClasses) -> set[str]:
    scored = {category.name for category in truth.classes.known}
    predicted = {a.category.name for sample in run.samples for a in sample.annotations}
    if run.classes.known and not scored & run.classes.by_name.keys():
        raise WildsegError(f"{run.source}: shares no class name with {truth.source}")
    if hidden.names or any(a.category.is_unknown for sample in truth.samples for a in sample.annotations):
        scored.add(UNKNOWN_NAME)
    if foreign := sorted(predicted - scored - {UNKNOWN_NAME}):
        log.warning("Not scored, because the truth has no such class: %s", ", ".join(foreign))
    if taught := sorted(predicted & hidden.names):
        log.warning(
            "%s predicts hidden classes by name (%s). They are pooled as unknown, "
            "but this is no open-set score.",
            run.source, ", ".join(taught),
        )  # fmt: skip
    return scored
