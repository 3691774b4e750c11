"""How a network's training draws its images, boxes and points."""

from dataclasses import dataclass

from wildseg.networks.config import Side
from wildseg.support.errors import WildsegError
from wildseg.support.settings import Count, Positive, Share, Zoom


@dataclass(frozen=True)
class Sampling:
    flip: bool = True
    short_sides: tuple[Side, ...] = ()  # drawn at random
    scale_range: tuple[Zoom, ...] = ()  # the least and greatest zoom
    zooms: tuple[Zoom, ...] = (1.0, 1.4)  # drawn at random; these can be cached
    zoom_images: Count = 100  # with more labelled images than this, there is no such zoom
    crop: Side | None = None  # by default the network's
    colour_jitter: bool = False
    skip_images_without_objects: bool = False
    balance_datasets: bool = True  # small data sets repeat more often
    unknown_repeats: Positive = 1  # in an epoch, of an image with an object labelled `unknown`
    class_balance: Share = 0.0  # a class's loss is weighted by its number of annotations, to minus this power
    proposals: Positive = 200
    proposal_pool: Positive = 600  # for each pyramid level, ahead of non-maximum suppression
    rois: Positive = 96
    masks: Positive = 8
    mask_jitter: Share | None = 0.1  # masks train on true boxes, moved by up to this; else on proposals
    loader_workers: Count | None = None  # threads; by default 4 with CUDA, and else none
    points: Positive = 12544  # Mask2Former: for each mask's loss

    def __post_init__(self) -> None:
        if not self.zooms:
            raise WildsegError("sampling.zooms needs at least one value; [1] turns zooming off")

    @property
    def changes_pixels(self) -> bool:
        """Whether an image differs from one epoch to the next, so that its features cannot be cached."""
        return bool(self.short_sides or self.scale_range or self.crop or self.colour_jitter)
