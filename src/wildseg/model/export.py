"""`export`: a model as ONNX files."""

from dataclasses import replace
from pathlib import Path

from wildseg.model.loading import stored_graphs
from wildseg.model.store import DEFAULT_MODEL, open_model, write_exemplars, write_spec
from wildseg.support.errors import WildsegError
from wildseg.support.files import PathLike, write_bytes
from wildseg.support.jobs import claim


def export(out: PathLike, *, model: PathLike = DEFAULT_MODEL) -> Path:
    """Write a model's graphs as ONNX files. `wildseg.load` opens the folder, which needs no other weights."""
    stored = open_model(model)
    folder = Path(out)
    if stored.is_exported:
        raise WildsegError(f"{stored.folder}: is exported already")
    if stored.spec.refiner:
        raise WildsegError(f"{model}: its SAM cannot be exported; export the model that it refines")
    stored = replace(stored, spec=replace(stored.spec, network=stored.spec.family.config_for_export()))
    graphs = stored_graphs(stored)
    with claim(folder, {"export": stored.fingerprint()}):
        from wildseg.runtime.onnx_export import export_graphs  # torch takes seconds

        for graph, onnx in export_graphs(graphs, [graph.name for graph in graphs]):
            write_bytes(folder / f"{graph.name}.onnx", onnx)
        if exemplars := stored.read_exemplars():
            write_exemplars(folder, exemplars)
        write_spec(folder, stored.spec)  # last: it marks the model as whole
    return folder
