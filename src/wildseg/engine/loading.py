"""Choose how a model runs, and load it."""

import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from wildseg.engine.graph_cache import cached_graphs
from wildseg.engine.runtime import has_bfloat16
from wildseg.errors import WildsegError, reason, unknown_name
from wildseg.files import content_digest, stamp
from wildseg.inference.box_reader import BoxReader, Graph
from wildseg.inference.member import Describe, Member
from wildseg.inference.reader import Reader
from wildseg.inference.store import WEIGHTS_FILE, StoredModel

_ENGINES = ("auto", "torch")


def load_member(model: StoredModel, device: str | None) -> Member:
    """torch takes seconds to import, so only the parts that run on it bring it in."""
    spec, exemplars = model.spec, model.read_exemplars()
    if model.is_exported or _suits_graphs(model, device):
        graphs = _graphs(model, graph_names(model))
        reader = _reader(model, graphs)
        describe = _describing(graphs["describer"]) if exemplars else None
    else:
        from wildseg.inference.readers import build_describer, load_reader
        from wildseg.networks.inputs import choose_device

        reader = load_reader(model, choose_device(device))
        describe = build_describer(reader, spec.describer_name).describe if exemplars else None
    refine = None
    if spec.refiner:
        from wildseg.networks.inputs import choose_device
        from wildseg.networks.sam import SamRefiner

        refine = SamRefiner(spec.refiner, choose_device(device)).refine
    return Member(reader, spec.all_classes, refine, exemplars, describe)


def load_describer(model: StoredModel, device: str | None) -> Describe:
    if model.spec.exemplars and (model.is_exported or _suits_graphs(model, device)):
        return _describing(_graphs(model, ["describer"])["describer"])
    from wildseg.networks.describer import Describer
    from wildseg.networks.inputs import choose_device

    return Describer(model.spec.describer_name, choose_device(device)).describe


def graph_names(model: StoredModel) -> list[str]:
    spec = model.spec
    names = ["queries"] if spec.network.has_queries else ["trunk", "heads", "boxes", "masks"]
    extras = {"scout": spec.has_scout, "detector": spec.network.detector, "describer": spec.exemplars}
    return names + [name for name, is_there in extras.items() if is_there]


def _suits_graphs(model: StoredModel, device: str | None) -> bool:
    engine = os.environ.get("WILDSEG_ENGINE") or "auto"
    if engine not in _ENGINES:
        raise unknown_name("WILDSEG_ENGINE", engine, _ENGINES)
    if engine == "torch" or model.spec.network.architecture != "quick":
        return False
    if device is None and shutil.which("nvidia-smi"):  # only then is it worth importing torch to ask
        from wildseg.networks.inputs import choose_device

        device = choose_device().type
    return device in (None, "cpu")


def _graphs(model: StoredModel, names: list[str]) -> dict[str, Graph]:
    def export(missing: list[str]) -> Iterator[tuple[str, bytes]]:
        from wildseg.engine.int8 import known_ranges, quantised

        # Processors with bfloat16 also have the 8-bit instructions that cannot overflow.
        ranges = known_ranges(model.spec.network.detector or "") if has_bfloat16() else None
        for name, onnx in _onnx(model, missing):
            yield name, quantised(onnx, ranges) if ranges and name == "detector" else onnx

    # Many photos need no describer, and a detector and a scout leave the box head nothing to do.
    deferred = ["describer", "boxes"] if {"detector", "scout"} <= set(names) else ["describer"]
    try:
        return cached_graphs(_keys(model, names), export, deferred)
    except RuntimeError as error:
        if not model.is_exported:
            raise
        raise WildsegError(f"{model.folder}: an ONNX file cannot be loaded ({reason(error)})") from error


def _onnx(model: StoredModel, names: list[str]) -> Iterable[tuple[str, bytes]]:
    if model.is_exported:
        return ((name, (model.folder / f"{name}.onnx").read_bytes()) for name in names)
    from wildseg.engine.onnx_export import export_graphs

    return export_graphs(model, names)


def _keys(model: StoredModel, names: list[str]) -> dict[str, object]:
    if model.is_exported:
        return {name: stamp(model.folder / f"{name}.onnx") for name in names}
    network, things = model.spec.network, [thing.name for thing in model.spec.classes.things]
    # Frozen parts are keyed apart from the heads, so that all models share them.
    keys = {
        "trunk": (_part_key(network.backbone), _part_key(network.detail)),
        "detector": (_part_key(network.detector), things),
        "describer": _part_key(model.spec.describer_name),
    }
    own = content_digest([model.folder / WEIGHTS_FILE]), things  # a taught copy has the same heads
    return {name: keys.get(name, own) for name in names}


def _part_key(name: str | None) -> str | None:
    return stamp(Path(name) / WEIGHTS_FILE) if name and Path(name).is_dir() else name


def _reader(model: StoredModel, graphs: dict[str, Graph]) -> Reader:
    spec = model.spec
    common = spec.network, spec.method.name, spec.classes
    if spec.network.has_queries:
        from wildseg.inference.query_reader import QueryReader

        return QueryReader(*common, graphs["queries"])
    return BoxReader(*common, graphs, spec.class_outputs)


def _describing(graph: Graph) -> Describe:
    # One at a time: each new size of batch would be compiled again.
    return lambda crops: np.concatenate([graph(np.ascontiguousarray(crop[None]))[0] for crop in crops])
