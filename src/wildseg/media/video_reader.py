"""Read a video file as a player shows it."""

import itertools
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from av.container import InputContainer

from wildseg.media.display import DECODER_OPTIONS, Display
from wildseg.media.frames import DEFAULT_FPS, Frame
from wildseg.support.errors import WildsegError, reason
from wildseg.support.files import stamp

# Self-contained formats only, and no protocol: a playlist must not open other files or hosts.
FILE_FORMATS = "mov,matroska,avi,mpegts,mpeg,mpegvideo,flv,asf,ogg"
_CONTAINER_OPTIONS = {"protocol_whitelist": "none", "format_whitelist": FILE_FORMATS}
_TIMED_BY_DECODING = ("avi", "asf")  # these do not store when a frame is shown
_JITTER_SECONDS = 1  # a time that falls back by less is only out of order
_SAME_TIME = 5e-5
_SLACK_SECONDS = Fraction(1, 4)  # between the length that a sound file declares and the length that it has


@contextmanager
def open_video(path: Path) -> Iterator[InputContainer]:
    try:
        file = path.open("rb")
    except OSError as error:
        raise WildsegError(f"{path}: {reason(error)}") from error
    with file:
        try:
            container = av.open(file, "r", options=DECODER_OPTIONS, container_options=_CONTAINER_OPTIONS)
        except (av.FFmpegError, OSError, ValueError) as error:
            raise WildsegError(
                f"{path}: not a video, or one that is cut off or damaged (playlists are not read)"
            ) from error
        with container:
            yield container


def exact(ratio: Any) -> Fraction:
    """PyAV has its own type for ratios."""
    return Fraction(ratio.numerator, ratio.denominator)


def start_seconds(container: InputContainer) -> Fraction:
    """Where its clock starts. Picture and sound are both counted from here."""
    return Fraction(container.start_time or 0, av.time_base)


@dataclass(frozen=True)
class VideoFile:
    path: Path

    def stamp(self) -> str:
        return stamp(self.path)

    def files_by_frame(self) -> dict[str, Path]:
        return {"": self.path}

    def image_at(self, time: float) -> np.ndarray | None:
        return next((image for _, image in self.images_from(time)), None)

    def images_from(self, time: float) -> Generator[tuple[float, np.ndarray]]:
        """Times and images, from the frame that `frames` gave this time."""
        earliest = time - _SAME_TIME
        with open_video(self.path) as container, suppress(av.FFmpegError):
            display = Display(container, self.path)
            container.seek(int((time + start_seconds(container)) * av.time_base))
            timed = _timed(container, display.stream, self.path, [])
            later = itertools.dropwhile(lambda each: each.time < earliest, timed)
            if (first := next(later, None)) and first.time < time + _SAME_TIME:
                for each in itertools.chain([first], later):
                    yield float(each.time), display.image(each.frame)
                return
        # The seek missed it.
        yield from ((float(frame.time), frame.image) for frame in self.frames([]) if frame.time > earliest)

    def seconds(self) -> float | None:
        with open_video(self.path) as container:
            return float(_declared_seconds(container)) or None

    def frames(self, faults: list[str], first: int = 0) -> Iterator[Frame]:
        try:
            with open_video(self.path) as container:
                yield from read_frames(container, self.path, faults, first)
        except WildsegError as error:
            faults.append(str(error))


def read_frames(container: InputContainer, name: object, faults: list[str], first: int) -> Iterator[Frame]:
    """As `Clip.frames`, of a video that has an end."""
    display = Display(container, name)
    timed = _timed(container, display.stream, name, faults)
    for number, (frame, time, duration) in itertools.islice(enumerate(timed), first, None):
        yield Frame.numbered(number, time, duration, display.image(frame))


class _Timed(NamedTuple):
    frame: av.VideoFrame
    time: Fraction
    duration: Fraction


def _timed(
    container: InputContainer, stream: av.VideoStream, name: object, faults: list[str]
) -> Iterator[_Timed]:
    """The times always rise."""
    start = start_seconds(container)
    time = Fraction(-1)
    duration = Fraction(1)
    for frame in _decoded(container, stream, name, faults):
        stated = _stated_seconds(frame, stream)
        if stated is not None and stated - start < time - _JITTER_SECONDS:
            start = stated - (time + duration)  # joined recordings start their clock again
        claimed = time if stated is None else max(stated - start, Fraction(0))
        time = claimed if claimed > time else time + duration
        duration = frame.duration * exact(stream.time_base or 1) or _usual_duration(stream)
        yield _Timed(frame, time, duration)


def _stated_seconds(frame: av.VideoFrame, stream: av.VideoStream) -> Fraction | None:
    tick = exact(stream.time_base or 1)
    if stream.container.format.name not in _TIMED_BY_DECODING:
        return None if frame.pts is None else frame.pts * tick
    # A frame has the time of the packet that pushed it out of the decoder, which holds a few back.
    delay = stream.codec_context.reorder_depth * _usual_duration(stream)
    return None if frame.dts is None else frame.dts * tick - delay


def _usual_duration(stream: av.VideoStream) -> Fraction:
    return 1 / exact(stream.guessed_rate or DEFAULT_FPS)


def _decoded(
    container: InputContainer, stream: av.VideoStream, name: object, faults: list[str]
) -> Iterator[av.VideoFrame]:
    """Goes on past a damaged packet. Most formats just end when cut off, so lengths are compared."""
    damaged = 0
    frames = 0
    end = Fraction(0)
    longest_gap = Fraction(0)
    try:
        for packet in container.demux():
            stamps = [each for each in (packet.pts, packet.dts) if each is not None]
            if stamps and packet.time_base:
                reached = (max(stamps) + (packet.duration or 0)) * exact(packet.time_base)
                longest_gap = max(longest_gap, end and reached - end)
                end = max(end, reached)
            if packet.stream is stream:
                try:
                    decoded = stream.decode(packet)
                    damaged += packet.is_corrupt or any(frame.is_corrupt for frame in decoded)
                except av.FFmpegError:
                    decoded = []
                    damaged += 1
                frames += len(decoded)
                yield from decoded
    except av.FFmpegError, OSError:
        damaged += 1
    declared = _declared_seconds(container)
    if not frames:
        faults.append(f"{name}: none of its frames can be read")
    elif end + max(_SLACK_SECONDS, longest_gap) < declared:
        faults.append(
            f"{name}: cut off after {frames:,} frames, at {float(end):.1f} s of {float(declared):.1f} s"
        )
    elif damaged:
        faults.append(f"{name}: cut off or damaged; {frames:,} frames could be read")


def _declared_seconds(container: InputContainer) -> Fraction:
    if container.format.name == "avi" and container.streams.video:
        # FFmpeg shortens a cut-off AVI's duration to fit, but keeps its count of frames.
        stream = container.streams.video[0]
        return stream.frames * exact(stream.time_base or 0)
    return Fraction(container.duration or 0, av.time_base)
