"""Samples made ready for the network, in an order that depends only on the seed and the step."""

import itertools
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from wildseg.datasets.labels import Labels
from wildseg.datasets.samples import Sample
from wildseg.errors import WildsegError
from wildseg.inference.torch_reader import TorchBoxReader, TorchReader
from wildseg.media.images import read_image
from wildseg.networks.panoptic_fpn import Features
from wildseg.networks.quick.trunk import mirrored
from wildseg.openset.methods import View
from wildseg.training.augmentation import augment
from wildseg.training.corpus import Corpus, training_labels
from wildseg.training.feature_cache import FeatureCache
from wildseg.training.recipe import Recipe
from wildseg.training.targets import Targets, make_targets

_REMEMBERED_TARGETS = 2048  # about 0.3 MB each

# (index into the training samples, seed of its augmentation)
Draw = tuple[int, int]


@dataclass(frozen=True)
class Example:
    view: View
    targets: Targets
    image: Tensor | None  # (h, w, 3) uint8; None where the features go through the cache


class Examples(Dataset[Example | WildsegError]):
    def __init__(
        self, corpus: Corpus, recipe: Recipe, reader: TorchReader, cache: FeatureCache | None
    ) -> None:
        self.corpus, self.recipe, self.reader, self.cache = corpus, recipe, reader, cache
        self._remembered = lru_cache(_REMEMBERED_TARGETS)(self._plain_targets)

    def __getitem__(self, draw: Draw) -> Example | WildsegError:
        try:
            return self.example(draw)
        except WildsegError as error:  # raised in a worker, it would come back wrapped in a traceback
            return error

    def example(self, draw: Draw) -> Example:
        (index, seed), sampling = draw, self.recipe.sampling
        random = np.random.default_rng(seed)
        flip = sampling.flip and bool(random.random() < 0.5)
        if self.cache:
            # Each zoom costs an image one more pass of the trunk, which only small data can afford.
            is_zoomed = index < self.corpus.labelled <= sampling.zoom_images
            size_hw, targets = self._remembered(
                index, float(random.choice(sampling.zooms)) if is_zoomed else 1.0
            )
            padded_width = targets.semantic.shape[1] * self.reader.network.label_stride
            # Cached features are mirrored with their padding, which must not end up on the left.
            flip = flip and padded_width == size_hw[1]
            return Example(
                View(index, flip, size_hw), targets.mirrored(padded_width) if flip else targets, None
            )
        sample = self.corpus.training[index]
        image, labels = augment(read_image(sample.image_path), self.labels(sample), self.recipe, flip, random)
        size_hw = (image.shape[0], image.shape[1])
        return Example(View(index, flip, size_hw), self._targets(labels, size_hw), image)

    def features(self, example: Example) -> Features:
        if example.image is None:
            assert self.cache and isinstance(self.reader, TorchBoxReader)
            path = self.corpus.training[example.view.sample].image_path
            features = self.cache.features(self.reader, path, example.view.size_hw)
            return mirrored(features) if example.view.mirrored else features
        if isinstance(self.reader, TorchBoxReader):
            return self.reader.trunk(example.image)
        return {"image": example.image.to(self.reader.device)}

    def labels(self, sample: Sample) -> Labels:
        return training_labels(sample, self.corpus, self.recipe)

    def batches(self, first_step: int, rank: int, processes: int) -> Iterator[list[Example]]:
        """This process's part of each step's batch, without end."""
        workers = self.recipe.sampling.loader_workers
        if workers is None:
            workers = 4 if self.reader.device.type == "cuda" and sys.platform == "linux" else 0
        draws = batch_draws(self.corpus.epoch, self.recipe, first_step, rank, processes)
        context = "fork" if workers else None
        for batch in DataLoader(
            self, batch_sampler=draws, collate_fn=list, num_workers=workers, multiprocessing_context=context,
            generator=torch.Generator(),
        ):  # fmt: skip
            for example in batch:
                if isinstance(example, WildsegError):
                    raise example
            yield batch

    def _plain_targets(self, index: int, zoom: float) -> tuple[tuple[int, int], Targets]:
        labels = self.labels(self.corpus.training[index])
        size_hw = self.recipe.network.size.fit_hw(labels.scene.ids.shape, zoom)
        return size_hw, self._targets(labels, size_hw)

    def _targets(self, labels: Labels, size_hw: tuple[int, int]) -> Targets:
        return make_targets(labels, self.corpus.classes, size_hw, self.reader.network.label_stride)


def batch_draws(
    epoch: tuple[int, ...], recipe: Recipe, first_step: int, rank: int, processes: int
) -> Iterator[list[Draw]]:
    """Shuffled epochs, end to end, dealt out to the processes. Each process gets at least one image."""
    batch_size = max(recipe.schedule.batch_size, processes)

    @lru_cache(2)
    def shuffled(number: int) -> np.ndarray:
        return np.random.default_rng([recipe.seed, number]).permutation(epoch)

    for step in itertools.count(first_step):
        places = range(step * batch_size + rank, (step + 1) * batch_size, processes)
        yield [(int(shuffled(p // len(epoch))[p % len(epoch)]), (recipe.seed << 40) + p) for p in places]
