"""From the footage that the user names to a list of image files."""

import filecmp
import logging
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from PIL import Image

from wildseg.datasets.sources import Sources
from wildseg.media.clips import Clip
from wildseg.media.images import save_image
from wildseg.support.files import digest

log = logging.getLogger(__name__)

_LONG_SIDE = 1920  # of a saved frame: more than any view needs


def gather_images(
    sources: Sources,
    labelled: Sequence[Path],
    folder: Path,
    per_second: float,
    seconds: float,
    faults: list[str],
) -> list[Path]:
    """In a shuffled order, so that any first part is a fair sample. Videos' frames are saved in `folder`.

    A copy of a labelled image is left out: a held-out one would spoil the scores.
    """
    by_size = defaultdict(list)
    for path in labelled:
        by_size[path.stat().st_size].append(path)
    images = [
        source.path
        for source in sources.images
        if not source.path.exists()  # it is reported when it is read
        or not any(
            filecmp.cmp(source.path, twin, shallow=False) for twin in by_size[source.path.stat().st_size]
        )
    ]
    deadline = time.monotonic() + seconds
    for place, (name, clip) in enumerate(sources.clips.items()):
        share = (deadline - time.monotonic()) / (len(sources.clips) - place)
        images += _saved_frames(clip, folder / name, per_second, time.monotonic() + share, faults)
    return sorted((path.resolve() for path in images), key=lambda path: digest(path.parts[-2:]))


def _saved_frames(
    clip: Clip, folder: Path, per_second: float, deadline: float, faults: list[str]
) -> Iterator[Path]:
    last_slot = -1
    for frame in clip.frames(faults):
        if (slot := int(frame.time * per_second)) > last_slot:
            last_slot = slot
            image = Image.fromarray(frame.image)
            image.thumbnail((_LONG_SIDE, _LONG_SIDE))
            save_image(path := folder / f"{frame.name}.jpg", image, quality=95, subsampling=0)
            yield path
        if time.monotonic() > deadline:
            log.warning("%s: the time allows only its first %.0f s to be used", clip.path, frame.time)
            return
