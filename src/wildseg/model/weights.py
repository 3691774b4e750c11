"""A stored model's network, in torch."""

from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save

from wildseg.model.migrations import current_weights
from wildseg.model.store import StoredModel
from wildseg.networks.network import Network
from wildseg.support.errors import WildsegError, reason
from wildseg.support.files import write_bytes
from wildseg.support.hub import WEIGHTS_FILE


def load_network(model: StoredModel) -> Network:
    network = model.spec.family.build(pretrained=False)
    try:
        network.load_state_dict(load_weights(model))
    except RuntimeError as error:
        raise WildsegError(f"{model.folder}: the weights do not fit the network ({reason(error)})") from error
    return network.eval()


def load_weights(model: StoredModel) -> dict[str, torch.Tensor]:
    try:
        return current_weights(load_file(model.folder / WEIGHTS_FILE))
    except (OSError, SafetensorError) as error:
        raise WildsegError(f"{model.folder / WEIGHTS_FILE}: cannot be loaded ({reason(error)})") from error


def write_weights(folder: Path, network: Network) -> None:
    write_bytes(folder / WEIGHTS_FILE, save(network.stored_weights()))
