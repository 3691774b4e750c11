"""Random changes to an image and its labels, for networks whose features are computed live."""

from dataclasses import replace

import numpy as np
from torch import Tensor
from torchvision.transforms.v2 import functional

from wildseg.datasets.labels import Labels
from wildseg.networks.inputs import resized
from wildseg.training.recipe import Recipe

_MAX_CLASS_SHARE = 0.75  # of a crop's labelled pixels
_CROP_DRAWS = 10


def augment(
    image: np.ndarray, labels: Labels, recipe: Recipe, flip: bool, random: np.random.Generator
) -> tuple[Tensor, Labels]:
    """An (h, w, 3) uint8 image, and labels of that size."""
    sampling, size = recipe.sampling, recipe.network.size
    if sampling.short_sides:
        size = replace(size, short_side=int(random.choice(sampling.short_sides)))
    scale = (
        random.uniform(min(sampling.scale_range), max(sampling.scale_range)) if sampling.scale_range else 1.0
    )
    size_hw = size.fit_hw(image.shape, scale)
    pixels, labels = resized(image, size_hw), labels.resized(size_hw)
    if crop := sampling.crop or recipe.network.crop:
        region = _draw_crop(labels, crop, random)
        pixels, labels = pixels[region], labels.cropped(region)
    if flip:
        pixels, labels = pixels.flip(1), labels.mirrored()
    return _jittered(pixels, random) if sampling.colour_jitter else pixels, labels


def _draw_crop(labels: Labels, side: int, random: np.random.Generator) -> tuple[slice, slice]:
    """Draws again while one class fills most of the crop."""
    classes = labels.scene.class_map(sorted({segment.category for segment in labels.scene.segments}))
    for _ in range(_CROP_DRAWS):
        top, left = (int(random.integers(max(length - side, 0) + 1)) for length in classes.shape)
        region = slice(top, top + side), slice(left, left + side)
        areas = np.bincount(classes[region].ravel())[1:]
        if areas.max(initial=0) < _MAX_CLASS_SHARE * areas.sum():
            break
    return region


def _jittered(image: Tensor, random: np.random.Generator) -> Tensor:
    channels_first = image.permute(2, 0, 1)
    for change, low, high in (
        (functional.adjust_brightness, 0.875, 1.125),
        (functional.adjust_contrast, 0.5, 1.5),
        (functional.adjust_saturation, 0.5, 1.5),
        (functional.adjust_hue, -0.1, 0.1),
    ):
        if random.random() < 0.5:
            channels_first = change(channels_first, random.uniform(low, high))
    return channels_first.permute(1, 2, 0)
