"""Embeddings of a run's unknown objects. Each is computed once, and kept with the results."""

import zipfile
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from wildseg.discovery.catalogue import Catalogue
from wildseg.media.crops import squared
from wildseg.model.model import Model
from wildseg.support.files import atomic, digest
from wildseg.support.jobs import STATE_FOLDER
from wildseg.support.progress import progress_bar

_BATCH = 64


def embed_unknowns(catalogue: Catalogue, keys: Sequence[str], model: Model) -> np.ndarray:
    """(N, D), for N above 0."""
    path = catalogue.folder / STATE_FOLDER / f"looks-{digest(model.describer_name)}.npz"
    known: dict[str, np.ndarray] = {}
    with suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile), np.load(path) as stored:
        known = dict(zip(stored["digests"].tolist(), stored["looks"], strict=True))
    digests = [digest(key, catalogue.unknowns[key].crop_path.stat().st_size) for key in keys]
    missing = [place for place, each in enumerate(digests) if each not in known]
    if missing:
        with progress_bar() as bar:
            for start in bar.track(range(0, len(missing), _BATCH), description="Looking at unknown objects"):
                places = missing[start : start + _BATCH]
                embeddings = model.describe(squared([catalogue.crop(keys[place]) for place in places]))
                known |= {
                    digests[place]: embedding
                    for place, embedding in zip(places, embeddings.astype(np.float16), strict=True)
                }
        with atomic(path) as scratch, scratch.open("wb") as file:
            np.savez(file, digests=list(known), looks=np.stack(list(known.values())))
    return np.stack([known[each] for each in digests]).astype(np.float32)
