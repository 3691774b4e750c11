"""Choose how a model runs, and load it."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from wildseg.engine.graph_cache import cached_graphs
from wildseg.engine.runtime import CompiledGraph
from wildseg.errors import WildsegError, reason, unknown_name
from wildseg.files import content_digest, stamp
from wildseg.inference.box_reader import BoxReader
from wildseg.inference.member import Describe, Member
from wildseg.inference.reader import Reader
from wildseg.inference.store import WEIGHTS_FILE, StoredModel

_ENGINES = ("auto", "torch")


def load_member(model: StoredModel, device: str | None) -> Member:
    spec = model.spec
    if not model.is_exported and not _suits_graphs(model, device):
        from wildseg.inference.readers import load_torch_member  # torch takes seconds
        from wildseg.networks.inputs import choose_device

        return load_torch_member(model, choose_device(device))
    graphs = _graphs(model, graph_names(model))
    refine = None
    if spec.refiner:
        from wildseg.networks.inputs import choose_device
        from wildseg.networks.sam import SamRefiner

        refine = SamRefiner(spec.refiner, choose_device(device)).refine
    describe = _describing(graphs["describer"]) if "describer" in graphs else None
    return Member(_reader(model, graphs), spec.all_classes, refine, model.read_exemplars(), describe)


def load_describer(model: StoredModel, device: str | None) -> Describe:
    if model.spec.exemplars and (model.is_exported or _suits_graphs(model, device)):
        return _describing(_graphs(model, ["describer"])["describer"])
    from wildseg.networks.describer import Describer
    from wildseg.networks.inputs import choose_device

    return Describer(model.spec.describer_name, choose_device(device)).describe


def graph_names(model: StoredModel) -> list[str]:
    spec = model.spec
    names = ["queries"] if spec.network.has_queries else ["trunk", "heads", "boxes", "masks"]
    return names + ["detector"] * bool(spec.network.detector) + ["describer"] * bool(spec.exemplars)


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


def _graphs(model: StoredModel, names: list[str]) -> dict[str, CompiledGraph]:
    if model.is_exported:
        paths = {name: model.folder / f"{name}.onnx" for name in names}
        try:
            return cached_graphs(
                {name: stamp(path) for name, path in paths.items()},
                lambda missing: ((name, paths[name].read_bytes()) for name in missing),
            )
        except RuntimeError as error:
            raise WildsegError(f"{model.folder}: an ONNX file cannot be loaded ({reason(error)})") from error

    def export(missing: list[str]) -> Iterable[tuple[str, bytes]]:
        from wildseg.engine.onnx_export import export_graphs

        return export_graphs(model, missing)

    network, things = model.spec.network, [thing.name for thing in model.spec.classes.things]
    # Frozen parts are keyed apart from the heads, so that all models share them.
    keys = {
        "trunk": (_part_key(network.backbone), _part_key(network.detail)),
        "detector": (_part_key(network.detector), things),
        "describer": _part_key(model.spec.describer_name),
    }
    own = content_digest([model.folder / WEIGHTS_FILE]), things  # a taught copy has the same heads
    return cached_graphs({name: keys.get(name, own) for name in names}, export)


def _part_key(name: str | None) -> str | None:
    return stamp(Path(name) / WEIGHTS_FILE) if name and Path(name).is_dir() else name


def _reader(model: StoredModel, graphs: dict[str, CompiledGraph]) -> Reader:
    spec = model.spec
    common = spec.network, spec.method.name, spec.classes
    if spec.network.has_queries:
        from wildseg.inference.query_reader import QueryReader

        return QueryReader(*common, graphs["queries"])
    return BoxReader(*common, graphs, len(spec.classes.things) + 1 + spec.method.extra_classes)


def _describing(graph: CompiledGraph) -> Describe:
    # One at a time: each new size of batch would be compiled again.
    return lambda crops: np.concatenate([graph(np.ascontiguousarray(crop[None]))[0] for crop in crops])
