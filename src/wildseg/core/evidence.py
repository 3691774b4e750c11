"""What a network hands to the merge: pixel probabilities and decided objects."""

from dataclasses import dataclass, fields, replace

import cv2
import numpy as np

from wildseg.core.boxes import box_area
from wildseg.core.classes import ClassTable
from wildseg.core.grids import WHOLE, stretch

UNKNOWN_INDEX = -1
THING_CHANNEL = 0
MASK_MARGIN = 1.25  # a mask's window is usually its object's box, grown by this factor


@dataclass(frozen=True, eq=False)
class PixelProbs:
    """Normalised class probabilities at reduced resolution.

    `probs` is (1 + S + 1, h, w) float32: any thing, the S stuff classes, then void.
    `extent_hw` is the share of the grid's height and width that the image covers; the rest is padding.
    """

    probs: np.ndarray
    extent_hw: tuple[float, float] = (1.0, 1.0)

    def __post_init__(self) -> None:
        if self.probs.ndim != 3 or len(self.probs) < 2:
            raise ValueError(f"probs must be (1 + S + 1, h, w), not {self.probs.shape}")

    @property
    def void_channel(self) -> int:
        return len(self.probs) - 1

    @property
    def stuff(self) -> np.ndarray:
        return self.probs[1:-1]

    @property
    def window_xyxy(self) -> np.ndarray:
        """What the grid spans, as shares of the image."""
        return np.array([0, 0, 1 / self.extent_hw[1], 1 / self.extent_hw[0]])

    def over_image(self, grid: np.ndarray, size_hw: tuple[int, ...]) -> np.ndarray:
        """An (h, w) grid that lies as the probabilities do, at `size_hw` over the image alone."""
        return stretch(grid, self.window_xyxy, WHOLE, (int(size_hw[0]), int(size_hw[1])))

    def unpadded(self, size_hw: tuple[int, ...] | None = None) -> np.ndarray:
        """(C, h, w) over the image alone, by default at the grid's own resolution."""
        height, width = size_hw or (np.multiply(self.probs.shape[1:], self.extent_hw).round().clip(min=1))
        return np.stack([self.over_image(channel, (height, width)) for channel in self.probs])

    def favouring_stuff(self, odds: float) -> PixelProbs:
        """With the odds of stuff, against thing and void, multiplied by `odds`, which may be infinite."""
        probs = self.probs + 1e-12
        probs[[THING_CHANNEL, self.void_channel]] /= odds
        return PixelProbs(probs / probs.sum(axis=0).clip(min=1e-12), self.extent_hw)

    def smoothed(self) -> PixelProbs:
        """Each cell averaged with its eight neighbours."""
        return PixelProbs(np.stack([cv2.blur(channel, (3, 3)) for channel in self.probs]), self.extent_hw)


@dataclass(frozen=True, eq=False)
class Objects:
    """The N objects that the decision accepted.

    Each mask is a small grid that spans its own window, so memory does not grow with the photo.
    """

    windows_xyxy: np.ndarray  # (N, 4), as shares of the image's width and height; may overhang it
    mask_probs: np.ndarray  # (N, m, m) float32
    class_indices: np.ndarray  # (N,): an index into the things, or UNKNOWN_INDEX
    scores: np.ndarray  # (N,) in 0..1
    embeddings: np.ndarray  # (N, D), unit length; comparable within one model only

    def __post_init__(self) -> None:
        if any(len(getattr(self, column.name)) != len(self) for column in fields(self)):
            raise ValueError("every field of Objects needs one row an object")

    @classmethod
    def none(cls) -> Objects:
        return cls(
            np.zeros((0, 4)),
            np.zeros((0, 1, 1), np.float32),
            np.zeros(0, int),
            np.zeros(0),
            np.zeros((0, 0), np.float32),
        )

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: np.ndarray | list[int]) -> Objects:
        return Objects(*(getattr(self, column.name)[rows] for column in fields(self)))

    def __add__(self, other: Objects) -> Objects:
        if not len(self) or not len(other):
            return self if len(self) else other
        return Objects(
            *(np.concatenate([getattr(self, c.name), getattr(other, c.name)]) for c in fields(self))
        )

    @property
    def is_unknown(self) -> np.ndarray:
        return self.class_indices == UNKNOWN_INDEX

    def boxes_xyxy(self) -> np.ndarray:
        """(N, 4) around the masks, as shares of the image."""
        boxes = np.array([cv2.boundingRect((mask >= 0.5).view(np.uint8)) for mask in self.mask_probs], float)
        corners, sides = np.hsplit(boxes.reshape(-1, 4) / self.mask_probs.shape[-1], 2)
        starts = self.windows_xyxy[:, :2]
        spans = self.windows_xyxy[:, 2:] - self.windows_xyxy[:, :2]
        return np.hstack([starts + corners * spans, starts + (corners + sides) * spans]).clip(0, 1)

    def areas(self) -> np.ndarray:
        """(N,), as shares of the image."""
        return box_area(self.windows_xyxy) * (self.mask_probs >= 0.5).mean(axis=(1, 2))


@dataclass(frozen=True, eq=False)
class Evidence:
    """A model's soft output for one image, with the classes that its channels and indices count."""

    pixels: PixelProbs
    objects: Objects
    classes: ClassTable
    finds_unknowns: bool  # if not, its silence is no vote against an unknown object
    # (N,) bool, if objects that fall just short were asked for: they can continue a track, and are no label.
    is_doubtful: np.ndarray | None = None

    def emptied(self) -> Evidence:
        """All void, on the same grid."""
        probs = np.zeros_like(self.pixels.probs)
        probs[self.pixels.void_channel] = 1
        return Evidence(replace(self.pixels, probs=probs), Objects.none(), self.classes, self.finds_unknowns)

    @property
    def is_sure(self) -> np.ndarray:
        return np.ones(len(self.objects), bool) if self.is_doubtful is None else ~self.is_doubtful
