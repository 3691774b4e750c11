"""Samples made ready for the network, in an order that depends only on the seed and the step."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from wildseg.datasets.labels import Labels, check_same_size, read_labels
from wildseg.datasets.samples import Sample
from wildseg.errors import WildsegError
from wildseg.inference.reading import Reader
from wildseg.media.images import read_image, upright_size_hw
from wildseg.networks.inputs import resized
from wildseg.networks.panoptic_fpn import Features
from wildseg.networks.quick.trunk import mirrored
from wildseg.openset.methods import View
from wildseg.scene import Scene
from wildseg.training.corpus import Corpus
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
    def __init__(self, corpus: Corpus, recipe: Recipe, reader: Reader, cache: FeatureCache | None) -> None:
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
            size_hw, targets = self._remembered(index)
            padded_width = targets.semantic.shape[1] * self.reader.network.label_stride
            # Cached features are mirrored with their padding, which must not end up on the left.
            flip = flip and padded_width == size_hw[1]
            return Example(
                View(index, flip, size_hw), targets.mirrored(padded_width) if flip else targets, None
            )
        sample, size = self.corpus.training[index], self.recipe.network.size
        if sampling.short_sides:
            size = replace(size, short_side=int(random.choice(sampling.short_sides)))
        labels = self.labels(sample)
        size_hw = size.fit_hw(*labels.scene.ids.shape)
        image = resized(read_image(sample.image_path), size_hw)
        if flip:
            image, labels = image.flip(1), _mirrored_labels(labels)
        return Example(View(index, flip, size_hw), self._targets(labels, size_hw), image)

    def features(self, example: Example) -> Features:
        if example.image is not None:
            return self.reader.trunk(example.image)
        features = self.plain_features(self.corpus.training[example.view.sample], example.view.size_hw)
        return mirrored(features) if example.view.mirrored else features

    def plain_features(self, sample: Sample, size_hw: tuple[int, int]) -> Features:
        """Of the image as it is, through the cache if there is one."""

        def compute() -> Features:
            return self.reader.trunk(resized(read_image(sample.image_path), size_hw))

        features = self.cache.get(sample.image_path, compute) if self.cache else compute()
        return {name: maps.to(self.reader.device) for name, maps in features.items()}

    def labels(self, sample: Sample) -> Labels:
        labels = read_labels(sample)
        check_same_size(sample, labels, upright_size_hw(sample.image_path))
        # With no stuff class, the background is unlabelled whatever the format.
        return labels if self.corpus.classes.stuff else replace(labels, labels_background=False)

    def batches(self, first_step: int, rank: int, processes: int) -> Iterator[list[Example]]:
        """This process's part of each step's batch, without end."""
        workers = self.recipe.sampling.loader_workers
        if workers is None:
            workers = 4 if self.reader.device.type == "cuda" else 0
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

    def _plain_targets(self, index: int) -> tuple[tuple[int, int], Targets]:
        labels = self.labels(self.corpus.training[index])
        size_hw = self.recipe.network.size.fit_hw(*labels.scene.ids.shape)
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


def _mirrored_labels(labels: Labels) -> Labels:
    width = labels.scene.ids.shape[1]
    segments = tuple(replace(s, bbox=(width - s.xyxy[2], *s.bbox[1:])) for s in labels.scene.segments)
    return replace(labels, scene=Scene(np.ascontiguousarray(labels.scene.ids[:, ::-1]), segments))
