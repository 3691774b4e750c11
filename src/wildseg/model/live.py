"""A video's parser, with the choices that photos also have."""

from dataclasses import dataclass, replace

from wildseg.core.scene import Scene
from wildseg.core.selection import Selection
from wildseg.media.arrays import AnyImage, as_photo
from wildseg.video.parser import VideoParser


@dataclass(kw_only=True)
class LiveParser(VideoParser):
    """Everything is tracked, selected or not, so an object keeps its id through a dip in its score."""

    selection: Selection
    bgr: bool

    def push(self, frame: AnyImage, time: float) -> Scene:
        scene = super().push(as_photo(frame, bgr=self.bgr), time)
        return replace(scene, classes=self._classes).filter(where=self.selection)
