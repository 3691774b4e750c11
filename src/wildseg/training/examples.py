"""Samples made ready for the network, in an order that depends only on the seed and the step."""

import itertools
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch

from wildseg.datasets.labels import Labels
from wildseg.media.images import read_image
from wildseg.media.resizing import resize
from wildseg.methods.supervision import SampleView
from wildseg.networks.network import Features, Network
from wildseg.networks.targets import Targets, make_targets
from wildseg.runtime.graph import Runner
from wildseg.support.processes import Team
from wildseg.support.threads import mapped
from wildseg.training.augmentation import augment, colour_jittered
from wildseg.training.corpus import Corpus, training_labels
from wildseg.training.feature_cache import CachedRunner
from wildseg.training.recipe import Recipe

_REMEMBERED_TARGETS = 512  # about 0.3 MB each
_GPU_WORKERS = 4

# (index into the training samples, seed of its augmentation)
Draw = tuple[int, int]


@dataclass(frozen=True)
class Example:
    view: SampleView
    targets: Targets
    image: np.ndarray | None  # (h, w, 3) uint8; None where the features go through the cache


class Examples:
    def __init__(
        self, corpus: Corpus, recipe: Recipe, network: Network, trunk: Runner | None, device: torch.device
    ) -> None:
        self.corpus = corpus
        self.recipe = recipe
        self.network = network
        self.device = device
        self._trunk = trunk.uncached if isinstance(trunk, CachedRunner) else trunk
        self._cached = (
            trunk if isinstance(trunk, CachedRunner) and not recipe.sampling.changes_pixels else None
        )
        self._remembered = lru_cache(_REMEMBERED_TARGETS)(self._plain_targets)

    def example(self, draw: Draw) -> Example:
        index, seed = draw
        sampling = self.recipe.sampling
        random = np.random.default_rng(seed)
        flip = sampling.flip and bool(random.random() < 0.5)
        if self._cached:
            # Each zoom costs an image one more pass of the trunk, which only small data can afford.
            is_zoomed = index < self.corpus.labelled <= sampling.zoom_images
            size_hw, targets = self._remembered(
                index, float(random.choice(sampling.zooms)) if is_zoomed else 1.0
            )
            padded_width = targets.semantic.shape[1] * self.network.label_stride
            # Cached features are mirrored with their padding, which must not end up on the left.
            flip = flip and padded_width == size_hw[1]
            return Example(
                SampleView(index, flip, size_hw), targets.mirrored(padded_width) if flip else targets, None
            )
        photo = read_image(self.corpus.training[index].image_path)
        image, labels = augment(photo, self._labels(index), self.recipe, flip, random)
        size_hw = image.shape[:2]
        return Example(SampleView(index, flip, size_hw), self._targets(labels, size_hw), image)

    def features(self, example: Example) -> Features:
        view = example.view
        if self._cached:
            path = self.corpus.training[view.sample].image_path
            features = self._cached.recall(
                (path, view.size_hw), lambda: resize(read_image(path), view.size_hw)
            )
            return self.network.mirrored(features) if view.mirrored else features
        image = torch.as_tensor(example.image, device=self.device)
        inputs = {"image": colour_jittered(image) if self.recipe.sampling.colour_jitter else image}
        features = self._trunk(inputs) if self._trunk else inputs
        return {name: torch.as_tensor(value) for name, value in features.items()}

    def batches(self, first_step: int, team: Team) -> Generator[tuple[Example, ...]]:
        """This process's part of each step's batch, without end."""
        workers = self.recipe.sampling.loader_workers
        if workers is None:
            workers = _GPU_WORKERS if self.device.type == "cuda" else 0
        share = images_per_process(self.recipe, team)
        draws = own_draws(self.corpus.epoch, self.recipe.seed, first_step * share * team.size, team)
        # Threads, since decoding frees the interpreter. Processes would need shared memory and open files.
        with closing(
            mapped(self.example, draws, workers) if workers else (self.example(d) for d in draws)
        ) as examples:
            yield from itertools.batched(examples, share, strict=True)

    def with_stuff(self) -> Iterator[tuple[Features, Targets]]:
        """Once through the training images that have any, shuffled."""
        samples = self.corpus.training
        for index in np.random.default_rng(self.recipe.seed).permutation(len(samples)).tolist():
            if any(not annotation.category.isthing for annotation in samples[index].annotations):
                example = self.example((index, 0))
                yield self.features(example), example.targets.to(self.device)

    def _labels(self, index: int) -> Labels:
        return training_labels(self.corpus.training[index], self.corpus, self.recipe)

    def _plain_targets(self, index: int, zoom: float) -> tuple[tuple[int, int], Targets]:
        labels = self._labels(index)
        size_hw = self.recipe.network.size.fit_hw(labels.scene.ids.shape, zoom)
        return size_hw, self._targets(labels, size_hw)

    def _targets(self, labels: Labels, size_hw: tuple[int, int]) -> Targets:
        return make_targets(labels, self.corpus.classes, size_hw, self.network.label_stride)


def images_per_process(recipe: Recipe, team: Team) -> int:
    """Rounded up to be the same for all: a process with a pass more would wait for ever in SyncBatchNorm."""
    return -(-recipe.schedule.batch_size // team.size)


def own_draws(epoch: tuple[int, ...], seed: int, first_place: int, team: Team) -> Iterator[Draw]:
    """Shuffled epochs, end to end, dealt out to the processes."""

    @lru_cache(1)
    def shuffled(number: int) -> np.ndarray:
        return np.random.default_rng([seed, number]).permutation(epoch)

    for place in itertools.count(first_place + team.rank, team.size):
        number, index = divmod(place, len(epoch))
        yield int(shuffled(number)[index]), (seed << 40) + place
