"""`segment`: from image files to a results folder."""

import logging
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from wildseg.classes import ClassTable
from wildseg.datasets.results import ClassIndexWriter, ResultsWriter
from wildseg.errors import WildsegError, unknown_name
from wildseg.files import PathLike, digest, stamp
from wildseg.inference.sources import list_sources
from wildseg.inference.store import DEFAULT_MODEL, WEIGHTS_FILE, find_model, read_spec
from wildseg.jobs import claim
from wildseg.media.images import read_image
from wildseg.progress import progress_bar

if TYPE_CHECKING:
    from wildseg.inference.model import Model

log = logging.getLogger(__name__)

_WRITERS = {"coco": ResultsWriter, "vspw": ClassIndexWriter}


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
    model: "PathLike | Model" = DEFAULT_MODEL,
    format: str = "coco",
    known_only: bool = False,
    overlays: bool | None = None,
    split: str = "val",
    device: str | None = None,
) -> Summary:
    """Segment images, folders of them or data sets into `out`. The same call resumes.

    `format` is "coco" (panoptic, with overlays by default) or "vspw" (a known class for every pixel).
    A faulty input is logged and listed in the summary; the others finish.
    """
    if format not in _WRITERS:
        raise unknown_name("format", format, _WRITERS)
    complete = format == "vspw"
    paths = [Path(path) for path in ([inputs] if isinstance(inputs, str | os.PathLike) else inputs)]
    folder, loaded = (
        (find_model(model), None) if isinstance(model, str | os.PathLike) else (model.folder, model)
    )
    spec = read_spec(folder)
    sources, faults = list_sources(paths, split)
    for fault in faults:
        log.error("%s", fault)
    if not sources:
        return _summary(Path(out), [], spec.classes, faults)
    job = {
        "inputs": digest(sorted({str(path.resolve()) for path in paths}), split),
        "model": digest(stamp(folder / WEIGHTS_FILE), (loaded or spec).thresholds, known_only),
        "format": format,
    }
    with claim(Path(out), job) as state, progress_bar() as bar:
        drawn = not complete if overlays is None else overlays
        writer = _WRITERS[format](Path(out), spec.classes, state / "journal.jsonl", overlays=drawn)
        finished = {}
        for source in bar.track(sources, description="Segmenting"):
            try:
                source_stamp = stamp(source.path)
                image = None if writer.has(source.name, source_stamp) else read_image(source.path)
            except WildsegError as error:
                log.error("%s", error)
                faults.append(str(error))
                continue
            if image is not None:
                loaded = loaded or _load(folder, device)
                scene = loaded.segment(image, known_only=known_only, complete=complete)
                writer.add(source.name, source_stamp, scene)
            finished[source.name] = source.file_name
        if finished:
            writer.write_index(finished)
    found = [[info["category_id"] for info in writer.segments_info(name)] for name in finished]
    return _summary(Path(out), found, spec.classes, faults)


def _load(folder: Path, device: str | None) -> "Model":
    from wildseg.inference.model import load  # torch takes seconds, so not before an image needs it

    return load(folder, device=device)


def _summary(folder: Path, category_ids: list[list[int]], classes: ClassTable, faults: list[str]) -> Summary:
    counts = Counter(category_id for image in category_ids for category_id in image)
    things, stuff = (
        +Counter({c.name: counts[c.id] for c in group}) for group in (classes.things, classes.stuff)
    )
    return Summary(folder, len(category_ids), things, stuff, counts[classes.unknown_id], tuple(faults))
