"""What the frozen graphs give, on disk, within a bound."""

import functools
import hashlib
import shutil
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from wildseg.networks.network import Features
from wildseg.runtime.choice import open_runners
from wildseg.runtime.eager import eager_runners
from wildseg.runtime.graph import Graph, Runner, Runners, Values
from wildseg.support.files import atomic, digest


class FeatureCache:
    """Fills as images are first met and evicts nothing: epochs are shuffled, so no entry is likelier.

    Images that do not fit are computed each time. The bound shrinks to half of the free disk.
    """

    def __init__(self, folder: Path, max_bytes: float, *, writers: int = 1) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        used = sum(path.stat().st_size for path in folder.glob("*.features"))
        self._room = min(max_bytes - used, shutil.disk_usage(folder).free / 2) / writers

    def get(self, key: str, compute: Callable[[], Features]) -> Features:
        path = self.folder / f"{key}.features"
        with suppress(OSError, SafetensorError):  # absent or damaged
            return load_file(path)
        features = compute()
        size = sum(maps.nbytes for maps in features.values()) + 1024
        if size <= self._room:
            self._room -= size
            try:
                with atomic(path) as scratch:
                    save_file(features, scratch)
            except OSError, SafetensorError:  # a full disk only ends the caching
                self._room = 0
        return features


class CachedRunner(Runner):
    """A frozen pass, remembered by the content of its image. Features are bfloat16, cached or not."""

    def __init__(self, graph: Graph, runner: Runner, cache: FeatureCache, device: torch.device) -> None:
        self._graph = graph
        self.uncached = runner
        self._cache = cache
        self._device = device
        self._identity = graph.weights.identity()
        self._keys: dict[Hashable, str] = {}

    def __call__(self, values: Values) -> dict[str, Any]:
        return self._get(self._key(values["image"]), lambda: values["image"])

    def recall(self, name: Hashable, read: Callable[[], np.ndarray]) -> dict[str, Any]:
        """For an image that is met again and again: while the cache has it, it is read only once."""
        read = functools.cache(read)
        if name not in self._keys:
            self._keys[name] = self._key(read())
        return self._get(self._keys[name], read)

    def _key(self, image: np.ndarray) -> str:
        return digest(self._identity, image.shape, hashlib.sha256(image.tobytes()).digest())

    def _get(self, key: str, read: Callable[[], np.ndarray]) -> dict[str, Any]:
        features = self._graph.features

        def compute() -> Features:
            return {
                name: torch.as_tensor(value, dtype=torch.bfloat16 if name in features else None).contiguous()
                for name, value in self.uncached({"image": read()}).items()
            }

        stored = self._cache.get(key, compute)
        return {
            name: value.to(self._device) if name in features else value.numpy()
            for name, value in stored.items()
        }


def training_runners(graphs: Sequence[Graph], device: torch.device, cache: FeatureCache) -> Runners:
    """Frozen graphs run as they do for users, and their passes are cached. Those that train run in torch."""
    frozen = [graph for graph in graphs if graph.is_frozen]
    runners = dict(open_runners(frozen, device.type, may_compile=True)) if frozen else {}
    for graph in frozen:
        if graph.is_frozen_pass:
            runners[graph.name] = CachedRunner(graph, runners[graph.name], cache, device)
    return {**runners, **eager_runners([graph for graph in graphs if not graph.is_frozen], device)}
