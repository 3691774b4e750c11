"""From a stored model to its `Predictor`."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from wildseg.model.predictor import Predictor
from wildseg.model.store import StoredModel
from wildseg.networks.frozen.graphs import describer_graph
from wildseg.runtime.choice import open_runners
from wildseg.runtime.graph import Graph, LastImage, Runner, Runners, Weights, later
from wildseg.support.errors import WildsegError, reason
from wildseg.support.files import content_digest
from wildseg.support.hub import WEIGHTS_FILE


def stored_graphs(model: StoredModel) -> list[Graph]:
    spec = model.spec
    load = later("wildseg.model.weights:load_network", model)
    if model.is_exported:
        return [
            replace(graph, file=model.folder / f"{graph.name}.onnx") for graph in spec.graphs(Weights(load))
        ]
    # Only compiled graphs are told apart, and only by this: a taught copy shares them.
    content = spec.family.has_frozen_trunk and content_digest([model.folder / WEIGHTS_FILE])
    return spec.graphs(Weights(load, detail=(content, spec.network.proposals, len(spec.classes.things))))


def load_predictor(
    model: StoredModel, device: str | None, open_graphs: Callable[[Sequence[Graph]], Runners] | None = None
) -> Predictor:
    spec = model.spec
    second_opinion = model.read_second_opinion()
    graphs = stored_graphs(model)
    runners = open_graphs(graphs) if open_graphs else _runners(model, graphs, device)
    base = None
    if model.base:
        base = load_predictor(model.base, device)
        base, runners = _sharing(base, stored_graphs(model.base), runners, graphs)
    refine = None
    if spec.refiner:
        from wildseg.networks.frozen.sam import SamRefiner  # torch takes seconds
        from wildseg.runtime.devices import choose_device

        refine = SamRefiner(spec.refiner, choose_device(device)).refine
    return Predictor(
        spec.family,
        runners,
        spec.all_classes,
        spec.thresholds,
        spec.views,
        second_opinion,
        refine,
        base=base,
        is_finder=spec.is_finder,
    )


def _sharing(
    base: Predictor, base_graphs: list[Graph], runners: Runners, graphs: list[Graph]
) -> tuple[Predictor, Runners]:
    """A frozen pass that both have is made once an image. The model can also call the base's helpers."""
    theirs = {graph.name: graph.weights.parts for graph in base_graphs if graph.is_frozen}
    shared = {
        graph.name: LastImage(base.runners[graph.name])
        for graph in graphs
        if graph.is_frozen_pass and theirs.get(graph.name) == graph.weights.parts
    }
    helpers = {name: base.runners[name] for name in theirs}
    return replace(base, runners={**base.runners, **shared}), {**helpers, **runners, **shared}


def load_describer(model: StoredModel, device: str | None) -> Runner:
    own = [graph for graph in stored_graphs(model) if graph.name == "describer"]
    return _runners(model, own or [describer_graph(model.spec.describer_name)], device)["describer"]


def _runners(model: StoredModel, graphs: list[Graph], device: str | None) -> Runners:
    try:
        return open_runners(graphs, device, may_compile=model.spec.family.compiles)
    except RuntimeError as error:
        if not model.is_exported:
            raise
        raise WildsegError(f"{model.folder}: an ONNX file cannot be loaded ({reason(error)})") from error
