"""A decoded frame as a player shows it: upright, with square pixels and ordinary colours."""

import av
import numpy as np
from av.video.reformatter import ColorTrc, VideoReformatter

from wildseg.media.tone_mapping import hlg_nits, pq_nits, tone_mapped
from wildseg.support.errors import WildsegError

MAX_FRAME_PIXELS = 8192 * 8192
DECODER_OPTIONS = {"max_pixels": str(MAX_FRAME_PIXELS)}
_HDR_CURVES = {int(ColorTrc.SMPTE2084): pq_nits, int(ColorTrc.ARIB_STD_B67): hlg_nits}


class Display:
    """Shows the main picture stream of a container. Errors call the video `name`."""

    def __init__(self, container: av.container.InputContainer, name: object) -> None:
        stream = container.streams.best("video")
        if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
            raise WildsegError(f"{name}: has no picture in a format that can be read")
        self.stream = stream
        self._name = name
        self._pixel_aspect = float(stream.sample_aspect_ratio or 1)
        self._converter = VideoReformatter()
        self._check_size(stream.codec_context.width, stream.codec_context.height)

    def image(self, frame: av.VideoFrame) -> np.ndarray:
        """(H, W, 3) uint8 RGB."""
        width = max(round(frame.width * self._pixel_aspect), 1)
        self._check_size(width, frame.height)
        to_nits = _HDR_CURVES.get(frame.color_trc)
        try:
            converted = self._converter.reformat(
                frame, width, frame.height, "rgb48le" if to_nits else "rgb24"
            )
        except (av.FFmpegError, OSError) as error:
            raise WildsegError(
                f"{self._name}: its colours cannot be converted to RGB ({frame.format.name} with colour "
                f"matrix {frame.colorspace} of H.273); save it with BT.709 colours"
            ) from error
        pixels = converted.to_ndarray()
        if to_nits:
            pixels = tone_mapped(to_nits(pixels))
        return np.ascontiguousarray(_upright(pixels, frame))

    def _check_size(self, width: int, height: int) -> None:
        if width * height > MAX_FRAME_PIXELS:
            raise WildsegError(f"{self._name}: its frames are past the limit of 8192x8192 pixels")


def _upright(pixels: np.ndarray, frame: av.VideoFrame) -> np.ndarray:
    """By the nearest of the eight turns and mirrorings. The matrix takes (x, y) to (ax + cy, bx + dy)."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return pixels
    a, b, _, c, d = np.frombuffer(matrix, np.int32)[:5].tolist()
    if abs(b) > abs(a):
        return pixels.swapaxes(0, 1)[:: _direction(b), :: _direction(c)]
    return pixels[:: _direction(d), :: _direction(a)]


def _direction(factor: int) -> int:
    return -1 if factor < 0 else 1
