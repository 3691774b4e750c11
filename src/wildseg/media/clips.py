"""Videos as timed frames: a file, or a list of images."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Protocol

from wildseg.media.frames import DEFAULT_FPS, Frame
from wildseg.media.images import read_image
from wildseg.support.errors import WildsegError
from wildseg.support.files import digest, stamp

VIDEO_SUFFIXES = {
    ".3gp", ".avi", ".flv", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".ogv", ".ts",
    ".webm", ".wmv",
}  # fmt: skip


class Clip(Protocol):
    @property
    def path(self) -> Path: ...

    def stamp(self) -> str:
        """Changes when the frames or their times do."""

    def files_by_frame(self) -> dict[str, Path]:
        """By the frame's name; a file that holds them all has the empty name."""

    def seconds(self) -> float | None:
        """How long it claims to be."""

    def frames(self, faults: list[str], first: int = 0) -> Iterator[Frame]:
        """Every frame that can be read, from number `first` on. What cannot adds a line to `faults`."""


@dataclass(frozen=True)
class ImageClip:
    path: Path
    files: Sequence[Path]
    names: Sequence[str]
    fps: Fraction

    def stamp(self) -> str:
        return digest([file.exists() and stamp(file) for file in self.files], self.fps)

    def files_by_frame(self) -> dict[str, Path]:
        return dict(zip(self.names, self.files, strict=True))

    def seconds(self) -> float:
        return float(len(self.files) / self.fps)

    def frames(self, faults: list[str], first: int = 0) -> Iterator[Frame]:
        listed = enumerate(zip(self.files, self.names, strict=True))
        for number, (file, name) in itertools.islice(listed, first, None):
            try:
                yield Frame(number, name, file.name, number / self.fps, 1 / self.fps, read_image(file))
            except WildsegError as error:
                faults.append(str(error))


def open_clip(path: Path) -> Clip:
    from wildseg.media.video_reader import VideoFile  # photos need no PyAV

    return VideoFile(path)


def frame_rate(fps: float | Fraction | str | None) -> Fraction:
    """From a number, or text such as "30000/1001"."""
    try:
        rate = Fraction(DEFAULT_FPS if fps is None else fps).limit_denominator(100_000)
    except ValueError, ZeroDivisionError, OverflowError:
        rate = Fraction(0)
    if not 0.001 <= rate <= 10_000:
        raise WildsegError(f"the frame rate must be between 0.001 and 10,000, not {fps}")
    return rate
