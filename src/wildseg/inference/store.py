"""A model folder: model.json and model.safetensors. Opening one runs no code from it."""

import os
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from wildseg.classes import ClassTable
from wildseg.errors import WildsegError, reason, unknown_name
from wildseg.files import PathLike, digest, read_json, stamp, write_json
from wildseg.hub import fetch
from wildseg.inference.foreign import foreign_classes
from wildseg.networks.config import ImageSize, NetworkConfig
from wildseg.openset.config import MethodConfig
from wildseg.openset.decision import Thresholds
from wildseg.settings import from_table

FORMAT_VERSION = 1
SPEC_FILE, WEIGHTS_FILE = "model.json", "model.safetensors"
_FOREIGN_FILE = "config.json"
DEFAULT_MODEL = "coco"
_BUILT_IN = Path(__file__).parent.parent / "models"


@dataclass(frozen=True)
class ModelSpec:
    network: NetworkConfig
    method: MethodConfig
    thresholds: Thresholds
    classes: ClassTable
    training: dict[str, Any] = field(default_factory=dict)  # how it was made; nothing depends on it


@dataclass(frozen=True)
class StoredModel:
    folder: Path
    spec: ModelSpec
    is_foreign: bool = False  # a checkpoint in transformers' format

    def fingerprint(self) -> str:
        return digest(self.spec, stamp(self.folder / WEIGHTS_FILE))


def open_model(name: PathLike) -> StoredModel:
    """A built-in name, a path or a Hub id."""
    folder = _find_folder(name)
    if (folder / SPEC_FILE).exists():
        return StoredModel(folder, _read_spec(folder))
    if (folder / _FOREIGN_FILE).exists():
        return StoredModel(folder, _foreign_spec(folder, os.fspath(name)), is_foreign=True)
    raise WildsegError(f"{folder}: not a finished model: it has no {SPEC_FILE}")


def _find_folder(name: PathLike) -> Path:
    built_in = [path.parent.name for path in _BUILT_IN.glob(f"*/{SPEC_FILE}")]
    if isinstance(name, str) and name in built_in:
        return _BUILT_IN / name
    path = Path(name)
    if path.is_dir():
        return path
    # A mistyped path such as runs/modle must not be sent to the Hub.
    if isinstance(name, str) and re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name) and not path.parent.exists():
        return fetch(name, (SPEC_FILE, WEIGHTS_FILE), (_FOREIGN_FILE, WEIGHTS_FILE))
    if len(path.parts) > 1 or path.exists():
        raise WildsegError(f"{path}: no such model folder")
    raise unknown_name("model", str(name), built_in)


def _foreign_spec(folder: Path, name: str) -> ModelSpec:
    config = read_json(folder / _FOREIGN_FILE)
    if not isinstance(config, dict) or config.get("model_type") != "mask2former":
        raise WildsegError(f"{name}: neither a wildseg model nor a Mask2Former checkpoint")
    try:
        classes = foreign_classes(config, Path(name).name)
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise WildsegError(f"{folder / _FOREIGN_FILE}: id2label is faulty ({reason(error)})") from error
    size = ImageSize(800, 1333, None) if classes.things else ImageSize(512, 2048, None)
    network = NetworkConfig("transformers", str(folder), None, size, thingness=False)
    return ModelSpec(network, MethodConfig("supervised"), Thresholds(known=0.8, stuff_pixels=0), classes)


def _read_spec(folder: Path) -> ModelSpec:
    path = folder / SPEC_FILE
    content = read_json(path)
    version = content.pop("format_version", None) if isinstance(content, dict) else None
    if not isinstance(version, int):
        raise WildsegError(f"{path}: not a wildseg model")
    if version > FORMAT_VERSION:
        raise WildsegError(f"{path}: has format version {version}; upgrade wildseg to open it")
    try:
        return from_table(ModelSpec, content)
    except WildsegError as error:
        raise WildsegError(f"{path}: {error}") from error


def write_spec(folder: Path, spec: ModelSpec) -> None:
    write_json(folder / SPEC_FILE, {"format_version": FORMAT_VERSION, **asdict(spec)}, indent=1)
