"""Training curves: live in TensorBoard, and as a plot at the end."""

from pathlib import Path

from torch.utils.tensorboard import SummaryWriter

from wildseg.files import atomic

# "step", and values named "loss/..." or "held_out/..."
Point = dict[str, float]


class Curves:
    """With no folder, nothing is written: only one process of a run keeps curves."""

    def __init__(self, folder: Path | None, first_step: int) -> None:
        self._folder, self._first_step = folder, first_step
        self._writer: SummaryWriter | None = None

    def add(self, point: Point) -> None:
        if self._folder:
            # Opened late, so that a run that fails at once leaves its folder free for another.
            self._writer = self._writer or SummaryWriter(
                self._folder, purge_step=self._first_step + 1, flush_secs=10
            )
            for name in point.keys() - {"step"}:
                self._writer.add_scalar(name, point[name], point["step"])

    def close(self) -> None:
        if self._writer:
            self._writer.close()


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
