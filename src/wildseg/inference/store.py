"""A model folder: model.json and model.safetensors. Opening one runs no code from it."""

import re
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from wildseg.classes import ClassTable
from wildseg.errors import WildsegError, unknown_name
from wildseg.files import PathLike, read_json, write_json
from wildseg.hub import fetch
from wildseg.networks.config import NetworkConfig
from wildseg.openset.config import MethodConfig
from wildseg.openset.decision import Thresholds
from wildseg.settings import from_table

FORMAT_VERSION = 1
SPEC_FILE, WEIGHTS_FILE = "model.json", "model.safetensors"
DEFAULT_MODEL = "coco"
_BUILT_IN = Path(__file__).parent.parent / "models"


@dataclass(frozen=True)
class ModelSpec:
    network: NetworkConfig
    method: MethodConfig
    thresholds: Thresholds
    classes: ClassTable
    training: dict[str, Any] = field(default_factory=dict)  # how it was made; nothing depends on it


def built_in_folder(name: str) -> Path:
    return _BUILT_IN / name


def find_model(name: PathLike) -> Path:
    """The folder of a built-in name, a path or a Hub id."""
    built_in = [path.parent.name for path in _BUILT_IN.glob(f"*/{SPEC_FILE}")]
    if isinstance(name, str) and name in built_in:
        return built_in_folder(name)
    path = Path(name)
    if path.is_dir():
        if not (path / SPEC_FILE).exists():
            raise WildsegError(f"{path}: not a finished model: it has no {SPEC_FILE}")
        return path
    # A mistyped path such as runs/modle must not be sent to the Hub.
    if isinstance(name, str) and re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name) and not path.parent.exists():
        return fetch(name, (SPEC_FILE, WEIGHTS_FILE))
    if len(path.parts) > 1 or path.exists():
        raise WildsegError(f"{path}: no such model folder")
    raise unknown_name("model", str(name), built_in)


def read_spec(folder: Path) -> ModelSpec:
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
