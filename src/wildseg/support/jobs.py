"""An output folder belongs to one job: the same job resumes in it, and any other is refused."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from wildseg.support.errors import WildsegError
from wildseg.support.files import SCRATCH_SUFFIX, read_json, visible_entries, write_json

STATE_FOLDER = ".wildseg"


@contextmanager
def claim(folder: Path, job: dict[str, str]) -> Iterator[Path]:
    """Hold `folder` for `job`, whose keys name what defines it. Yields a folder for the job's own state."""
    state = folder / STATE_FOLDER
    marker = state / "job.json"
    if folder.exists() and not folder.is_dir():
        raise WildsegError(f"{folder}: the output must be a folder, and this is a file")
    if not marker.exists() and visible_entries(folder):
        raise WildsegError(f"{folder}: already holds other files; choose a new or empty folder")
    with exclusive(state / "lock", f"{folder}: another run is writing there"):
        # A run that failed before it made anything leaves the folder free for another job.
        if marker.exists() and visible_entries(folder):
            earlier = read_json(marker)
            if differing := [key for key in job if earlier.get(key) != job[key]]:
                raise WildsegError(
                    f"{folder}: holds a run that differs in its {differing[0]}; choose a new folder"
                )
        else:
            write_json(marker, job)
        for leftover in folder.rglob(f".*{SCRATCH_SUFFIX}"):  # of a run that was killed
            leftover.unlink()
        yield state


@contextmanager
def exclusive(lock_path: Path, refusal: str) -> Iterator[None]:
    lock_path.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(lock_path, timeout=0).acquire()
    except Timeout as error:
        raise WildsegError(refusal) from error
    with lock:
        yield
