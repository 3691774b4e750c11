"""How far a run has come, by steps and by the clock."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

from wildseg.support.errors import WildsegError
from wildseg.training.recipe import Schedule


class OutOfTime(WildsegError):
    pass


@dataclass
class Budget:
    schedule: Schedule
    started: float  # on the monotonic clock; moved back on resuming, by the time already spent
    reserve: float = 0.0  # seconds kept for the last scoring, calibration and saving
    omissions: list[str] = field(default_factory=list)  # what the time or the data did not allow

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.started

    def progress(self, step: int) -> float:
        """From 0 to 1."""
        by_steps = step / self.schedule.steps if self.schedule.steps else 0.0
        if not self.schedule.minutes:
            return by_steps
        seconds = 60 * self.schedule.minutes
        return min(max(by_steps, self.elapsed / (seconds - min(self.reserve, 0.4 * seconds))), 1.0)

    def has(self, seconds: float) -> bool:
        return not self.schedule.minutes or self.elapsed + seconds < 60 * self.schedule.minutes

    def clock_for(self, stage: str, spare_seconds: float) -> Callable[[], bool]:
        """Tells a stage whether it may go on, and notes it if not."""

        def is_in_time() -> bool:
            if self.has(spare_seconds):
                return True
            if (line := f"The time ran out in {stage}") not in self.omissions:
                self.omissions.append(line)
            return False

        return is_in_time
