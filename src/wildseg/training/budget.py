"""How far a run has come, by steps and by the clock."""

import time
from dataclasses import dataclass

from wildseg.support.errors import WildsegError
from wildseg.training.recipe import Schedule


class OutOfTime(WildsegError):
    pass


@dataclass
class Budget:
    schedule: Schedule
    started: float  # on the monotonic clock; moved back on resuming, by the time already spent
    reserve: float = 0.0  # seconds kept for the last scoring, calibration and saving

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
