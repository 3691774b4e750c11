"""`ensemble`: from the soft outputs that runs have saved to one results folder."""

from collections.abc import Sequence
from pathlib import Path

from wildseg.core.classes import ClassTable
from wildseg.core.evidence import Evidence
from wildseg.fusion.ensemble import MODES, fuse
from wildseg.fusion.merge import MergeOptions, merge_evidence
from wildseg.results.formats import folder_kind
from wildseg.results.photos import ResultsWriter
from wildseg.results.soft import SoftIndex, read_soft, read_soft_index, soft_path
from wildseg.segmenting.summary import Summary
from wildseg.support.errors import WildsegError, unknown_name
from wildseg.support.files import PathLike, digest, stamp
from wildseg.support.jobs import claim
from wildseg.support.progress import progress_bar


def ensemble(
    results: Sequence[PathLike], out: PathLike, *, mode: str = "mean", format: str = "coco"
) -> Summary:
    """Fuse the soft outputs that runs of `segment` saved for the same images. No network runs."""
    kind = folder_kind(format)
    folders = [Path(path) for path in results]
    if mode not in MODES:
        raise unknown_name("ensemble", mode, MODES)
    if not folders:
        raise WildsegError("an ensemble needs at least one run")
    first, *_ = indexes = [read_soft_index(folder) for folder in folders]
    for folder, index in zip(folders, indexes, strict=True):
        for name in sorted(first.file_names.keys() ^ index.file_names.keys()):
            raise WildsegError(f"{folder} and {folders[0]} differ in their images: only one has {name}")
    classes = ClassTable.union(index.classes for index in indexes)
    options = MergeOptions(complete=format == "vspw")
    job = {"inputs": digest([str(folder.resolve()) for folder in folders]), "options": digest(mode, format)}
    with claim(Path(out), job) as state, progress_bar() as bar:
        writer = ResultsWriter(kind(Path(out), classes), state, overlays=False)
        for name in bar.track(first.file_names, description="Fusing"):
            paths = [soft_path(folder, name) for folder in folders]
            stamps = digest([stamp(path) for path in paths])
            if not writer.has(name, stamps):
                evidence, size_hw = _fused(paths, indexes, classes, mode)
                writer.add(name, stamps, merge_evidence(evidence, first.thresholds, size_hw, options))
        entries = [writer.entry(*names) for names in first.file_names.items()]
        writer.write_objects(entries)
        writer.write_index(entries)
    summary = Summary(Path(out))
    summary.add_images(entries, classes)
    return summary


def _fused(
    paths: list[Path], indexes: list[SoftIndex], classes: ClassTable, mode: str
) -> tuple[Evidence, tuple[int, int]]:
    """One image's evidence, and its size."""
    read = [read_soft(path, index.classes) for path, index in zip(paths, indexes, strict=True)]
    by_run, sizes = zip(*read, strict=True)
    if len(set(sizes)) > 1:
        raise WildsegError(f"{paths[0]}: the runs saw images of different sizes under this name")
    return fuse(by_run, classes, mode), sizes[0]
