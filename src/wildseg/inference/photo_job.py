"""Photos, from their files to their results."""

from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import numpy as np
from rich.progress import Progress

from wildseg.datasets.results import ResultsWriter
from wildseg.errors import WildsegError
from wildseg.evidence import Evidence
from wildseg.files import stamp
from wildseg.fusion.merge import MergeOptions, merge_evidence
from wildseg.inference.model import Model
from wildseg.inference.soft import soft_path, write_soft, write_soft_index
from wildseg.inference.sources import Source
from wildseg.inference.summary import Summary
from wildseg.media.images import read_image
from wildseg.prefetch import prefetched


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
) -> dict[str, str]:
    """The file names of those that finished, by output name."""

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

    # The next photo is decoded, and the last one drawn and written, while the network runs.
    finished, writing = {}, list[Future[None]]()
    with ThreadPoolExecutor(1) as scribe, closing(prefetched(map(read, sources), 1)) as photos:
        for source, loaded in zip(
            bar.track(sources, description="Segmenting") if sources else (), photos, strict=True
        ):
            if isinstance(loaded, WildsegError):
                summary.report(str(loaded))
                continue
            source_stamp, photo = loaded
            if photo is not None:
                evidence = model.evidence(photo, tta=tta)
                while writing:
                    writing.pop().result()
                writing.append(scribe.submit(write, source.name, source_stamp, photo, evidence))
            finished[source.name] = source.file_name
        while writing:
            writing.pop().result()
    if save_soft and finished:
        write_soft_index(summary.folder, model.classes, model.thresholds, finished)
    return finished
