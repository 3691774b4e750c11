"""Trace a model's torch modules into ONNX graphs that take any image size, or for Mask2Former, its crop."""

import copy
import io
import warnings
from collections.abc import Iterable, Iterator

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from wildseg.inference.readers import build_describer, load_reader
from wildseg.inference.store import StoredModel
from wildseg.inference.torch_reader import TorchBoxReader, TorchReader
from wildseg.media.crops import CROP_SIDE
from wildseg.networks.config import SIZE_MULTIPLE
from wildseg.networks.inputs import full_precision

_OPSET = 18
_EXAMPLE_HW = (3 * SIZE_MULTIPLE - 5, 5 * SIZE_MULTIPLE - 7)  # it needs padding, so that padding is traced
_OUTPUTS = {
    "heads": ("pixel_probs", "proposals_xyxy", "proposal_scores", "proposal_groups", "thing_probs"),
    "boxes": ("refined_xyxy", "class_probs", "objectness", "thingness"),
    "masks": ("windows_xyxy", "mask_probs", "embeddings"),
    "scout": ("boxes_xyxy", "scores"),
    "detector": ("boxes_xyxy", "class_probs"),
    "describer": ("embeddings",),
    "queries": ("class_logits", "mask_logits", "objectness_logits", "embeddings"),
}

# A module, an example of each input by name, and the names of its outputs.
Recording = tuple[nn.Module, dict[str, Tensor], tuple[str, ...]]


def export_graphs(model: StoredModel, names: Iterable[str]) -> Iterator[tuple[str, bytes]]:
    with full_precision():
        reader = load_reader(model, torch.device("cpu"))
        recordings = _recordings(model, reader)
    for name in names:
        with full_precision():
            traced = _traced(*recordings[name], is_fixed=name == "queries")
        yield name, traced


@torch.no_grad()
def _recordings(model: StoredModel, reader: TorchReader) -> dict[str, Recording]:
    pixels = np.random.default_rng(0).integers(0, 256, (*_EXAMPLE_HW, 3), np.uint8)
    image, recordings = {"image": torch.from_numpy(pixels)}, dict[str, Recording]()
    if model.spec.exemplars:
        crops = {"crops": torch.zeros(2, CROP_SIDE, CROP_SIDE, 3, dtype=torch.uint8)}
        recordings["describer"] = (
            build_describer(reader, model.spec.exemplars.backbone),
            crops,
            _OUTPUTS["describer"],
        )
    if not isinstance(reader, TorchBoxReader):
        from wildseg.networks.queries.network import LastLayer

        assert reader.config.crop
        inside = torch.ones(reader.config.crop, reader.config.crop, dtype=torch.uint8)
        window = {"image": inside[..., None].repeat(1, 1, 3), "is_inside": inside}
        return recordings | {"queries": (LastLayer(reader.network), window, _OUTPUTS["queries"])}
    modules, network = reader.modules, reader.network
    features = dict(zip(network.feature_names, modules["trunk"](image["image"]), strict=True))
    thing_probs, *listed = modules["heads"](*features.values())[len(_OUTPUTS["heads"]) - 1 :]
    maps = {f"{name}_map": each for name, each in zip(network.map_names, listed, strict=True)}
    boxes = {"boxes_xyxy": torch.tensor([[4.0, 6, 60, 70], [20, 10, 140, 80], [30, 30, 50, 44]])}
    extras = {"class_bias": torch.zeros(network.class_outputs), "thing_probs": thing_probs}
    recordings["trunk"] = (modules["trunk"], image, tuple(features))
    recordings["heads"] = (modules["heads"], features, (*_OUTPUTS["heads"], *maps))
    recordings["boxes"] = (modules["boxes"], boxes | extras | maps, _OUTPUTS["boxes"])
    recordings["masks"] = (modules["masks"], boxes | maps, _OUTPUTS["masks"])
    if "scout" in modules:
        recordings["scout"] = (modules["scout"], features, _OUTPUTS["scout"])
    if "detector" in modules:
        recordings["detector"] = (modules["detector"], image, _OUTPUTS["detector"])
    return recordings


@torch.no_grad()
def _traced(
    module: nn.Module, inputs: dict[str, Tensor], outputs: tuple[str, ...], *, is_fixed: bool
) -> bytes:
    axes = {
        name: {axis: f"{name}_{axis}" for axis in _free_axes(name, example)}
        for name, example in inputs.items()
    }
    # The tracing exporter takes a few seconds a graph, which matters because users wait for it.
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module.eval(),
            tuple(inputs.values()),
            file := io.BytesIO(),  # type: ignore[arg-type]
            dynamo=False,
            opset_version=_OPSET,
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_axes=None if is_fixed else axes,
        )
    return _with_float_grids(file.getvalue()) if is_fixed else file.getvalue()


def _with_float_grids(serialised: bytes) -> bytes:
    """Traced sizes turn deformable attention's sampling grids into doubles, which ONNX Runtime refuses."""
    model, nodes = onnx.load_from_string(serialised), []
    for node in model.graph.node:
        if node.op_type == "GridSample":
            grid, node.input[1] = node.input[1], f"{node.output[0]}_grid"
            nodes.append(onnx.helper.make_node("Cast", [grid], [node.input[1]], to=onnx.TensorProto.FLOAT))
        nodes.append(copy.deepcopy(node))
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    return model.SerializeToString()


def _free_axes(name: str, example: Tensor) -> tuple[int, ...]:
    if name == "class_bias":
        return ()
    if name in ("boxes_xyxy", "crops"):
        return (0,)
    if example.ndim == 4:
        return (2, 3)
    return (1, 2) if name == "fine_map" else (0, 1)
