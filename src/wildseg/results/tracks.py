"""What is known of each of a video's segments over time, and tracks.csv."""

import csv
from dataclasses import dataclass
from pathlib import Path

from wildseg.core.classes import Category, ClassTable
from wildseg.results.journal import Entry
from wildseg.support.files import atomic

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
)
_FORMULA_MARKS = ("=", "+", "-", "@", "\t", "\r", "\n")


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

    @property
    def score(self) -> float:
        return round(self.score_sum / self.frames, 4)


class TrackTable:
    """A track's class follows its accumulated evidence, so the last that it had is the settled one."""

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
            row.frames, row.score_sum = row.frames + 1, row.score_sum + info["score"]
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
        segments = [info | {"category_id": self.rows[info["id"]].category.id} for info in entry["segments"]]
        return entry | {"segments": segments}

    def write(self, path: Path) -> None:
        """Objects only. The mark of UTF-8 is for spreadsheets."""
        with (
            atomic(path) as scratch,
            scratch.open("w", encoding="utf-8-sig", errors="replace", newline="") as file,
        ):
            table = csv.writer(file)
            table.writerow(_COLUMNS)
            table.writerows(
                (
                    id, _as_text(row.category.name), row.category.id, row.first_time, row.last_time,
                    row.frames, _as_text(f"{row.best_frame}.png"), row.best_time,
                    row.score,
                )
                for id, row in sorted(self.rows.items())
                if row.category.isthing
            )  # fmt: skip


def _as_text(name: str) -> str:
    """A spreadsheet would run it as a formula."""
    return f"'{name}" if name.startswith(_FORMULA_MARKS) else name
