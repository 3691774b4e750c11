"""Start a network from a trained model."""

import logging
from collections.abc import Collection

from wildseg.model.store import DEFAULT_MODEL, open_model
from wildseg.model.weights import load_weights
from wildseg.networks.config import NetworkConfig
from wildseg.networks.network import Network
from wildseg.support.errors import WildsegError

log = logging.getLogger(__name__)


def start_from(network: Network, name: str) -> Collection[str] | None:
    """The names of the weights that should then move slowly, or None if the model was of no use."""
    model = open_model(name)
    ours, theirs = network.blueprint.config, model.spec.network
    if _parts(ours) != _parts(theirs):
        if name != DEFAULT_MODEL:  # which recipes name without the user's asking
            raise WildsegError(f"start_from: {name} is built on other pretrained parts than this recipe")
        log.info("Not starting from %s, which is built on other pretrained parts", name)
        return None
    if model.is_checkpoint:  # it is the network's own backbone, already loaded
        return ()
    try:
        return network.inherit(load_weights(model), model.spec.classes)
    except RuntimeError as error:
        raise WildsegError(f"start_from: {name} has another crop or head than this recipe") from error


def _parts(config: NetworkConfig) -> tuple[str | None, ...]:
    config = config.pinned()
    return config.architecture, config.backbone, config.detail
