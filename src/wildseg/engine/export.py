"""`export`: a model as ONNX files."""

from dataclasses import replace
from pathlib import Path

from wildseg.engine.loading import graph_names
from wildseg.errors import WildsegError
from wildseg.files import PathLike, write_bytes
from wildseg.inference.store import DEFAULT_MODEL, open_model, write_exemplars, write_spec
from wildseg.jobs import claim
from wildseg.networks.config import SIZE_MULTIPLE


def export(out: PathLike, *, model: PathLike = DEFAULT_MODEL) -> Path:
    """Write a model's graphs as ONNX files. `wildseg.load` opens the folder, which needs no other weights."""
    stored, folder = open_model(model), Path(out)
    if stored.is_exported:
        raise WildsegError(f"{stored.folder}: is exported already")
    if stored.spec.refiner:
        raise WildsegError(f"{model}: its SAM cannot be exported; export the model that it refines")
    network = stored.spec.network
    if network.has_queries and not network.crop:  # tracing fixes its decoders' size, so it must slide
        crop = -(-network.size.short_side // SIZE_MULTIPLE) * SIZE_MULTIPLE
        stored = replace(stored, spec=replace(stored.spec, network=replace(network, crop=crop)))
    with claim(folder, {"export": stored.fingerprint()}):
        from wildseg.engine.onnx_export import export_graphs  # torch takes seconds

        for name, onnx in export_graphs(stored, graph_names(stored)):
            write_bytes(folder / f"{name}.onnx", onnx)
        if exemplars := stored.read_exemplars():
            write_exemplars(folder, exemplars)
        write_spec(folder, stored.spec)  # last: it marks the model as whole
    return folder
