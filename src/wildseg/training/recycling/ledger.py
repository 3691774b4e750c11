"""What a run of `recycle` has done so far, and how its time is shared out."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wildseg.support.files import read_json, write_json

REPORT_FILE = "recycling.json"


@dataclass(frozen=True)
class RoundScore:
    round: int  # 0 is training on the labels alone
    model: str  # "member-N", or "teacher": the round's members together, in all their views
    metric: str  # "mIoU" or "PQ"
    score: float
    selection_score: float  # what decides, as between the checkpoints of `train`
    pseudo_labelled: int  # images that it was trained on
    is_kept: bool = False
    image_scores: Sequence[float] = ()  # the selection score of each held-out image


@dataclass(frozen=True)
class Recycled:
    """`faults` has a line for each unlabelled file that could not be read."""

    folder: Path
    scores: tuple[RoundScore, ...]
    faults: tuple[str, ...]


class Ledger:
    """Each process keeps its own clock; only the first writes it down."""

    def __init__(self, path: Path, minutes: float | None, started: float, *, is_writer: bool) -> None:
        self._path = path
        self._is_writer = is_writer
        self.seconds = 60 * minutes if minutes else math.inf
        self.notes: dict[str, Any] = read_json(path) if path.exists() else {"spent": 0.0}
        self._started = started - self.notes["spent"]

    @property
    def spent(self) -> float:
        return time.monotonic() - self._started

    @property
    def left(self) -> float:
        return self.seconds - self.spent

    def charge_up_to(self, spent: float) -> None:
        """Counts the time that a stage used before it was interrupted."""
        self._started -= max(spent - self.spent, 0)

    def write(self, **notes: Any) -> None:
        self.notes |= notes | {"spent": self.spent}
        if self._is_writer:
            write_json(self._path, self.notes)
