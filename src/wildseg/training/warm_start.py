"""Start a network from a trained model."""

import logging
from collections.abc import Collection
from pathlib import Path

from wildseg.errors import WildsegError
from wildseg.inference.readers import load_weights
from wildseg.inference.store import open_model
from wildseg.inference.torch_reader import TorchReader
from wildseg.networks.quick.network import CLASS_SPECIFIC

log = logging.getLogger(__name__)


def warm_start(reader: TorchReader, start_from: str | None, continues: Path | None) -> Collection[str]:
    """Returns the names of the weights that should then move slowly.

    `continues` is an earlier round's model: all its weights are taken, and the same ones move slowly.
    """
    inherited = _inherit(reader, start_from) if start_from else ()
    if continues:
        weights = load_weights(open_model(continues))
        # A discriminant is fitted anew after training.
        trained = {key: value for key, value in weights.items() if not key.startswith("discriminant.")}
        reader.network.load_state_dict(trained, strict=False)
    return inherited


def _inherit(reader: TorchReader, name: str) -> Collection[str]:
    model, ours = open_model(name), reader.config
    theirs = model.spec.network
    is_alike = (theirs.architecture, theirs.backbone, theirs.detail) == (
        ours.architecture,
        ours.backbone,
        ours.detail,
    )
    if ours.architecture == "resnet" or not is_alike:
        if ours.has_queries:
            raise WildsegError(
                f"start_from: {name} is built on {theirs.backbone}, and this recipe on {ours.backbone}"
            )
        log.info("Not starting from %s, which is built on other pretrained parts", name)
        return ()
    if model.is_foreign:  # it is the network's own backbone, already loaded
        return ()
    weights = load_weights(model)
    shared = {key: value for key, value in weights.items() if not key.startswith(CLASS_SPECIFIC)}
    try:
        reader.network.load_state_dict(shared, strict=False)
    except RuntimeError as error:
        raise WildsegError(f"start_from: {name} has another crop or head than this recipe") from error
    if not ours.has_queries:
        return shared.keys()
    own_names, their_names = (
        [c.name for c in (*t.things, *t.stuff)] for t in (reader.classes, model.spec.classes)
    )
    reader.network.copy_classes(
        own_names, {key: weights[f"classifier.{key}"] for key in ("weight", "bias")}, their_names
    )
    return ()
