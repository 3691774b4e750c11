"""The recipes of an ensemble's members."""

from dataclasses import replace

from wildseg.networks.config import SIZE_MULTIPLE
from wildseg.networks.family import family_of
from wildseg.training.corpus import Corpus
from wildseg.training.recipe import Recipe

_CROP_GROWTH = 1.2  # the paper pairs crops of 640 and 768
_HELD_OUT_SHARE = 0.1
_FEW_IMAGES = 30


def member_recipes(given: list[Recipe]) -> list[Recipe]:
    """A single recipe is joined by one that sees images larger. No two members share a seed."""
    first = given[0]
    # All are judged on the same held-out images, by their last weights: a best checkpoint is partly luck.
    validation = replace(first.validation, share=first.validation.share or _HELD_OUT_SHARE, rounds=1)
    recipes = given if len(given) > 1 else [first, _larger(first)]
    return [
        replace(recipe, seed=recipe.seed + place, validation=validation, classes=first.classes)
        for place, recipe in enumerate(recipes)
    ]


def suits_probe(corpus: Corpus, recipe: Recipe) -> bool:
    """A probe finds no objects, and it is from few labels that it does as well as a trained head."""
    is_semantic = not corpus.classes.things and len(corpus.classes.stuff) > 1
    return is_semantic and len(corpus.training) <= _FEW_IMAGES and family_of(recipe.network).has_frozen_trunk


def _larger(recipe: Recipe) -> Recipe:
    network = recipe.network
    sampling = recipe.sampling
    if family_of(network).has_frozen_trunk:  # its own size stays, so that both share their cached features
        return replace(
            recipe, sampling=replace(sampling, zooms=(*sampling.zooms, *[max(sampling.zooms)] * 2))
        )
    size = replace(network.size, short_side=round(network.size.short_side * _CROP_GROWTH))
    if network.crop and not recipe.start_from:  # a trained BEiT is bound to its crop
        crop = round(network.crop * _CROP_GROWTH / SIZE_MULTIPLE) * SIZE_MULTIPLE
        network = replace(network, crop=crop)
    return replace(recipe, network=replace(network, size=size))
