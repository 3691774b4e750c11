"""Start a network from a trained model."""

import logging
from collections.abc import Collection

from wildseg.model.store import DEFAULT_MODEL, open_model
from wildseg.model.weights import load_weights
from wildseg.networks.network import Network
from wildseg.support.errors import WildsegError
from wildseg.support.hub import CONFIG_FILE, fetch
from wildseg.training.base_model import pretrained_parts

log = logging.getLogger(__name__)


def start_from(network: Network, name: str) -> Collection[str] | None:
    """The names of the weights that should then move slowly, or None if the model was of no use."""
    model = open_model(name)
    ours, theirs = network.blueprint.config, model.spec.network
    if not model.spec.family.has_own_weights and fetch(ours.backbone, [CONFIG_FILE]).samefile(model.folder):
        return ()  # it is the network's own backbone, already loaded
    if pretrained_parts(ours) != pretrained_parts(theirs):
        if name != DEFAULT_MODEL:  # which recipes name without the user's asking
            raise WildsegError(f"start_from: {name} is built on other pretrained parts than this recipe")
        log.info("Not starting from %s, which is built on other pretrained parts", name)
        return None
    try:
        return network.inherit(load_weights(model), model.spec.classes)
    except RuntimeError as error:
        raise WildsegError(f"start_from: {name} has another crop or head than this recipe") from error
