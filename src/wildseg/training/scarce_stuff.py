"""Fit the quick network's discriminant, if its stuff classes have few images each."""

import itertools
from collections.abc import Callable

import numpy as np
import torch
from torch.nn import functional

from wildseg.networks.quick.network import TOKEN_SCALE, QuickNetwork
from wildseg.networks.quick.trunk import TOKEN_STRIDE
from wildseg.training.examples import Examples

_PLENTY = 30  # images of the median class: the trained head then does as well, and has finer outlines
_MAX_IMAGES = 600


@torch.no_grad()
def fit_discriminant(examples: Examples, in_time: Callable[[], bool]) -> None:
    network, corpus = examples.reader.network, examples.corpus
    if not isinstance(network, QuickNetwork) or network.discriminant is None:
        return
    (width, classes), step = network.discriminant.weight.shape, TOKEN_STRIDE // network.label_stride
    images, totals, sums, products = (
        torch.zeros(shape, device=examples.reader.device)
        for shape in (classes, classes, (classes, width), (width, width))
    )
    shuffled = np.random.default_rng(examples.recipe.seed).permutation(len(corpus.training)).tolist()
    with_stuff = (i for i in shuffled if any(not a.category.isthing for a in corpus.training[i].annotations))
    for index in itertools.islice(with_stuff, _MAX_IMAGES):
        if not in_time():  # a part of the images would leave classes out
            return
        example = examples.example((index, 0))
        channels = (
            example.targets.semantic[step // 2 :: 2 * step, step // 2 :: 2 * step].to(sums.device).long()
        )
        is_stuff = (channels > 0) & (channels <= classes)
        tokens = TOKEN_SCALE * examples.features(example)["tokens"][::2, ::2][is_stuff].float()
        members = functional.one_hot(channels[is_stuff] - 1, classes).float()  # (P, S)
        members /= members.sum(dim=0).clamp(min=1).sqrt()  # a large region counts for less than its area
        images += members.any(dim=0)
        totals += members.sum(dim=0)
        sums += members.T @ tokens
        products += (tokens.T * members.sum(dim=1)) @ tokens
        if images.median() >= _PLENTY:
            return
    if images.any():
        network.discriminant.fit(totals, sums, products)
