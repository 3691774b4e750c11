"""Kills, interrupts, full disks and rival runs, against real processes."""

import json
import multiprocessing
import os
import signal
import sys
import time

import numpy as np
import pytest
from PIL import Image
from toys import write_shapes
from videos import write_video

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="forks, and limits the size of files")

# What a command's result is made of. A model's JSON also holds the time that it took.
RESULTS = ("panoptic.json", "*.png", "*.jpg", "*.csv", "*.safetensors", "recycling.json")


def run_command(arguments, log, file_bytes):
    import resource

    from wildseg.cli.app import main

    class Log:  # a pipe, which no limit on files can cut short
        write, flush, isatty = staticmethod(log.send), staticmethod(lambda: None), staticmethod(lambda: False)

    sys.argv, sys.stdout, sys.stderr = ["wildseg", *map(str, arguments)], Log, Log
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if file_bytes:
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_bytes, file_bytes))
    main()


class Run:
    """Forked from a process that has imported torch, which spares each run several seconds."""

    context = multiprocessing.get_context("forkserver" if sys.platform == "linux" else None)

    def __init__(self, command, out, file_bytes=None):
        self.context.set_forkserver_preload(
            [
                "wildseg.training.recycling.loop",
                "transformers.models.dinov2.modeling_dinov2",
                "matplotlib.figure",
                "pytest",
            ]
        )
        self._log, theirs = self.context.Pipe(duplex=False)
        self.process = self.context.Process(
            target=run_command, args=([*command, "--out", out], theirs, file_bytes)
        )
        self.process.start()
        theirs.close()

    def finish(self):
        lines = []
        try:
            while True:
                lines.append(self._log.recv())
        except EOFError, OSError:
            self.process.join()
        return self.process.exitcode, "".join(lines)


def results(out):
    paths = (path for pattern in RESULTS for path in out.rglob(pattern))
    return {
        path.relative_to(out): path.read_bytes()
        for path in paths
        if ".wildseg" not in path.parts and path.name != "curves.png"
    }


def finished_work(out):
    """Files that a rerun has no reason to write again, with their times."""
    journal = out / ".wildseg/journal.jsonl"
    lines = journal.read_text().splitlines() if journal.exists() else []
    photos = [out / "panoptic" / f"{json.loads(line)['name']}.png" for line in lines if line.endswith('"}')]
    models = [path.with_name("model.safetensors") for path in out.rglob("model.json")]
    return {path: path.stat().st_mtime_ns for path in (*photos, *models)}


@pytest.fixture(scope="module", params=["segment", "train", "recycle"])
def job(request, tmp_path_factory, toy_model, recipe):
    """A command, its results when nothing goes wrong, and how long that takes."""
    folder = tmp_path_factory.mktemp(request.param)
    data = write_shapes(folder / "data", images=8, seed=3)
    footage = write_shapes(folder / "footage", images=4, seed=4) / "images"
    clip = write_video(folder / "clip.mp4", [np.asarray(Image.open(footage / "1.png"))] * 20)
    learning = [data / "panoptic.json", "--recipe", recipe, "--set=schedule.checkpoint_seconds=0"]
    command = {
        "segment": ["segment", data / "images", clip, "--model", toy_model],
        "train": ["train", *learning, "--steps", 6],
        "recycle": ["recycle", *learning, "--steps", 2, "--rounds", 1, "--unlabelled", footage],
    }[request.param]
    run, began = Run(command, folder / "out"), time.monotonic()
    assert run.finish()[0] == 0
    return command, results(folder / "out"), time.monotonic() - began


def test_kills_at_random_moments_lose_nothing_finished(tmp_path, job):
    command, expected, seconds = job
    random, kept, stops = np.random.default_rng(int(os.environ.get("WILDSEG_TEST_SEED", 0))), {}, 0
    for stop in (signal.SIGKILL, signal.SIGKILL, signal.SIGINT, signal.SIGKILL):
        run = Run(command, tmp_path)
        time.sleep(seconds * random.uniform(0.2, 0.6))
        if run.process.is_alive():
            os.kill(run.process.pid, stop)
        status, log = run.finish()
        stops += status != 0
        assert "error:" not in log
        assert kept.items() <= (kept := finished_work(tmp_path)).items()
    assert stops and Run(command, tmp_path).finish()[0] == 0
    assert kept.items() <= finished_work(tmp_path).items()
    assert results(tmp_path) == expected and not list(tmp_path.rglob("*.wildseg-partial"))


def test_a_full_disk_gives_one_line_and_the_rerun_is_right(tmp_path, job):
    command, expected, _ = job
    for file_bytes in (60, 3000, 8000):
        status, log = Run(command, tmp_path, file_bytes).finish()
        assert status == 1 and "File too large" in log.splitlines()[-1] and "Traceback" not in log, log
    assert Run(command, tmp_path).finish()[0] == 0
    assert results(tmp_path) == expected


def test_two_runs_on_one_folder_leave_it_whole(tmp_path, job):
    command, expected, _ = job
    runs = [Run(command, tmp_path) for _ in range(2)]
    (won, _), (lost, log) = sorted(run.finish() for run in runs)
    assert won == 0 and (lost == 0 or "another run is writing there" in log), log
    assert results(tmp_path) == expected
