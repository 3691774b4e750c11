"""Graphs as ONNX."""

import functools
import logging
from collections.abc import Collection, Iterator, Sequence

import torch
from torch import Tensor, nn

from wildseg.runtime.graph import Graph

_OPSET = 18


class _ByPlace(nn.Module):
    """The exporter takes a module whose inputs and outputs go by place."""

    def __init__(self, graph: Graph, network: nn.Module) -> None:
        super().__init__()
        self.graph = graph
        self.network = network

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        outputs = getattr(self.network, self.graph.entry)(**dict(zip(self.graph.inputs, inputs, strict=True)))
        return tuple(outputs[name] for name in self.graph.outputs)


def export_graphs(graphs: Sequence[Graph], names: Collection[str]) -> Iterator[tuple[Graph, bytes]]:
    """Those of these names, in float32. `graphs` are a model's, each after any that feeds it."""
    load = functools.cache(lambda weights: weights.load())
    sources = {output: graph for graph in reversed(graphs) for output in graph.outputs}

    def examples(graph: Graph) -> tuple[Tensor, ...]:
        return tuple(
            outputs(sources[name])[name] if given.example is None else torch.from_numpy(given.example)
            for name, given in graph.inputs.items()
        )

    @functools.cache
    def outputs(graph: Graph) -> dict[str, Tensor]:
        return dict(zip(graph.outputs, _ByPlace(graph, load(graph.weights))(*examples(graph)), strict=True))

    for graph in graphs:
        if graph.name in names:
            with torch.no_grad(), torch.random.fork_rng(devices=[]):
                onnx = _exported(_ByPlace(graph, load(graph.weights)).eval(), examples(graph))
            yield graph, onnx


def _exported(module: _ByPlace, examples: tuple[Tensor, ...]) -> bytes:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it lists the optional libraries that it lacks
    graph = module.graph
    shapes = tuple(
        dict.fromkeys(given.free_axes, torch.export.Dim.DYNAMIC) for given in graph.inputs.values()
    )
    program = torch.onnx.export(
        torch.export.export(module, examples, dynamic_shapes=(shapes,)),
        input_names=list(graph.inputs),
        output_names=list(graph.outputs),
        opset_version=_OPSET,
        verbose=False,
    )
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    return program.model_proto.SerializeToString()
