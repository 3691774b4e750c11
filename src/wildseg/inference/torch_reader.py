"""A Panoptic FPN's graphs, run by torch: for training, GPUs, and export."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from wildseg.inference.box_reader import BoxReader, Graph
from wildseg.inference.reader import Reader
from wildseg.inference.store import ModelSpec
from wildseg.networks.build import build_network
from wildseg.networks.detr import Detector
from wildseg.networks.graphs import BoxesGraph, HeadsGraph, MasksGraph, TrunkGraph
from wildseg.networks.inputs import autocast
from wildseg.networks.panoptic_fpn import PanopticFPN

# So many of a graph's results go to NumPy; features and maps stay on the device.
_ARRAY_RESULTS = {"trunk": 0, "heads": 5}


@dataclass(frozen=True)
class TorchReader(Reader):
    network: Any  # the module whose weights a model folder stores
    device: torch.device


@dataclass(frozen=True)
class TorchBoxReader(BoxReader, TorchReader):
    network: PanopticFPN
    trunk: nn.Module
    modules: dict[str, nn.Module]  # behind `graphs`

    def without_detector(self) -> "TorchBoxReader":
        return replace(
            self, graphs={name: graph for name, graph in self.graphs.items() if name != "detector"}
        )


def build_box_reader(spec: ModelSpec, device: torch.device) -> TorchBoxReader:
    config = spec.network
    trunk, network = build_network(config, spec.classes, spec.method.extra_classes, device)
    modules: dict[str, nn.Module] = {
        "trunk": TrunkGraph(trunk),
        "heads": HeadsGraph(network),
        "boxes": BoxesGraph(network),
        "masks": MasksGraph(network),
    }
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
