"""Read a camera or a stream as it happens, and connect again after a break."""

import errno
import logging
import ssl
import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager, suppress
from fractions import Fraction
from functools import partial
from itertools import takewhile

import av
import cv2
import numpy as np
from av.container import InputContainer

from wildseg.media.backlog import without_backlog
from wildseg.media.display import DECODER_OPTIONS, Display
from wildseg.media.frames import DEFAULT_FPS, Frame
from wildseg.media.video_reader import FILE_FORMATS, read_frames
from wildseg.support.errors import WildsegError, reason

log = logging.getLogger(__name__)

SILENCE_SECONDS = 10.0  # after which a connection counts as broken
RETRY_SECONDS = 1.0
# No playlist, and no protocol that opens a file or listens on a port.
_STREAM_OPTIONS = {
    "format_whitelist": f"{FILE_FORMATS},rtsp,mpjpeg,h264,hevc",
    "protocol_whitelist": "http,https,httpproxy,tcp,tls",
    "analyzeduration": "1000000",  # microseconds
    "fpsprobesize": "0",
}
_SECURE_SCHEMES = ("https", "rtsps")

# Most pictures are dropped, so one is converted to RGB only when it is called.
type Picture = Callable[[], np.ndarray]


class _HasEnd(Exception):
    """The URL is that of a recording, which waits for its reader."""


def live_frames(
    address: int | str, label: str, faults: list[str], first: int, start: Fraction, stop: threading.Event
) -> Iterator[Frame]:
    """See `LiveSource.frames`."""
    connect = partial(_camera, address) if isinstance(address, int) else partial(_stream, address)
    began = None
    try:
        for number, image in enumerate(_through_breaks(connect, label, stop), first):
            now = Fraction(time.perf_counter_ns(), 10**9)
            began = began or now
            yield Frame.numbered(number, start + now - began, Fraction(1, DEFAULT_FPS), image)
    except _HasEnd:
        with _opened(str(address), label) as container:
            yield from takewhile(lambda _: not stop.is_set(), read_frames(container, label, faults, first))


def _through_breaks(
    connect: Callable[[str], Generator[Picture]], label: str, stop: threading.Event
) -> Iterator[np.ndarray]:
    """A source that has never worked is an error. One that has is tried until it works again."""
    has_worked = False
    is_broken = False
    while not stop.is_set():
        try:
            with closing(without_backlog(connect(label), stop)) as pictures:
                for picture in pictures:
                    image = picture()
                    if is_broken:
                        log.info("%s: connected again", label)
                    has_worked = True
                    is_broken = False
                    yield image
        except WildsegError as error:
            if not has_worked:
                raise
            if not is_broken:
                log.warning("%s; connecting again", error)
            is_broken = True
            time.sleep(RETRY_SECONDS)


def _camera(index: int, label: str) -> Generator[Picture]:
    """Through OpenCV, which numbers cameras on every system."""
    level = cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    camera = cv2.VideoCapture(index)
    cv2.utils.logging.setLogLevel(level)
    try:
        while (bgr := camera.read()[1]) is not None:
            yield partial(cv2.cvtColor, bgr, cv2.COLOR_BGR2RGB)
    finally:
        camera.release()
    raise WildsegError(f"{label}: gives no picture; it is absent, in use, or closed to this program")


def _stream(url: str, label: str) -> Generator[Picture]:
    with _opened(url, label) as container:
        # A fragmented MP4 states the length of its first part, but has no size.
        if container.duration and (container.format.name == "rtsp" or (container.size or 0) > 0):
            raise _HasEnd
        display = Display(container, label)
        # If even decoding is too slow, it goes on from the newest key frame.
        packets = without_backlog(
            _packets(container, display.stream),
            threading.Event(),
            supersedes=lambda packet: packet.is_keyframe,
            patience=None,  # the container must outlast the thread
        )
        with closing(packets):
            for packet in packets:
                with suppress(av.FFmpegError):  # as for a packet whose key frame came before we did
                    frames = display.stream.decode(packet)
                    yield from (partial(display.image, frame) for frame in frames if not frame.is_corrupt)
    raise WildsegError(f"{label}: the stream has ended")


def _packets(container: InputContainer, stream: av.VideoStream) -> Generator[av.Packet]:
    yield from container.demux(stream)


def _options(url: str) -> dict[str, str]:
    """PyAV warns of any that go unused."""
    options = dict(_STREAM_OPTIONS)
    if url.startswith("rtsp"):
        options["rtsp_transport"] = "tcp"
    if url.startswith(_SECURE_SCHEMES) and (authorities := ssl.get_default_verify_paths().cafile):
        options["ca_file"] = authorities  # FFmpeg's default is where its builder's system kept them
    return options


@contextmanager
def _opened(url: str, label: str) -> Iterator[InputContainer]:
    try:
        with av.open(
            url, "r", options=DECODER_OPTIONS, container_options=_options(url), timeout=SILENCE_SECONDS
        ) as container:
            yield container
        return
    except av.ExitError:
        cause = f"no answer for {SILENCE_SECONDS:g} s"
    except av.HTTPUnauthorizedError:
        cause = "the user name or password is missing or wrong"
    except av.InvalidDataError, ValueError:
        cause = "not a video stream (pages, photos and playlists, HLS among them, are not read)"
    except (av.FFmpegError, OSError) as error:
        cause = reason(error)
        if error.errno == errno.EIO and url.startswith(_SECURE_SCHEMES):  # FFmpeg says no more
            cause += "; if its certificate is self-signed, set SSL_CERT_FILE to a copy of that"
    # Out here, it has no link to FFmpeg's error, which quotes the URL.
    raise WildsegError(f"{label}: {cause}")
