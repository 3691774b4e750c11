"""`export`: a model as ONNX files."""

from dataclasses import replace
from pathlib import Path

from wildseg.model.loading import stored_graphs
from wildseg.model.spec import ModelSpec
from wildseg.model.store import (
    BASE_FOLDER,
    DEFAULT_MODEL,
    StoredModel,
    open_model,
    write_exemplars,
    write_spec,
)
from wildseg.support.errors import WildsegError
from wildseg.support.files import PathLike, write_bytes
from wildseg.support.jobs import claim


def export(out: PathLike, *, model: PathLike = DEFAULT_MODEL) -> Path:
    """Write a model's graphs as ONNX files. `wildseg.load` opens the folder, which needs no other weights."""
    stored = open_model(model)
    folder = Path(out)
    if stored.is_exported:
        raise WildsegError(f"{stored.folder}: is exported already")
    stored = replace(stored, spec=_for_export(stored.spec, model))
    with claim(folder, {"export": stored.fingerprint()}):
        _write_graphs(stored, folder)
        write_spec(folder, stored.spec)  # last: it marks the model as whole
    return folder


def _for_export(spec: ModelSpec, name: PathLike) -> ModelSpec:
    if spec.refiner:
        raise WildsegError(f"{name}: its SAM cannot be exported; export the model that it refines")
    base = spec.base and _for_export(spec.base, name)
    return replace(spec, network=spec.family.config_for_export(), base=base)


def _write_graphs(model: StoredModel, folder: Path) -> None:
    from wildseg.runtime.onnx_export import export_graphs  # torch takes seconds

    graphs = stored_graphs(model)
    for graph, onnx in export_graphs(graphs, [graph.name for graph in graphs]):
        write_bytes(folder / f"{graph.name}.onnx", onnx)
    if exemplars := model.read_exemplars():
        write_exemplars(folder, exemplars)
    if model.base and model.base.is_exported:
        model.base.copy_as_base(folder)
    elif model.base:
        _write_graphs(model.base, folder / BASE_FOLDER)
