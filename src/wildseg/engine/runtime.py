"""OpenVINO, with its telemetry off."""

import functools
import io
import os
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

# Box arithmetic needs float32, so only the large frozen graphs run in bfloat16.
_COARSE_GRAPHS = ("trunk", "detector", "describer")


@functools.cache
def _openvino() -> tuple[Any, Any]:
    # It must be set before the first import, and stay set.
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
    import openvino

    return openvino, openvino.Core()


def identity() -> tuple[str, ...]:
    """What a compiled graph is valid for."""
    openvino, core = _openvino()
    processor = (core.get_property("CPU", key) for key in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES"))
    return openvino.get_version(), *map(str, processor)


def has_bfloat16() -> bool:
    return "BF16" in _openvino()[1].get_property("CPU", "OPTIMIZATION_CAPABILITIES")


class CompiledGraph:
    """Inputs go by place, and results are the caller's to keep."""

    def __init__(self, compiled: Any, weights: np.ndarray | None = None) -> None:
        self._compiled, self._weights = compiled, weights  # which the runtime reads in place
        self._request, self._lock = compiled.create_infer_request(), threading.Lock()

    @classmethod
    def from_onnx(cls, name: str, onnx: bytes) -> CompiledGraph:
        core = _openvino()[1]
        is_coarse = name in _COARSE_GRAPHS and has_bfloat16()
        settings = {"INFERENCE_PRECISION_HINT": "bf16" if is_coarse else "f32", **_settings()}
        return cls(core.compile_model(core.read_model(onnx), "CPU", settings))

    @classmethod
    def from_blob(cls, blob: np.ndarray) -> CompiledGraph:
        openvino, core = _openvino()
        return cls(core.import_model(openvino.Tensor(blob, shared_memory=True), "CPU", _settings()), blob)

    def blob(self) -> bytes:
        self._compiled.export_model(stream := io.BytesIO())
        return stream.getvalue()

    def __call__(self, *inputs: np.ndarray) -> Sequence[np.ndarray]:
        # Export drops an input that a graph does not use; such inputs come last.
        with self._lock:
            return self._request.infer(
                list(inputs[: len(self._compiled.inputs)]), share_inputs=True
            ).to_tuple()


def _settings() -> dict[str, Any]:
    threads = os.environ.get("OMP_NUM_THREADS", "")  # as torch and torchrun use it
    # Unpinned, since decoding and writing share the cores.
    return {"ENABLE_CPU_PINNING": False, "INFERENCE_NUM_THREADS": int(threads) if threads.isdecimal() else 0}
