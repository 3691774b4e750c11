"""Which part of each of the user's photos is the example of a new class."""

import logging
import os
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from wildseg.core.segment import Segment
from wildseg.media.arrays import AnyImage, as_photo
from wildseg.media.crops import crop, squared
from wildseg.media.images import ImageSource, as_mask
from wildseg.model.exemplars import TAUGHT_LIKENESS
from wildseg.model.model import Model
from wildseg.support.errors import WildsegError

log = logging.getLogger(__name__)

Box = Sequence[float]
_CANDIDATES = 6  # of a photo


class _Candidate(NamedTuple):
    crop: np.ndarray
    description: str


def boxed_examples(images: Sequence[AnyImage], boxes: Sequence[Box]) -> list[np.ndarray]:
    return [
        _boxed(as_photo(image), box, title)
        for image, box, title in zip(images, boxes, _titles(images), strict=True)
    ]


def masked_examples(images: Sequence[AnyImage], masks: Sequence[ImageSource]) -> list[np.ndarray]:
    return [
        _masked(as_photo(image), mask, title)
        for image, mask, title in zip(images, masks, _titles(images), strict=True)
    ]


def main_examples(images: Sequence[AnyImage], name: str, model: Model) -> list[np.ndarray]:
    """Each photo's main object, unless only another of its objects is like those of the other photos."""
    candidates = [_candidates(as_photo(image), name, model) for image in images]
    embeddings = [model.describe(squared([each.crop for each in listed])) for listed in candidates]
    crops = []
    for title, listed, choice in zip(_titles(images), candidates, agreeing(embeddings), strict=True):
        chosen = listed[choice or 0]
        if choice is None:
            log.warning(
                "%s: the example, %s, is unlike the others; --box can name one", title, chosen.description
            )
        else:
            log.info("%s: the example is %s", title, chosen.description)
        crops.append(chosen.crop)
    return crops


def agreeing(embeddings: Sequence[np.ndarray]) -> list[int | None]:
    """From each photo's candidates, (C, D) with the main one first: its choice, or None if none agrees.

    The pattern is the main object that has the best likenesses in all the photos.
    """
    mains = np.stack([each[0] for each in embeddings])
    pattern = mains[np.sum([(mains @ each.T).max(axis=1) for each in embeddings], axis=0).argmax()]
    choices: list[int | None] = []
    for likeness in (each @ pattern for each in embeddings):
        choice = 0 if likeness[0] >= TAUGHT_LIKENESS else int(likeness.argmax())
        choices.append(choice if likeness[choice] >= TAUGHT_LIKENESS else None)
    return choices


def _titles(images: Sequence[AnyImage]) -> list[str]:
    return [
        str(image) if isinstance(image, str | os.PathLike) else f"photo {number}"
        for number, image in enumerate(images, 1)
    ]


def _candidates(photo: np.ndarray, name: str, model: Model) -> list[_Candidate]:
    """The likeliest first."""
    height, width = photo.shape[:2]

    def prominence(segment: Segment) -> tuple[bool, float]:
        x, y, box_width, box_height = segment.bbox
        off_centre = np.hypot((x + box_width / 2) / width - 0.5, (y + box_height / 2) / height - 0.5)
        is_called_so = name.casefold() in (segment.name.casefold(), segment.guess)
        return is_called_so, segment.area * (1 - off_centre) ** 2 * (2 if segment.is_unknown else 1)

    objects = sorted(model.segment(photo).objects, key=prominence, reverse=True)[:_CANDIDATES]
    return [
        _Candidate(
            crop(photo, each.xyxy).copy(), f"the {each.name} object at {','.join(map(str, each.bbox))}"
        )
        for each in objects
    ] or [_Candidate(photo, "the whole photo, where no object was found")]


def _masked(photo: np.ndarray, source: ImageSource, title: str) -> np.ndarray:
    mask = as_mask(source)
    if mask.shape != photo.shape[:2]:
        raise WildsegError(
            f"{title} is {photo.shape[1]}x{photo.shape[0]}, but its mask is {mask.shape[1]}x{mask.shape[0]}"
        )
    if not mask.any():
        raise WildsegError(f"{title}: its mask is empty")
    return _boxed(photo, cv2.boundingRect(mask.view(np.uint8)), title)


def _boxed(photo: np.ndarray, box: Box, title: str) -> np.ndarray:
    height, width = photo.shape[:2]
    if (
        len(box) == 4
        and min(box[2:]) > 0
        and 0 <= box[0] <= width + 1 - box[2]
        and 0 <= box[1] <= height + 1 - box[3]
    ):
        return crop(photo, (box[0], box[1], box[0] + box[2], box[1] + box[3])).copy()
    raise WildsegError(
        f"{title}: the box {list(box)} is not an x, y, width and height within {width}x{height}"
    )
