"""Photos, from their files to their results."""

from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
from rich.progress import Progress

from wildseg.core.evidence import Evidence
from wildseg.datasets.sources import Source
from wildseg.media.images import read_image
from wildseg.model.model import Model
from wildseg.model.options import SceneOptions
from wildseg.results.journal import Entry
from wildseg.results.photos import ResultsWriter
from wildseg.results.soft import soft_path, write_soft
from wildseg.segmenting.summary import Summary
from wildseg.support.errors import WildsegError
from wildseg.support.files import stamp
from wildseg.support.threads import prefetched


class _Photo(NamedTuple):
    source: Source
    stamp: str
    image: np.ndarray


@dataclass(frozen=True)
class PhotoJob:
    model: Model
    options: SceneOptions
    writer: ResultsWriter
    summary: Summary
    saves_soft: bool

    def run(self, sources: list[Source], bar: Progress) -> list[Entry]:
        """The entries of those that finished.

        The next photo is decoded, and the last one drawn and written, while the network runs.
        """
        failed: set[Source] = set()
        writing: Future[None] | None = None
        shown = bar.track(sources, description="Segmenting") if sources else ()
        with ThreadPoolExecutor(1) as scribe, closing(prefetched(map(self._read, sources), 1)) as outcomes:
            for photo, evidence in self._predicted(self._sound(zip(shown, outcomes, strict=True), failed)):
                if writing:
                    writing.result()
                writing = scribe.submit(self._write, photo, evidence)
            if writing:
                writing.result()
        return [self.writer.entry(each.name, each.file_name) for each in sources if each not in failed]

    def _read(self, source: Source) -> _Photo | Source | WildsegError:
        """The source itself if it is finished already."""
        try:
            source_stamp = stamp(source.path)
            if self.writer.has(source.name, source_stamp):
                return source
            image = read_image(source.path)
            if ignore := self.options.merge.ignore:
                ignore.check(image.shape[:2], source.path)
            return _Photo(source, source_stamp, image)
        except WildsegError as error:
            return error

    def _sound(self, outcomes: Iterable[tuple[Source, object]], failed: set[Source]) -> Iterator[_Photo]:
        for source, outcome in outcomes:
            if isinstance(outcome, WildsegError):
                self.summary.report(str(outcome))
                failed.add(source)
            elif isinstance(outcome, _Photo):
                yield outcome

    def _predicted(self, photos: Iterator[_Photo]) -> Iterator[tuple[_Photo, Evidence]]:
        for first in photos:  # a run with nothing left to do loads no network
            predictor = self.model.predictor(self.options)
            batch = [first, *islice(photos, predictor.batch_size - 1)]
            yield from zip(batch, predictor.predict_each([photo.image for photo in batch]), strict=True)

    def _write(self, photo: _Photo, evidence: Evidence) -> None:
        name = photo.source.name
        if self.saves_soft:
            write_soft(soft_path(self.summary.folder, name), evidence, photo.image.shape[:2])
        self.writer.add(name, photo.stamp, self.model.scene(photo.image, evidence, self.options))
