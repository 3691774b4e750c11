"""One run of `segment`: its photos and videos are dealt out to the processes, and one index is written."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from rich.progress import Progress

from wildseg.datasets.sources import Source, Sources
from wildseg.media.clips import Clip
from wildseg.media.ignore_mask import IgnoreMisfit
from wildseg.model.model import Model
from wildseg.model.options import SceneOptions
from wildseg.results.folders import PanopticFolder
from wildseg.results.journal import Entry
from wildseg.results.objects import OBJECTS_FILE, track_rows
from wildseg.results.origins import note_present_videos, write_origins
from wildseg.results.photos import ResultsWriter
from wildseg.results.soft import write_soft_index
from wildseg.results.tables import Row
from wildseg.segmenting.photo_job import PhotoJob
from wildseg.segmenting.summary import Summary
from wildseg.segmenting.video_job import job_for
from wildseg.segmenting.video_results import Outcome
from wildseg.support.jobs import STATE_FOLDER, claim
from wildseg.support.processes import Team
from wildseg.support.progress import progress_bar


@dataclass(frozen=True, kw_only=True)
class Dispatch:
    model: Model
    options: SceneOptions
    results: PanopticFolder
    overlays: bool
    saves_soft: bool
    every_frame: bool
    team: Team

    def run(self, sources: Sources, job: dict[str, str]) -> Summary:
        """The first process gets the summary of them all."""
        folder = self.results.folder
        summary = Summary(folder)
        with ExitStack() as stack:
            if self.team.is_first:
                summary.report(*sources.faults)
                stack.enter_context(claim(folder, job))
                write_origins(folder, self.model.names, _files(sources))
            self.team.wait()  # the folder is ours
            bar = stack.enter_context(progress_bar(shown=self.team.is_first))
            writer = ResultsWriter(self.results, folder / STATE_FOLDER, overlays=self.overlays)
            entries = self._photos(sources.images, writer, summary, bar)
            videos = self._videos(sources.clips, summary, bar)
            others = self.team.gathered(summary)[1:]
            if not self.team.is_first:
                return Summary(folder)
            note_present_videos(folder, videos)
            if entries or videos or (folder / OBJECTS_FILE).exists():
                writer.write_objects(entries, (row for rows in videos.values() for row in rows))
            if videos and not self.results.has_extras:
                self.results.write_index(tuple)  # the classes lie beside the videos' folders
        for other in others:
            summary.add(other)
        return summary

    def _photos(
        self, sources: list[Source], writer: ResultsWriter, summary: Summary, bar: Progress
    ) -> list[Entry]:
        """The entries of all processes, in the order of the sources."""
        job = PhotoJob(self.model, self.options, writer, summary, self.saves_soft)
        own = job.run(self.team.own(sources), bar)
        summary.add_images(own, self.model.classes)
        by_name = {entry["name"]: entry for entry in self.team.joined(own)}
        entries = [by_name[source.name] for source in sources if source.name in by_name]
        if self.team.is_first:
            if self.saves_soft and entries:
                file_names = {entry["name"]: entry["image"]["file_name"] for entry in entries}
                write_soft_index(self.results.folder, self.model.classes, self.model.thresholds, file_names)
            writer.write_index(entries)
        return entries

    def _videos(self, clips: dict[str, Clip], summary: Summary, bar: Progress) -> dict[str, list[Row]]:
        """The rows of objects.csv for each video that has results, from all processes."""
        own = []
        for name, clip in self.team.own(list(clips.items())):
            outcome = self._video(name, clip, bar)
            summary.add_video(outcome.frames, outcome.tracks.values())
            summary.report(*outcome.faults)
            if outcome.frames:
                own.append((name, list(track_rows(_file_name(name, clip), outcome.tracks))))
        return dict(sorted(self.team.joined(own)))

    def _video(self, name: str, clip: Clip, bar: Progress) -> Outcome:
        folder = self.results.folder
        labels = replace(self.results, folder=folder / name)
        job = job_for(clip, labels, folder / STATE_FOLDER / "videos" / name, overlay=self.overlays)
        try:
            return job.run(self.model.parser(self.options, every_frame=self.every_frame), bar)
        except IgnoreMisfit as error:
            return Outcome(0, {}, [f"{clip.path}: {error}"])


def _file_name(name: str, clip: Clip) -> str:
    """That of its results folder, which no other video shares, with the suffix of its file."""
    return name + clip.path.suffix if "" in clip.files_by_frame() else name


def _files(sources: Sources) -> dict[str, Path]:
    frames = {
        f"{name}/{frame}": path
        for name, clip in sources.clips.items()
        for frame, path in clip.files_by_frame().items()
    }
    return {source.name: source.path for source in sources.images} | frames
