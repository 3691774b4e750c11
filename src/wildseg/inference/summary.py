"""What a run of `segment` tells its caller."""

import logging
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from wildseg.classes import Category

log = logging.getLogger(__name__)


@dataclass
class Summary:
    """What a run found: segments by class name, with a video's track counted once.

    `faults` has a line for each input that failed, in whole or in part.
    """

    folder: Path
    images: int = 0
    videos: int = 0
    frames: int = 0
    things: Counter[str] = field(default_factory=Counter)
    stuff: Counter[str] = field(default_factory=Counter)
    unknowns: int = 0
    faults: tuple[str, ...] = ()

    def count(self, category: Category) -> None:
        if category.is_unknown:
            self.unknowns += 1
        else:
            (self.things if category.isthing else self.stuff)[category.name] += 1

    def report(self, *faults: str) -> None:
        for fault in faults:
            log.error("%s", fault)
        self.faults += faults
