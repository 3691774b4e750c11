"""A model folder: model.json and safetensors files. Opening one runs no code from it."""

import os
import re
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from wildseg.core.thresholds import Thresholds
from wildseg.methods.config import MethodConfig
from wildseg.model.checkpoints import checkpoint_classes
from wildseg.model.exemplars import Exemplars
from wildseg.model.second_opinion import SecondOpinion
from wildseg.model.spec import ModelSpec
from wildseg.model.views import ImageView
from wildseg.networks.config import ImageSize, NetworkConfig
from wildseg.support.errors import WildsegError, reason, unknown_name
from wildseg.support.files import PathLike, digest, read_json, read_versioned, stamp, write_bytes, write_json
from wildseg.support.hub import CONFIG_FILE, WEIGHTS_FILE, fetch
from wildseg.support.settings import from_table

FORMAT_VERSION = 2  # it only adds to version 1, which therefore opens as it is
SPEC_FILE = "model.json"
EXEMPLARS_FILE = "exemplars.safetensors"
DEFAULT_MODEL = "coco"
_BUILT_IN = Path(__file__).parent.parent / "models"
_ACCURATE_MODEL = "coco-accurate"


@dataclass(frozen=True)
class StoredModel:
    folder: Path
    spec: ModelSpec
    is_checkpoint: bool = False  # in transformers' format

    @property
    def is_exported(self) -> bool:
        return not (self.folder / WEIGHTS_FILE).exists() and any(self.folder.glob("*.onnx"))

    def fingerprint(self) -> str:
        weights = sorted(self.folder.glob("*.onnx")) if self.is_exported else [self.folder / WEIGHTS_FILE]
        return digest(self.spec, list(map(stamp, weights)))

    def read_second_opinion(self) -> SecondOpinion:
        return SecondOpinion(self.read_exemplars(), self.spec.species)

    def read_exemplars(self) -> Exemplars | None:
        if self.spec.exemplars is None:
            return None
        path = self.folder / EXEMPLARS_FILE
        classes = self.spec.exemplars.classes
        try:
            stored = load_file(path)
            return Exemplars(
                self.spec.exemplars,
                {c.name: stored[str(n)].astype(np.float32) for n, c in enumerate(classes)},
            )
        except (OSError, KeyError, SafetensorError) as error:
            raise WildsegError(f"{path}: cannot be loaded ({reason(error)})") from error


def open_model(name: PathLike) -> StoredModel:
    """A built-in name, a path or a Hub id."""
    if name == _ACCURATE_MODEL:
        return _accurate(open_model(DEFAULT_MODEL))
    folder = _find_folder(name)
    if (folder / SPEC_FILE).exists():
        return StoredModel(folder, _read_spec(folder))
    if (folder / CONFIG_FILE).exists():
        return StoredModel(folder, _checkpoint_spec(folder, os.fspath(name)), is_checkpoint=True)
    raise WildsegError(f"{folder}: not a finished model: it has no {SPEC_FILE}")


def _accurate(model: StoredModel) -> StoredModel:
    """The same weights. SAM mends hazy masks, so the network's own have no say in the scores."""
    spec = replace(
        model.spec,
        refiner="facebook/sam2.1-hiera-tiny",
        views=(ImageView(1.3), ImageView(1.0, True), ImageView()),
        thresholds=replace(model.spec.thresholds, known=0.6, mask_weight=0.0),
    )
    return replace(model, spec=spec)


def _find_folder(name: PathLike) -> Path:
    built_in = [path.parent.name for path in _BUILT_IN.glob(f"*/{SPEC_FILE}")]
    if isinstance(name, str) and name in built_in:
        return _BUILT_IN / name
    path = Path(name)
    if path.is_dir():
        return path
    # A mistyped path such as runs/modle must not be sent to the Hub.
    if isinstance(name, str) and re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name) and not path.parent.exists():
        return fetch(
            name,
            (EXEMPLARS_FILE, SPEC_FILE, WEIGHTS_FILE),
            (SPEC_FILE, WEIGHTS_FILE),
            (CONFIG_FILE, WEIGHTS_FILE),
        )
    if len(path.parts) > 1 or path.exists():
        raise WildsegError(f"{path}: no such model folder")
    raise unknown_name("model", str(name), [*built_in, _ACCURATE_MODEL])


def _checkpoint_spec(folder: Path, name: str) -> ModelSpec:
    config = read_json(folder / CONFIG_FILE)
    if not isinstance(config, dict) or config.get("model_type") != "mask2former":
        raise WildsegError(f"{name}: neither a wildseg model nor a Mask2Former checkpoint")
    try:
        classes = checkpoint_classes(config, Path(name).name)
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise WildsegError(f"{folder / CONFIG_FILE}: id2label is faulty ({reason(error)})") from error
    size = ImageSize(800, 1333, None) if classes.things else ImageSize(512, 2048, None)
    backbone = (
        str(folder) if Path(name).is_dir() else f"{name.partition('@')[0]}@{folder.name}"
    )  # and not the cache's path
    network = NetworkConfig("transformers", backbone, None, size, thingness=False)
    return ModelSpec(network, MethodConfig("supervised"), Thresholds(known=0.8, stuff_pixels=0), classes)


def _read_spec(folder: Path) -> ModelSpec:
    path = folder / SPEC_FILE
    content = read_versioned(path, FORMAT_VERSION)
    try:
        return from_table(ModelSpec, content)
    except WildsegError as error:
        raise WildsegError(f"{path}: {error}") from error


def write_exemplars(folder: Path, exemplars: Exemplars) -> None:
    """Keyed by place, since a class's name could be anything."""
    arrays = {
        str(n): exemplars.embeddings[c.name].astype(np.float16)
        for n, c in enumerate(exemplars.config.classes)
    }
    write_bytes(folder / EXEMPLARS_FILE, save(arrays))


def write_spec(folder: Path, spec: ModelSpec) -> None:
    write_json(folder / SPEC_FILE, {"format_version": FORMAT_VERSION, **asdict(spec)}, indent=1)
