"""A model folder: model.json and safetensors files. Opening one runs no code from it."""

import os
import re
import shutil
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from wildseg.model.checkpoints import checkpoint_spec
from wildseg.model.exemplars import Exemplars
from wildseg.model.second_opinion import SecondOpinion
from wildseg.model.spec import ModelSpec
from wildseg.model.views import ImageView
from wildseg.networks.preprocessing import CHECKPOINT_FILES
from wildseg.support.errors import WildsegError, reason, unknown_name
from wildseg.support.files import (
    PathLike,
    atomic,
    digest,
    read_versioned,
    stamp,
    write_bytes,
    write_json,
)
from wildseg.support.hub import CONFIG_FILE, WEIGHTS_FILE, fetch
from wildseg.support.settings import from_table

FORMAT_VERSION = 3  # each only adds to those before it, which therefore open as they are
SPEC_FILE = "model.json"
EXEMPLARS_FILE = "exemplars.safetensors"
BASE_FOLDER = "base"
DEFAULT_MODEL = "coco"
_BUILT_IN = Path(__file__).parent.parent / "models"
_ACCURATE_MODEL = "coco-accurate"


@dataclass(frozen=True)
class StoredModel:
    folder: Path
    spec: ModelSpec
    base_folder: Path | None = None  # if its base lies elsewhere than within it

    @property
    def base(self) -> StoredModel | None:
        if self.spec.base is None:
            return None
        return StoredModel(self.base_folder or self.folder / BASE_FOLDER, self.spec.base)

    @property
    def is_exported(self) -> bool:
        return not (self.folder / WEIGHTS_FILE).exists() and any(self.folder.glob("*.onnx"))

    def fingerprint(self) -> str:
        files = self._weight_files or Path(self.spec.network.backbone).glob(WEIGHTS_FILE)
        return digest(self.spec, list(map(stamp, files)), self.base and self.base.fingerprint())

    def copy_weights(self, out: Path) -> None:
        """Its network's, and all the files of its base."""
        for path in self._weight_files:
            _copy(path, out)
        if self.base:
            self.base.copy_as_base(out)

    def copy_as_base(self, out: Path) -> None:
        self.copy_weights(out / BASE_FOLDER)
        if self.spec.exemplars:
            _copy(self.folder / EXEMPLARS_FILE, out / BASE_FOLDER)

    @property
    def _weight_files(self) -> list[Path]:
        if self.is_exported:
            return sorted(self.folder.glob("*.onnx"))
        return [self.folder / WEIGHTS_FILE] if self.spec.family.has_own_weights else []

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


def _copy(path: Path, folder: Path) -> None:
    with atomic(folder / path.name) as scratch:
        shutil.copyfile(path, scratch)


def open_model(name: PathLike) -> StoredModel:
    """A built-in name, a path or a Hub id."""
    if name == _ACCURATE_MODEL:
        return _accurate(open_model(DEFAULT_MODEL))
    folder = _find_folder(name)
    if (folder / SPEC_FILE).exists():
        spec = _read_spec(folder)
        if not Path(name).is_dir() and not folder.is_relative_to(_BUILT_IN):
            _fetch_weights(str(name), spec)
        return StoredModel(folder, spec)
    if (folder / CONFIG_FILE).exists():
        finder = open_model(DEFAULT_MODEL)
        return StoredModel(folder, checkpoint_spec(folder, os.fspath(name), finder.spec), finder.folder)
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
        return fetch(name, (SPEC_FILE,), *CHECKPOINT_FILES)
    if len(path.parts) > 1 or path.exists():
        raise WildsegError(f"{path}: no such model folder")
    raise unknown_name("model", str(name), [*built_in, _ACCURATE_MODEL])


def _fetch_weights(repo: str, spec: ModelSpec, within: str = "") -> None:
    """Of a model on the Hub, and of its bases."""
    if spec.family.has_own_weights:
        fetch(repo, [within + WEIGHTS_FILE])
    if spec.exemplars:
        fetch(repo, [within + EXEMPLARS_FILE])
    if spec.base:
        _fetch_weights(repo, spec.base, f"{within}{BASE_FOLDER}/")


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
