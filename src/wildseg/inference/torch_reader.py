"""A Panoptic FPN's graphs, run by torch: for training, GPUs, and export."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from wildseg.inference.box_reader import BoxReader, BoxReading, Graph
from wildseg.inference.reader import Reader, Reading
from wildseg.inference.store import ModelSpec
from wildseg.media.resizing import resize
from wildseg.networks.build import build_network
from wildseg.networks.config import ImageSize
from wildseg.networks.detr import Detector
from wildseg.networks.graphs import BoxesGraph, HeadsGraph, MasksGraph, ScoutGraph, TrunkGraph
from wildseg.networks.inputs import autocast
from wildseg.networks.panoptic_fpn import PanopticFPN
from wildseg.networks.quick.network import QuickNetwork

# So many of a graph's results go to NumPy; features and maps stay on the device.
_ARRAY_RESULTS = {"trunk": 0, "heads": 5}
_GPU_BATCH = 8


@dataclass(frozen=True)
class TorchReader(Reader):
    network: Any  # the module whose weights a model folder stores
    device: torch.device


@dataclass(frozen=True)
class TorchBoxReader(BoxReader, TorchReader):
    network: PanopticFPN
    trunk: nn.Module
    modules: dict[str, nn.Module]  # behind `graphs`

    @property
    def batch_size(self) -> int:
        return _GPU_BATCH if self.device.type == "cuda" and self.config.architecture == "quick" else 1

    def read_batch(self, images: Sequence[np.ndarray]) -> Iterator[Reading]:
        """The frozen parts take images of one size together. None is padded, so results do not change."""
        config, detector = self.config, self.graphs.get("detector")
        features = _by_size(self.graphs["trunk"], images, config.size)
        detections = _by_size(detector, images, config.detector_size) if detector else {}
        return (
            BoxReading(self, features.pop(place), config.size.fit_hw(image.shape), detections.get(place))
            for place, image in enumerate(images)
        )

    def without_detector(self) -> TorchBoxReader:
        return replace(
            self, graphs={name: graph for name, graph in self.graphs.items() if name != "detector"}
        )


def _by_size(graph: Graph, images: Sequence[np.ndarray], size: ImageSize) -> dict[int, Sequence[Any]]:
    """Each image's results, by its place."""
    groups, results = defaultdict(list), dict[int, Sequence[Any]]()
    for place, image in enumerate(images):
        groups[size.fit_hw(image.shape)].append(place)
    for size_hw, places in groups.items():
        columns = graph(np.stack([resize(images[place], size_hw) for place in places]))
        results.update(zip(places, zip(*columns, strict=True), strict=True))
    return results


def build_box_reader(spec: ModelSpec, device: torch.device) -> TorchBoxReader:
    config = spec.network
    trunk, network = build_network(config, spec.classes, spec.class_outputs, device, has_scout=spec.has_scout)
    modules: dict[str, nn.Module] = {
        "trunk": TrunkGraph(trunk),
        "heads": HeadsGraph(network),
        "boxes": BoxesGraph(network),
        "masks": MasksGraph(network),
    }
    if isinstance(network, QuickNetwork) and network.scout:
        modules["scout"] = ScoutGraph(network, config.proposals)
    if config.detector:
        modules["detector"] = Detector(config.detector, spec.classes.things, device)
    graphs = {name: eager(module, device, _ARRAY_RESULTS.get(name)) for name, module in modules.items()}
    return TorchBoxReader(
        config=config,
        method=spec.method.name,
        classes=spec.classes,
        network=network,
        device=device,
        graphs=graphs,
        class_outputs=network.class_outputs,
        trunk=trunk,
        modules=modules,
    )


def eager(module: nn.Module, device: torch.device, array_results: int | None) -> Graph:
    @torch.no_grad()
    def run(*inputs: np.ndarray | Tensor) -> list[Any]:
        with autocast(device):
            results = module(*(torch.as_tensor(each, device=device) for each in inputs))
        arrays = [as_array(result) for result in results[:array_results]]
        return [*arrays, *results[len(arrays) :]]

    return run


def as_array(values: Tensor) -> np.ndarray:
    return values.float().cpu().numpy()
