"""objects.csv: a row for each object of a run's photos, and for each tracked object of its videos."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from wildseg.core.classes import ClassTable
from wildseg.core.segment import Segment
from wildseg.results.journal import Entry
from wildseg.results.tables import Row, write_table
from wildseg.results.tracks import TrackRow

OBJECTS_FILE = "objects.csv"
_COLUMNS = ("file_name", "segment_id", "class", "score", "guess", "guess_score")
_PLACE_COLUMNS = ("x", "y", "width", "height", "area")


def write_objects(folder: Path, rows: Iterable[Row]) -> None:
    write_table(folder / OBJECTS_FILE, _COLUMNS + _PLACE_COLUMNS, rows)


def photo_rows(entries: Iterable[Entry], classes: ClassTable) -> Iterator[Row]:
    for entry in entries:
        for info in entry["segments"]:
            if (segment := Segment.from_coco(info, classes)).isthing:
                yield *_row(entry["image"]["file_name"], segment), *segment.bbox, segment.area


def track_rows(file_name: str, tracks: Mapping[int, TrackRow]) -> Iterator[Row]:
    """A track has no one place."""
    for id, track in sorted(tracks.items()):
        if track.category.isthing:
            segment = Segment(
                id, track.category, track.score, guess=track.guess, guess_score=track.guess_score
            )
            yield *_row(file_name, segment), *(None for _ in _PLACE_COLUMNS)


def _row(file_name: str, segment: Segment) -> Row:
    guess_score = segment.guess_score if segment.guess else None
    return file_name, segment.id, segment.name, segment.score, segment.guess, guess_score
