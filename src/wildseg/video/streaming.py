"""The scenes of whatever a user calls a video."""

import os
from collections.abc import Iterable, Iterator
from fractions import Fraction

from wildseg.core.scene import Scene
from wildseg.datasets.sources import Input, as_inputs, single_clip
from wildseg.media.arrays import AnyImage
from wildseg.media.live import LiveSource
from wildseg.support.errors import WildsegError
from wildseg.support.threads import prefetched
from wildseg.video.parser import Parsed, VideoParser

type Video = Input | Iterable[AnyImage | tuple[AnyImage, float]]


def stream_scenes(video: Video, fps: Fraction, parser: VideoParser) -> Iterator[Scene]:
    """Only files are read ahead. A damaged one raises after its last good frame."""
    if not isinstance(video, str | os.PathLike | int):
        for number, item in enumerate(video):
            yield parser.push(*item) if isinstance(item, tuple) else parser.push(item, float(number / fps))
        return
    faults: list[str] = []
    named = as_inputs(video)
    if isinstance(named, LiveSource):
        parsed: Iterable[Parsed] = map(parser.parse_live, named.frames(faults))
    else:
        parsed = parser.parse_recorded(prefetched(single_clip(named[0], fps).frames(faults)))
    yield from (each.scene for each in parsed)
    if faults:
        raise WildsegError(faults[0])
