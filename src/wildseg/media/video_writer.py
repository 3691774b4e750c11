"""Write an MP4 that browsers play, with its source's timing and sound."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import cv2
from av.container import InputContainer, OutputContainer

from wildseg.media.frames import Frame
from wildseg.media.video_reader import exact, open_video, start_seconds
from wildseg.support.files import atomic

log = logging.getLogger(__name__)

_TICK = Fraction(1, 120_000)  # holds 24, 25, 30 and 60 frames a second exactly, and their 1000/1001 twins
_COPIED_SOUND = ("aac", "mp3")  # every browser plays these in MP4
_MAX_SIDE = 16384  # x264's
# With no B-frames, packets leave in the order of their frames, and so can be given their durations.
_ENCODER_OPTIONS = {"preset": "veryfast", "crf": "21", "bf": "0", "rc-lookahead": "5"}
_BT709 = 1


def write_video(path: Path, frames: Iterable[Frame], sound_source: Path | None = None) -> None:
    """Every frame takes the size of the first. An odd side gains a row or column, as H.264 needs."""
    with atomic(path) as scratch, ExitStack() as stack:
        source = stack.enter_context(open_video(sound_source)) if sound_source else None
        output = stack.enter_context(
            av.open(f"file:{scratch.resolve()}", "w", "mp4", container_options={"movflags": "+faststart"})
        )
        picture: _Picture | None = None
        for frame in frames:
            if picture is None:
                picture = _Picture(output, frame)
                sound = _sound_packets(source, output)
                waiting = next(sound, None)
            output.mux(picture.encode(frame))
            while waiting is not None and (waiting.pts or 0) * exact(waiting.time_base or 0) <= frame.time:
                output.mux(waiting)
                waiting = next(sound, None)
        assert picture is not None
        output.mux(picture.encode(None))
        while waiting is not None:
            output.mux(waiting)
            waiting = next(sound, None)


class _Picture:
    def __init__(self, output: OutputContainer, first: Frame) -> None:
        shrink = min(_MAX_SIDE / max(first.image.shape), 1)
        self._height, self._width = (max(int(side * shrink), 1) for side in first.image.shape[:2])
        rate = (1 / first.duration).limit_denominator(1001) or 1
        self._stream = output.add_stream("libx264", rate, _ENCODER_OPTIONS, time_base=_TICK)
        encoder = self._stream.codec_context
        encoder.width = self._width + self._width % 2
        encoder.height = self._height + self._height % 2
        encoder.pix_fmt = "yuv420p"
        encoder.time_base = _TICK
        encoder.thread_type = "AUTO"
        encoder.colorspace = encoder.color_primaries = encoder.color_trc = _BT709
        self._converter = av.video.reformatter.VideoReformatter()
        self._durations: dict[int | None, int] = {}
        self._last_tick = -1

    def encode(self, frame: Frame | None) -> list[av.Packet]:
        """None flushes the encoder."""
        packets = self._stream.encode(frame and self._converted(frame))
        for packet in packets:
            packet.duration = self._durations.pop(packet.pts)
        return packets

    def _converted(self, frame: Frame) -> av.VideoFrame:
        image: Any = frame.image
        if image.shape[:2] != (self._height, self._width):
            image = cv2.resize(image, (self._width, self._height), interpolation=cv2.INTER_AREA)
        image = cv2.copyMakeBorder(image, 0, self._height % 2, 0, self._width % 2, cv2.BORDER_REPLICATE)
        converted = self._converter.reformat(
            av.VideoFrame.from_numpy_buffer(image, "rgb24"),
            format="yuv420p",
            dst_colorspace="ITU709",
            dst_color_range="MPEG",
        )
        self._last_tick = max(round(frame.time / _TICK), self._last_tick + 1)
        converted.pts = self._last_tick
        converted.time_base = _TICK
        self._durations[converted.pts] = max(round(frame.duration / _TICK), 1)
        return converted


def _sound_packets(source: InputContainer | None, output: OutputContainer) -> Iterator[av.Packet]:
    """The source's main sound, for a new stream of `output`: copied if browsers play it, and else as AAC."""
    heard = source.streams.best("audio") if source else None
    if not source or not isinstance(heard, av.AudioStream):
        return
    if heard.codec_context is None or not heard.codec_context.sample_rate:
        log.warning("The overlay is silent: the video's sound is in a format that cannot be read")
        return
    offset = round(start_seconds(source) / exact(heard.time_base or 1))
    packets = _shifted(source, heard, offset)
    if heard.codec_context.codec.canonical_name in _COPIED_SOUND:
        copy = output.add_stream_from_template(heard)
        for packet in packets:
            packet.stream = copy
            yield packet
        return
    layout = "mono" if heard.codec_context.channels == 1 else "stereo"
    stream = output.add_stream("aac", 48_000, layout=layout)
    for packet in packets:
        with suppress(av.InvalidDataError):
            for samples in heard.decode(packet):
                yield from stream.encode(samples)
    yield from stream.encode(None)


def _shifted(source: InputContainer, stream: av.AudioStream, offset: int) -> Iterator[av.Packet]:
    """Packets whose times rise, as MP4 demands. A fault ends them; the picture's reader reports it."""
    last = None
    with suppress(av.FFmpegError):
        for packet in source.demux(stream):
            if packet.pts is not None and not packet.is_corrupt:
                if last is not None and packet.pts - offset <= last:  # the clock started again
                    offset = packet.pts - last - (packet.duration or 1)
                packet.pts = packet.dts = last = packet.pts - offset
                yield packet
