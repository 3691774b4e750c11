"""A frozen convolutional backbone in 8 bits, from activation ranges that were measured once."""

import logging
from collections.abc import Mapping

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import helper, numpy_helper

log = logging.getLogger(__name__)


def quantised(serialised: bytes, ranges: Mapping[str, float]) -> bytes:
    """In ONNX's quantise-dequantise form, with a scale for each output channel of the weights.

    `ranges` has the top of a convolution's input, which is never negative, by the end of its module's name.
    """
    try:
        model = onnx.load_from_string(serialised)
    except DecodeError as error:
        raise RuntimeError(error) from error  # as the runtime reports a damaged graph
    graph = model.graph
    tops = {
        node.input[0]: top
        for name, top in ranges.items()
        for node in graph.node
        if node.op_type == "Conv" and node.input[1].endswith(f".{name}.weight")
    }
    if len(tops) != len(ranges):
        log.warning(
            "The detector's layers are not those that were measured for 8 bits, so it runs more slowly"
        )
        return serialised
    weights = {each.name: each for each in graph.initializer}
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
