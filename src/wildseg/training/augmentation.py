"""Random changes to an image and its labels, for networks whose features are computed live."""

from dataclasses import replace

import numpy as np
from torch import Tensor
from torchvision.transforms.v2 import ColorJitter, Compose, RandomApply

from wildseg.datasets.labels import Labels
from wildseg.training.recipe import Recipe

_MAX_CLASS_SHARE = 0.75  # of a crop's labelled pixels
_CROP_DRAWS = 10
# RandomPhotometricDistort would also swap the channels.
_COLOUR_JITTER = Compose(
    [
        RandomApply([ColorJitter(**{name: most})])
        for name, most in {"brightness": 0.125, "contrast": 0.5, "saturation": 0.5, "hue": 0.1}.items()
    ]
)


def augment(
    image: np.ndarray, labels: Labels, recipe: Recipe, flip: bool, random: np.random.Generator
) -> tuple[np.ndarray, Labels]:
    """An (h, w, 3) uint8 image, and labels of that size."""
    sampling = recipe.sampling
    size = recipe.network.size
    if sampling.short_sides:
        size = replace(size, short_side=int(random.choice(sampling.short_sides)))
    scale = (
        random.uniform(min(sampling.scale_range), max(sampling.scale_range)) if sampling.scale_range else 1.0
    )
    pixels = size.fit(image, scale)
    labels = labels.resized(pixels.shape[:2])
    if crop := sampling.crop or recipe.network.crop:
        region = _draw_crop(labels, crop, random)
        pixels = pixels[region]
        labels = labels.cropped(region)
    if flip:
        pixels = pixels[:, ::-1]
        labels = labels.mirrored()
    return np.ascontiguousarray(pixels), labels


def colour_jittered(image: Tensor) -> Tensor:
    """(h, w, 3) uint8. It draws from torch's generator, so it belongs to the step and not to the loader."""
    return _COLOUR_JITTER(image.permute(2, 0, 1)).permute(1, 2, 0)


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
