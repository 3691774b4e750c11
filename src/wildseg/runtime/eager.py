"""Graphs run by torch: for training, for GPUs, and for networks that are not compiled."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch
from torch import nn

from wildseg.runtime.devices import autocast
from wildseg.runtime.graph import Graph, Runner, Runners, Values

_GPU_BATCH = 8


class EagerRunner(Runner):
    def __init__(self, graph: Graph, module: nn.Module, device: torch.device) -> None:
        self._graph = graph
        self._device = device
        self.module = module
        if graph.is_frozen and device.type == "cuda":
            self.batch_size = _GPU_BATCH

    @torch.no_grad()
    def __call__(self, values: Values) -> dict[str, Any]:
        graph = self._graph
        inputs = {name: torch.as_tensor(values[name], device=self._device) for name in graph.inputs}
        with autocast(self._device):
            outputs = getattr(self.module, graph.entry)(**inputs)
        return {
            name: outputs[name] if name in graph.features else outputs[name].float().cpu().numpy()
            for name in graph.outputs
        }

    def each(self, images: Iterable[np.ndarray]) -> Iterator[dict[str, Any]]:
        """Images of one size pass together. None is padded, so results do not change."""
        if self.batch_size == 1 or not self._graph.is_frozen_pass:
            yield from super().each(images)
            return
        listed = list(images)
        places_by_shape = defaultdict(list)
        for place, image in enumerate(listed):
            places_by_shape[image.shape].append(place)
        results = {}
        for places in places_by_shape.values():
            outputs = self({"image": np.stack([listed[place] for place in places])})
            for row, place in enumerate(places):
                results[place] = {name: batch[row] for name, batch in outputs.items()}
        yield from map(results.pop, range(len(listed)))


def eager_runners(graphs: Iterable[Graph], device: torch.device) -> Runners:
    load = functools.cache(lambda weights: weights.load().to(device))
    with torch.random.fork_rng(devices=[]):  # loading must not move the caller's random stream
        return {graph.name: EagerRunner(graph, load(graph.weights), device) for graph in graphs}
