"""The sizes and mirrorings in which a network sees a photo."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from wildseg.support.settings import Zoom


@dataclass(frozen=True)
class ImageView:
    scale: Zoom = 1.0
    is_mirrored: bool = False

    def of(self, photo: np.ndarray, fit: Callable[[np.ndarray, float], np.ndarray]) -> np.ndarray:
        return fit(np.ascontiguousarray(photo[:, ::-1]) if self.is_mirrored else photo, self.scale)


PLAIN_VIEWS = (ImageView(),)
# The plain size comes first, because the first view sets the resolution.
TTA_VIEWS = tuple(
    ImageView(side / 896, flip)
    for side in (896, 512, 640, 768, 1024, 1152, 1280, 1408)
    for flip in (False, True)
)
