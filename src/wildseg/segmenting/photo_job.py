"""Photos, from their files to their results."""

from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import numpy as np
from rich.progress import Progress

from wildseg.core.evidence import Evidence
from wildseg.datasets.sources import Source
from wildseg.fusion.merge import MergeOptions, merge_evidence
from wildseg.media.images import read_image
from wildseg.model.model import Model
from wildseg.results.journal import Entry
from wildseg.results.photos import ResultsWriter
from wildseg.results.soft import soft_path, write_soft
from wildseg.segmenting.summary import Summary
from wildseg.support.errors import WildsegError
from wildseg.support.files import stamp
from wildseg.support.threads import prefetched


def segment_photos(
    sources: list[Source],
    model: Model,
    writer: ResultsWriter,
    summary: Summary,
    bar: Progress,
    options: MergeOptions,
    *,
    tta: bool,
    save_soft: bool,
) -> list[Entry]:
    """The entries of those that finished."""

    def read(source: Source) -> tuple[str, np.ndarray | None] | WildsegError:
        try:
            source_stamp = stamp(source.path)
            return source_stamp, None if writer.has(source.name, source_stamp) else read_image(source.path)
        except WildsegError as error:
            return error

    def write(name: str, source_stamp: str, photo: np.ndarray, evidence: Evidence) -> None:
        size_hw = photo.shape[0], photo.shape[1]
        if save_soft:
            write_soft(soft_path(summary.folder, name), evidence, size_hw)
        scene = merge_evidence(evidence, model.thresholds, size_hw, options)
        writer.add(name, source_stamp, replace(scene, image=photo))

    def run(batch: list[tuple[str, str, np.ndarray]]) -> None:
        evidence = model.ensemble(tta).predict_each([photo for *_, photo in batch]) if batch else ()
        for item, seen in zip(batch, evidence, strict=True):
            while writing:
                writing.pop().result()
            writing.append(scribe.submit(write, *item, seen))
        batch.clear()

    # The next photo is decoded, and the last one drawn and written, while the network runs.
    finished = []
    waiting: list[tuple[str, str, np.ndarray]] = []
    writing: list[Future[None]] = []
    with ThreadPoolExecutor(1) as scribe, closing(prefetched(map(read, sources), 1)) as photos:
        for source, loaded in zip(
            bar.track(sources, description="Segmenting") if sources else (), photos, strict=True
        ):
            if isinstance(loaded, WildsegError):
                summary.report(str(loaded))
                continue
            finished.append(source)
            if loaded[1] is not None:
                waiting.append((source.name, loaded[0], loaded[1]))
                if len(waiting) == model.ensemble(tta).batch_size:
                    run(waiting)
        run(waiting)
        while writing:
            writing.pop().result()
    return [writer.entry(source.name, source.file_name) for source in finished]
