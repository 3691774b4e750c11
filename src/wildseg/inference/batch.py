"""`segment` and `ensemble`: from image files, or their saved soft outputs, to a results folder."""

import logging
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from wildseg.classes import ClassTable
from wildseg.datasets.results import ClassIndexWriter, ResultsWriter
from wildseg.errors import WildsegError, unknown_name
from wildseg.files import PathLike, digest, stamp
from wildseg.inference.fusion import MODES, fuse
from wildseg.inference.merge import merge_evidence
from wildseg.inference.model import Model, ModelNames
from wildseg.inference.soft import read_soft, read_soft_index, soft_path, write_soft, write_soft_index
from wildseg.inference.sources import list_sources
from wildseg.inference.store import DEFAULT_MODEL
from wildseg.jobs import claim
from wildseg.media.images import read_image
from wildseg.progress import progress_bar

log = logging.getLogger(__name__)

_WRITERS = {"coco": ResultsWriter, "vspw": ClassIndexWriter}
_JOURNAL = "journal.jsonl"


@dataclass(frozen=True)
class Summary:
    """What a run found: segments by class name. `faults` has a line for each input that failed."""

    folder: Path
    images: int
    things: Counter[str]
    stuff: Counter[str]
    unknowns: int
    faults: tuple[str, ...]


def segment(
    inputs: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    model: ModelNames | Model = DEFAULT_MODEL,
    ensemble: str = "mean",
    tta: bool = False,
    format: str = "coco",
    known_only: bool = False,
    overlays: bool | None = None,
    save_soft: bool = False,
    split: str = "val",
    device: str | None = None,
) -> Summary:
    """Segment images, folders of them or data sets into `out`. The same call resumes.

    `format` is "coco" (panoptic, with overlays by default) or "vspw" (a known class for every pixel).
    `save_soft` keeps what `ensemble` needs. A faulty input is logged and listed in the summary; the
    others finish.
    """
    writer_class, folder, complete = _writer_class(format), Path(out), format == "vspw"
    paths = [Path(path) for path in ([inputs] if isinstance(inputs, str | os.PathLike) else inputs)]
    model = model if isinstance(model, Model) else Model(model, ensemble, device)
    sources, faults = list_sources(paths, split)
    for fault in faults:
        log.error("%s", fault)
    if not sources:
        return Summary(folder, 0, Counter(), Counter(), 0, tuple(faults))
    job = {
        "inputs": digest(sorted({str(path.resolve()) for path in paths}), split),
        "model": model.fingerprint(),
        "options": digest(format, tta, known_only, save_soft),
    }
    with claim(folder, job) as state, progress_bar() as bar:
        drawn = not complete if overlays is None else overlays
        writer, finished = writer_class(folder, model.classes, state / _JOURNAL, overlays=drawn), {}
        for source in bar.track(sources, description="Segmenting"):
            try:
                source_stamp = stamp(source.path)
                photo = None if writer.has(source.name, source_stamp) else read_image(source.path)
            except WildsegError as error:
                log.error("%s", error)
                faults.append(str(error))
                continue
            if photo is not None:
                evidence, size_hw = model.evidence(photo, tta=tta), photo.shape[:2]
                if save_soft:
                    write_soft(soft_path(folder, source.name), evidence, size_hw)
                scene = merge_evidence(
                    evidence, model.thresholds, size_hw, known_only=known_only, complete=complete
                )
                writer.add(source.name, source_stamp, replace(scene, image=photo))
            finished[source.name] = source.file_name
        if save_soft and finished:
            write_soft_index(folder, model.classes, model.thresholds, finished)
        return _finish(writer, finished, faults)


def ensemble(
    results: Sequence[PathLike], out: PathLike, *, mode: str = "mean", format: str = "coco"
) -> Summary:
    """Fuse the soft outputs that runs of `segment` saved for the same images. No network runs."""
    writer_class, folders = _writer_class(format), [Path(path) for path in results]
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
        writer = writer_class(Path(out), classes, state / _JOURNAL, overlays=False)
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
                    name, stamps, merge_evidence(fused, first.thresholds, sizes[0], complete=format == "vspw")
                )
        return _finish(writer, first.file_names, [])


def _writer_class(format: str) -> type[ResultsWriter]:
    if format not in _WRITERS:
        raise unknown_name("format", format, _WRITERS)
    return _WRITERS[format]


def _finish(writer: ResultsWriter, file_names: dict[str, str], faults: list[str]) -> Summary:
    if file_names:
        writer.write_index(file_names)
    classes = writer.classes
    counts = Counter(info["category_id"] for name in file_names for info in writer.segments_info(name))
    things, stuff = (
        +Counter({c.name: counts[c.id] for c in group}) for group in (classes.things, classes.stuff)
    )
    return Summary(writer.folder, len(file_names), things, stuff, counts[classes.unknown_id], tuple(faults))
