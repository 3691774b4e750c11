"""A camera or a network stream, as the user names it. No message or result shows more than its host."""

import os
import re
import threading
from collections.abc import Generator
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path

from wildseg.media.frames import Frame
from wildseg.support.errors import WildsegError
from wildseg.support.files import digest

SCHEMES = ("rtsp", "rtsps", "http", "https")
# One slash is enough: `Path` makes one of two, and that text must not be shown either.
_URL_START = re.compile(r"\s*[a-z][a-z0-9+]+:/", re.IGNORECASE)
_URL = re.compile(
    r"(?P<scheme>\w+)://(?:[^/?#]*@)?(?P<host>(?:[\w.-]+|\[[0-9a-fA-F:.]+\])(?::[0-9]+)?)(?P<path>[/?#][^@]*)?"
)
_SECRET_FIELD = re.compile(r"(pass\w*|pwd?|token|key|auth)=[^&]*", re.IGNORECASE)


@dataclass(frozen=True)
class LiveSource:
    """A `Clip` with no end."""

    address: int | str = field(repr=False)  # a camera's index, or the whole URL
    label: str  # for messages. Cameras take passwords in the path and the query too, so it has neither.
    identity: str = field(repr=False)  # tells a host's streams apart, and outlasts a new password

    @property
    def path(self) -> Path:
        """Its results are named as if it were this file."""
        return Path(re.sub(r"[^\w.]+", "-", self.label).strip("-."))

    def stamp(self) -> str:
        return digest(self.identity)

    def files_by_frame(self) -> dict[str, Path]:
        return {}

    def seconds(self) -> None:
        return None

    def frames(
        self,
        faults: list[str],
        first: int = 0,
        start: Fraction = Fraction(0),
        stop: threading.Event | None = None,
    ) -> Generator[Frame]:
        """The newest frame each time, until `stop` is set. They count from `first`, and from time `start`."""
        from wildseg.media.live_reader import live_frames  # photos need no PyAV

        try:
            yield from live_frames(self.address, self.label, faults, first, start, stop or threading.Event())
        except WildsegError as error:
            faults.append(str(error))


def live_source(given: object) -> LiveSource | None:
    """None unless it is a camera's index or a URL. A `Path` is neither, nor is the name of a file."""
    if isinstance(given, str) and re.fullmatch("[0-9]{1,2}", given) and not Path(given).exists():
        given = int(given)
    if isinstance(given, int):
        if not 0 <= given < 100:  # OpenCV takes the hundreds for a driver's number
            raise WildsegError(f"a camera's index must be from 0 to 99, not {given}")
        return LiveSource(given, f"camera {given}", f"camera {given}")
    return _stream(given.strip()) if isinstance(given, str) and _is_url(given) else None


def refuse_url(path: Path) -> None:
    """Where a file is wanted. "No such file" would quote the password."""
    if _is_url(path):
        raise WildsegError("a URL is read only as a video stream, by `segment` and `stream`, and as text")


def _is_url(given: str | Path) -> bool:
    return bool(_URL_START.match(str(given))) and not os.path.lexists(given)


def _stream(url: str) -> LiveSource:
    parts = _URL.fullmatch(url)
    if not parts:
        raise WildsegError(
            "a stream's URL must read scheme://user:password@host:port/path; "
            "write / ? # in the password as %2F %3F %23, and @ in the path as %40"
        )
    scheme = parts["scheme"].lower()
    if scheme not in SCHEMES:
        raise WildsegError(f"a stream's URL must start with one of {', '.join(SCHEMES)}, not {scheme}")
    label = f"{scheme}://{parts['host']}"
    return LiveSource(scheme + url[len(scheme) :], label, label + _SECRET_FIELD.sub("", parts["path"] or ""))
