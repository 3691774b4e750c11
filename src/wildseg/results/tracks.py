"""What is known of each of a video's segments over time, and tracks.csv."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wildseg.core.classes import Category, ClassTable
from wildseg.results.journal import Entry
from wildseg.results.tables import write_table

TRACKS_FILE = "tracks.csv"
_COLUMNS = (
    "id",
    "class",
    "category_id",
    "first_time",
    "last_time",
    "frames",
    "best_frame",
    "best_time",
    "score",
    "guess",
    "guess_score",
)
_GUESS_FIELDS = ("guess", "guess_score")


@dataclass(slots=True)
class TrackRow:
    category: Category
    first_time: float
    last_time: float = 0.0
    frames: int = 0
    best_merit: float = -1.0
    best_frame: str = ""
    best_time: float = 0.0
    score_sum: float = 0.0
    guess: str | None = None
    guess_score: float = 0.0

    @property
    def score(self) -> float:
        return round(self.score_sum / self.frames, 4)


class TrackTable:
    """A track's class and guess follow its accumulated evidence, so the last that it had are settled."""

    def __init__(self, classes: ClassTable) -> None:
        self._classes = classes
        self.rows: dict[int, TrackRow] = {}

    def add(self, entry: Entry) -> None:
        time = entry["image"]["time"]
        height, width = entry["size_hw"]
        for info in entry["segments"]:
            category = self._classes.by_id[info["category_id"]]
            row = self.rows.setdefault(info["id"], TrackRow(category, time))
            row.category = category
            row.last_time = time
            row.guess = info.get("guess")
            row.guess_score = info.get("guess_score", 0.0)
            row.frames += 1
            row.score_sum += info["score"]
            x, y, box_width, box_height = info["bbox"]
            is_whole = x > 0 and y > 0 and x + box_width < width and y + box_height < height
            # Large, sure, not cut by the border, and seen by the network itself.
            selection_score = (
                info["score"] * info["area"] ** 0.5 * (1 + is_whole) * (1 + entry["image"]["key_frame"])
            )
            if selection_score > row.best_merit:
                row.best_merit = selection_score
                row.best_frame = entry["name"]
                row.best_time = time

    def settled(self, entry: Entry) -> Entry:
        return entry | {"segments": [self._settled(info) for info in entry["segments"]]}

    def write(self, path: Path) -> None:
        """Objects only."""
        rows = (
            (
                id, row.category.name, row.category.id, row.first_time, row.last_time, row.frames,
                f"{row.best_frame}.png", row.best_time, row.score, row.guess, row.guess_score or None,
            )
            for id, row in sorted(self.rows.items())
            if row.category.isthing
        )  # fmt: skip
        write_table(path, _COLUMNS, rows)

    def _settled(self, info: dict[str, Any]) -> dict[str, Any]:
        row = self.rows[info["id"]]
        kept = {name: value for name, value in info.items() if name not in _GUESS_FIELDS}
        guess = {"guess": row.guess, "guess_score": row.guess_score} if row.guess else {}
        return kept | {"category_id": row.category.id} | guess
