"""Read a video file as a player shows it."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from wildseg.media.frames import DEFAULT_FPS, Frame
from wildseg.support.errors import WildsegError, reason
from wildseg.support.files import stamp

MAX_FRAME_PIXELS = 8192 * 8192
# Self-contained formats only, and no protocol: a playlist must not open other files or hosts.
_CONTAINER_OPTIONS = {
    "protocol_whitelist": "none",
    "format_whitelist": "mov,matroska,avi,mpegts,mpeg,mpegvideo,flv,asf,ogg",
}
_DECODER_OPTIONS = {"max_pixels": str(MAX_FRAME_PIXELS)}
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
            container = av.open(file, "r", options=_DECODER_OPTIONS, container_options=_CONTAINER_OPTIONS)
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
        """The frame that `frames` gave this time. If seeking misses it, the file is read from its start."""
        with open_video(self.path) as container, suppress(av.FFmpegError):
            stream = self._picture_stream(container)
            wanted = time + float(start_seconds(container))
            container.seek(int(wanted * av.time_base))
            found = next(
                (f for f in container.decode(stream) if f.time is None or f.time > wanted - _SAME_TIME), None
            )
            if found and found.time is not None and found.time < wanted + _SAME_TIME:
                return self._as_shown(found, stream, VideoReformatter())
        return next((frame.image for frame in self.frames([]) if frame.time > time - _SAME_TIME), None)

    def seconds(self) -> float | None:
        with open_video(self.path) as container:
            return float(_declared_seconds(container)) or None

    def frames(self, faults: list[str], first: int = 0) -> Iterator[Frame]:
        try:
            yield from self._frames(faults, first)
        except WildsegError as error:
            faults.append(str(error))

    def _frames(self, faults: list[str], first: int) -> Iterator[Frame]:
        with open_video(self.path) as container:
            stream = self._picture_stream(container)
            usual_duration = 1 / exact(stream.guessed_rate or DEFAULT_FPS)
            start = start_seconds(container)
            time = Fraction(-1)
            duration = Fraction(1)
            converter = VideoReformatter()
            tick = exact(stream.time_base or 1)
            for number, frame in enumerate(self._decoded(container, stream, faults)):
                stated = None if frame.pts is None else max(frame.pts * tick - start, Fraction(0))
                if stated is not None and stated <= time:  # joined recordings start their clock again
                    start = start - (time + duration - stated)
                    stated = None
                time = time + duration if stated is None else stated
                duration = frame.duration * tick or usual_duration
                if number >= first:
                    upright = self._as_shown(frame, stream, converter)
                    yield Frame(number, f"{number:08d}", f"{number:08d}.jpg", time, duration, upright)

    def _as_shown(
        self, frame: av.VideoFrame, stream: av.VideoStream, converter: VideoReformatter
    ) -> np.ndarray:
        width = max(round(frame.width * exact(stream.sample_aspect_ratio or 1)), 1)
        self._check_size(width, frame.height)
        pixels = converter.reformat(frame, width, frame.height, "rgb24").to_ndarray()
        return np.ascontiguousarray(np.rot90(pixels, round(frame.rotation / 90)))

    def _picture_stream(self, container: InputContainer) -> av.VideoStream:
        stream = container.streams.best("video")
        if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
            raise WildsegError(f"{self.path}: has no picture in a format that can be read")
        self._check_size(stream.codec_context.width, stream.codec_context.height)
        return stream

    def _check_size(self, width: int, height: int) -> None:
        if width * height > MAX_FRAME_PIXELS:
            raise WildsegError(f"{self.path}: its frames are past the limit of 8192x8192 pixels")

    def _decoded(
        self, container: InputContainer, stream: av.VideoStream, faults: list[str]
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
                        damaged = damaged + 1
                    frames += len(decoded)
                    yield from decoded
        except av.FFmpegError, OSError:
            damaged += 1
        if not frames:
            raise WildsegError(f"{self.path}: none of its frames can be read")
        declared = _declared_seconds(container)
        if end + max(_SLACK_SECONDS, longest_gap) < declared:
            faults.append(
                f"{self.path}: cut off after {frames:,} frames, "
                f"at {float(end):.1f} s of {float(declared):.1f} s"
            )
        elif damaged:
            faults.append(f"{self.path}: cut off or damaged; {frames:,} frames could be read")


def _declared_seconds(container: InputContainer) -> Fraction:
    if container.format.name == "avi" and container.streams.video:
        # FFmpeg shortens a cut-off AVI's duration to fit, but keeps its count of frames.
        stream = container.streams.video[0]
        return stream.frames * exact(stream.time_base or 0)
    return Fraction(container.duration or 0, av.time_base)
