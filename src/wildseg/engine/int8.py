"""A frozen convolutional backbone in 8 bits, from activation ranges that were measured once."""

import tomllib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import helper, numpy_helper

RANGES_FILE = Path(__file__).with_name("int8_ranges.toml")


def known_ranges(name: str) -> list[float] | None:
    """For a Hub id: the top of each of its `activations`."""
    return tomllib.loads(RANGES_FILE.read_text(encoding="utf-8")).get(name)


def activations(graph: onnx.GraphProto) -> list[str]:
    """The inputs of convolutions that follow a ReLU, and so are never negative."""
    rectified = {node.output[0] for node in graph.node if node.op_type in ("Relu", "MaxPool")}
    inputs = (node.input[0] for node in graph.node if node.op_type == "Conv")
    return list(dict.fromkeys(name for name in inputs if name in rectified))


def quantised(serialised: bytes, ranges: Sequence[float]) -> bytes:
    """In ONNX's quantise-dequantise form, with a scale for each output channel of the weights."""
    try:
        graph = (model := onnx.load_from_string(serialised)).graph
    except DecodeError as error:
        raise RuntimeError(error) from error  # as the runtime reports a damaged graph
    if len(names := activations(graph)) != len(ranges):  # the library now builds the network differently
        return serialised
    tops, weights = dict(zip(names, ranges, strict=True)), {each.name: each for each in graph.initializer}
    nodes = []

    def constant(name: str, value: np.ndarray) -> str:
        graph.initializer.append(numpy_helper.from_array(value, name))
        return name

    for node in graph.node:
        if node.op_type == "Conv" and node.input[0] in tops:
            stored = weights[name := node.input[1]]
            values = numpy_helper.to_array(stored)
            scales = np.abs(values).max(axis=(1, 2, 3)).clip(min=1e-12) / 127
            levels = (values / scales[:, None, None, None]).round().astype(np.int8)
            stored.CopyFrom(numpy_helper.from_array(levels, f"{name}/levels"))
            inputs = [stored.name, constant(f"{name}/scale", scales)]
            nodes.append(helper.make_node("DequantizeLinear", inputs, [name], axis=0))
        nodes.append(kept := onnx.NodeProto())
        kept.CopyFrom(node)
        if (name := node.output[0]) in tops:
            kept.output[0] = f"{name}/exact"
            scale = constant(f"{name}/scale", np.array(tops[name] / 255, np.float32))
            zero = constant(f"{name}/zero", np.array(0, np.uint8))
            nodes += [
                helper.make_node("QuantizeLinear", [kept.output[0], scale, zero], [f"{name}/levels"]),
                helper.make_node("DequantizeLinear", [f"{name}/levels", scale, zero], [name]),
            ]
    del graph.node[:]
    graph.node.extend(nodes)
    return model.SerializeToString()
