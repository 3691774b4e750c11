"""From the user's click or box to an object's outline."""

import threading
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from wildseg.discovery.catalogue import Picture
from wildseg.discovery.reviewing.outlines import Prompt, Rings, traced, without_specks
from wildseg.discovery.reviewing.sources import Sources
from wildseg.support.errors import WildsegError

SAM = "facebook/sam2.1-hiera-tiny"
_SIDE = 2048


class Outliner:
    """SAM takes seconds to look at a picture, and then answers each prompt at once."""

    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._lock = threading.Lock()
        self._seen_name: str | None = None
        self._seen: Any = None
        self._size_wh = (0, 0)

    def outline(self, picture: Picture, prompt: Prompt) -> Rings:
        """An empty prompt only has the picture looked at, ahead of need."""
        with self._lock:
            if picture.name != self._seen_name:
                self._look_at(picture)
            if prompt == Prompt():
                return []
            clicks = np.array([(click.x, click.y, click.is_inside) for click in prompt.clicks]).reshape(-1, 3)
            logits = self._sam.prompted(self._seen, np.array(prompt.box_xyxy).reshape(-1, 4), clicks)
            mask = cv2.resize(logits, self._size_wh) > 0
        if not mask.any():
            raise WildsegError("no object was found there; try a box around it")
        return without_specks(traced(mask, np.divide(picture.entry["size_hw"], mask.shape)[::-1]))

    def _look_at(self, picture: Picture) -> None:
        image = self._sources.image(picture, _SIDE)
        if image is None:
            raise WildsegError("an object cannot be added here: the source has moved or changed")
        self._seen = self._sam.embed(image)
        self._seen_name = picture.name
        self._size_wh = image.shape[1], image.shape[0]

    @cached_property
    def _sam(self) -> Any:
        from wildseg.networks.frozen.sam import SamRefiner  # torch takes seconds
        from wildseg.runtime.devices import choose_device

        return SamRefiner(SAM, choose_device())
