"""Graphs run by OpenVINO, with its telemetry off."""

import functools
import io
import os
import threading
from typing import Any

import numpy as np

from wildseg.runtime.graph import Graph, Runner, Values

# Kernels are made for each size of input, about 16 MB in all. By default OpenVINO keeps those of hundreds of
# sizes, and the oneDNN within it keeps them again.
_KEPT_KERNELS = 16
_ONEDNN_KERNELS = "ONEDNN_PRIMITIVE_CACHE_CAPACITY"


@functools.cache
def _openvino() -> tuple[Any, Any]:
    # It must be set before the first import, and stay set.
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
    import openvino

    core = openvino.Core()
    if _ONEDNN_KERNELS not in os.environ:
        # oneDNN reads this as it makes its first kernel. It must not stay set, since torch has a oneDNN too.
        os.environ[_ONEDNN_KERNELS] = "0"
        values = openvino.opset13.parameter([1, 8, 4, 4], np.float32)
        core.compile_model(openvino.Model([openvino.opset13.softmax(values, 1)], [values]), "CPU")
        del os.environ[_ONEDNN_KERNELS]
    return openvino, core


def identity() -> tuple[str, ...]:
    """What a compiled graph is valid for."""
    openvino, core = _openvino()
    processor = (core.get_property("CPU", key) for key in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES"))
    return openvino.get_version(), *map(str, processor)


def has_bfloat16() -> bool:
    return "BF16" in _openvino()[1].get_property("CPU", "OPTIMIZATION_CAPABILITIES")


def compile_graph(graph: Graph, onnx: bytes) -> bytes:
    """A blob for `CompiledRunner`."""
    # Processors with bfloat16 also have the 8-bit instructions that cannot overflow.
    if graph.int8_ranges and has_bfloat16():
        from wildseg.runtime.int8 import quantised  # onnx is slow to import

        onnx = quantised(onnx, graph.int8_ranges)
    core = _openvino()[1]
    core.compile_model(core.read_model(onnx), "CPU", _settings(graph)).export_model(blob := io.BytesIO())
    return blob.getvalue()


class CompiledRunner(Runner):
    """Always made from a blob, so that a first run computes just what a later one does."""

    def __init__(self, graph: Graph, blob: np.ndarray) -> None:
        openvino, core = _openvino()
        self._blob = blob  # the runtime reads the weights in place
        self.compiled = core.import_model(openvino.Tensor(blob, shared_memory=True), "CPU", _settings(graph))
        # An export may lack an input that its graph does not use.
        self._inputs = [name for port in self.compiled.inputs for name in port.names if name in graph.inputs]
        self._outputs = graph.outputs
        self._request = self.compiled.create_infer_request()
        self._lock = threading.Lock()

    def __call__(self, values: Values) -> dict[str, Any]:
        inputs = {name: np.ascontiguousarray(values[name]) for name in self._inputs}
        with self._lock:
            results = self._request.infer(inputs, share_inputs=True)
        return {name: results[name] for name in self._outputs}


def _settings(graph: Graph) -> dict[str, Any]:
    threads = os.environ.get("OMP_NUM_THREADS", "")  # as torch and torchrun use it
    return {
        "INFERENCE_PRECISION_HINT": "bf16" if graph.precision == "bfloat16" and has_bfloat16() else "f32",
        "INFERENCE_NUM_THREADS": int(threads) if threads.isdecimal() else 0,
        "ENABLE_CPU_PINNING": False,  # decoding and writing share the cores
        "CPU_RUNTIME_CACHE_CAPACITY": _KEPT_KERNELS,
        "SNIPPETS_MODE": "ENABLE" if graph.fuses_attention else "DISABLE",
    }
