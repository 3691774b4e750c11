"""Embeddings of a run's unknown objects. Each is computed once, and kept with the results."""

import time
import zipfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import batched
from pathlib import Path

import numpy as np

from wildseg.discovery.catalogue import Catalogue
from wildseg.support.files import atomic, digest
from wildseg.support.jobs import STATE_FOLDER
from wildseg.support.progress import progress_bar

_BATCH = 16
_SAVE_SECONDS = 60


def embed_unknowns(
    catalogue: Catalogue, keys: Sequence[str], network: str, embed: Callable[[list[np.ndarray]], np.ndarray]
) -> np.ndarray:
    """(N, D), for N above 0. `embed` takes crops, and `network` names its weights."""
    path = catalogue.folder / STATE_FOLDER / f"looks-{digest(network)}.npz"
    kept = _read(path)
    digests = {key: _digest(catalogue, key) for key in keys}
    if missing := [key for key in keys if digests[key] not in kept]:
        saved_at = time.monotonic()
        try:
            with progress_bar() as bar:
                batches = list(batched(missing, _BATCH, strict=False))
                for batch in bar.track(batches, description=f"Looking at {len(missing):,} unknown objects"):
                    embeddings = embed([catalogue.crop(key) for key in batch]).astype(np.float16)
                    kept.update(zip(map(digests.__getitem__, batch), embeddings, strict=True))
                    if time.monotonic() > saved_at + _SAVE_SECONDS:
                        _write(path, kept)
                        saved_at = time.monotonic()
        finally:
            _write(path, kept)
    return np.stack([kept[digests[key]] for key in keys]).astype(np.float32)


def _digest(catalogue: Catalogue, key: str) -> str:
    """It changes when the photo is segmented anew, and not when the results are copied."""
    unknown = catalogue.unknowns[key]
    return digest(key, unknown.score, unknown.crop_path.stat().st_size)


def _read(path: Path) -> dict[str, np.ndarray]:
    with suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile), np.load(path) as stored:
        return dict(zip(stored["digests"].tolist(), stored["looks"], strict=True))
    return {}


def _write(path: Path, embeddings: dict[str, np.ndarray]) -> None:
    """A folder that cannot be written only costs time."""
    with suppress(OSError), atomic(path) as scratch, scratch.open("wb") as file:
        np.savez(file, digests=list(embeddings), looks=np.array(list(embeddings.values())))
