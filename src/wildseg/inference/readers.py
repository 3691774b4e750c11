"""From a model's description to a running network."""

from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save

from wildseg.errors import WildsegError, reason
from wildseg.files import write_bytes
from wildseg.inference.store import WEIGHTS_FILE, ModelSpec, StoredModel
from wildseg.inference.torch_reader import TorchBoxReader, TorchReader, build_box_reader, eager
from wildseg.networks.describer import Describer


def build_reader(spec: ModelSpec, device: torch.device, *, pretrained: bool = True) -> TorchReader:
    """The pretrained parts, with untrained heads. `pretrained=False` spares weights that will be replaced."""
    if not spec.network.has_queries:
        return build_box_reader(spec, device)
    # Imported here, because transformers' Mask2Former adds to every start.
    from wildseg.inference.query_reader import TorchQueryReader
    from wildseg.networks.queries.network import LastLayer, QueryNetwork

    network = QueryNetwork(spec.network, spec.classes, pretrained=pretrained).to(device)
    graph = eager(LastLayer(network), device, 0)
    return TorchQueryReader(
        config=spec.network,
        method=spec.method.name,
        classes=spec.classes,
        graph=graph,
        network=network,
        device=device,
    )


def load_reader(model: StoredModel, device: torch.device) -> TorchReader:
    with torch.random.fork_rng(devices=[]):  # loading must not move the caller's random stream
        reader = build_reader(model.spec, device, pretrained=False)
    if not model.is_foreign:
        try:
            reader.network.load_state_dict(load_weights(model))
        except RuntimeError as error:
            raise WildsegError(
                f"{model.folder}: the weights do not fit the network ({reason(error)})"
            ) from error
    reader.network.eval()
    return reader


def build_describer(reader: TorchReader, backbone: str) -> Describer:
    is_shared = isinstance(reader, TorchBoxReader) and reader.config.backbone == backbone
    return Describer(backbone, reader.device, reader.trunk.dino if is_shared else None)  # type: ignore[attr-defined]


def load_weights(model: StoredModel) -> dict[str, torch.Tensor]:
    try:
        return load_file(model.folder / WEIGHTS_FILE)
    except (OSError, SafetensorError) as error:
        raise WildsegError(f"{model.folder / WEIGHTS_FILE}: cannot be loaded ({reason(error)})") from error


def write_weights(folder: Path, reader: TorchReader) -> None:
    weights = {name: value.cpu().contiguous() for name, value in reader.network.state_dict().items()}
    # The scout never trains again, and half precision keeps a model under 20 MB.
    weights |= {name: value.half() for name, value in weights.items() if name.startswith("scout.finder.")}
    write_bytes(folder / WEIGHTS_FILE, save(weights))
