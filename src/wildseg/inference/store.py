"""A model folder: model.json and safetensors files. Opening one runs no code from it."""

import os
import re
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from wildseg.classes import Category, ClassTable
from wildseg.errors import WildsegError, reason, unknown_name
from wildseg.files import PathLike, digest, read_json, read_versioned, stamp, write_bytes, write_json
from wildseg.hub import fetch
from wildseg.inference.foreign import foreign_classes
from wildseg.inference.views import PLAIN_VIEWS, ImageView
from wildseg.networks.config import ImageSize, NetworkConfig
from wildseg.openset.config import MethodConfig
from wildseg.openset.decision import Thresholds
from wildseg.openset.exemplars import ExemplarConfig, Exemplars
from wildseg.settings import from_table

FORMAT_VERSION = 1
SPEC_FILE, WEIGHTS_FILE, EXEMPLARS_FILE = "model.json", "model.safetensors", "exemplars.safetensors"
_FOREIGN_FILE = "config.json"
DEFAULT_MODEL = "coco"
_BUILT_IN = Path(__file__).parent.parent / "models"
_ACCURATE_MODEL = "coco-accurate"


@dataclass(frozen=True)
class ModelSpec:
    network: NetworkConfig
    method: MethodConfig
    thresholds: Thresholds
    classes: ClassTable
    training: dict[str, Any] = field(default_factory=dict)  # how it was made; nothing depends on it
    exemplars: ExemplarConfig | None = None
    taught: tuple[Category, ...] = ()  # classes that only exemplars know; their ids are above all others
    refiner: str | None = None  # a SAM 2.1 that redraws the objects' masks
    views: tuple[ImageView, ...] = PLAIN_VIEWS

    @property
    def describer_name(self) -> str:
        """The DINOv2 that its exemplars come from, or would."""
        network = self.network if self.network.architecture == "quick" else NetworkConfig()
        return self.exemplars.backbone if self.exemplars else network.backbone

    @property
    def has_scout(self) -> bool:
        """The other methods are baselines, and stay as published."""
        is_suited = (self.network.architecture, self.method.name) == ("quick", "dual-decision")
        return bool(is_suited and self.network.scout_steps and self.classes.things)

    @property
    def class_outputs(self) -> int:
        """Of a box head: the things, the background, and the method's own classes."""
        return len(self.classes.things) + 1 + self.method.extra_classes

    @property
    def all_classes(self) -> ClassTable:
        return replace(self.classes, known=(*self.classes.known, *self.taught))


@dataclass(frozen=True)
class StoredModel:
    folder: Path
    spec: ModelSpec
    is_foreign: bool = False  # a checkpoint in transformers' format

    @property
    def is_exported(self) -> bool:
        return not (self.folder / WEIGHTS_FILE).exists() and any(self.folder.glob("*.onnx"))

    def fingerprint(self) -> str:
        weights = sorted(self.folder.glob("*.onnx")) if self.is_exported else [self.folder / WEIGHTS_FILE]
        return digest(self.spec, list(map(stamp, weights)))

    def fetch_parts(self) -> None:
        """The frozen parts, which training needs even where compiled graphs stand in for them."""
        network = self.spec.network
        if network.architecture == "quick" and not self.is_exported:
            for name in filter(None, (network.backbone, network.detail, network.detector)):
                fetch(name, (_FOREIGN_FILE, WEIGHTS_FILE))

    def read_exemplars(self) -> Exemplars | None:
        if self.spec.exemplars is None:
            return None
        path, classes = self.folder / EXEMPLARS_FILE, self.spec.exemplars.classes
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
    if (folder / _FOREIGN_FILE).exists():
        return StoredModel(folder, _foreign_spec(folder, os.fspath(name)), is_foreign=True)
    raise WildsegError(f"{folder}: not a finished model: it has no {SPEC_FILE}")


def _accurate(model: StoredModel) -> StoredModel:
    """The same weights. SAM mends hazy masks, so the network's own have no say in the scores."""
    spec = replace(
        model.spec,
        refiner="facebook/sam2.1-hiera-tiny",
        views=(ImageView(1.3), ImageView(1.0, True), ImageView()),
        thresholds=replace(model.spec.thresholds, known=0.6, objectness=0.5, mask_weight=0.0),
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
            (_FOREIGN_FILE, WEIGHTS_FILE),
        )
    if len(path.parts) > 1 or path.exists():
        raise WildsegError(f"{path}: no such model folder")
    raise unknown_name("model", str(name), [*built_in, _ACCURATE_MODEL])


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
