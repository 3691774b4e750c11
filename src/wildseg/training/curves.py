"""Training curves: live in TensorBoard, and as a plot at the end."""

import time
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from wildseg.support.files import atomic

# "step", and values named "loss/..." or "held_out/..."
Point = dict[str, float]


class Curves:
    """With no folder, nothing is written: only one process of a run keeps curves."""

    def __init__(self, folder: Path | None, first_step: int) -> None:
        self._path = folder and folder / f"events.out.tfevents.{time.time_ns()}"
        # It hides the points that an interrupted run logged after its last checkpoint.
        self._start = Event(step=first_step + 1, session_log=SessionLog(status=SessionLog.START))

    def add(self, point: Point) -> None:
        """Not through SummaryWriter, whose thread prints tracebacks on a full disk."""
        if self._path:
            values = [Summary.Value(tag=name, simple_value=point[name]) for name in point.keys() - {"step"}]
            events = [] if self._path.exists() else [Event(file_version="brain.Event:2"), self._start]
            events.append(
                Event(wall_time=time.time(), step=int(point["step"]), summary=Summary(value=values))
            )
            self._path.parent.mkdir(exist_ok=True)
            with self._path.open("ab") as file:
                for event in events:
                    RecordWriter(file).write(event.SerializeToString())


def plot_curves(history: list[Point], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 4), layout="constrained")
    panels = {"loss/": "Training losses", "held_out/": "Held-out scores, known classes (%)"}
    for axes, (prefix, title) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        names = sorted({name for point in history for name in point if name.startswith(prefix)})
        for name in names:
            steps, values = zip(
                *((point["step"], point[name]) for point in history if name in point), strict=True
            )
            axes.plot(steps, values, marker="o" if len(steps) < 10 else None, label=name.removeprefix(prefix))
        axes.set(title=title, xlabel="step", ylim=(0, None))
        axes.grid(alpha=0.3)
        if names:
            axes.legend(fontsize="small", ncols=2)
    with atomic(path) as scratch:
        figure.savefig(scratch, format="png", dpi=110)
