"""Embeddings of a run's unknown objects. Each is computed once, and kept with the results."""

import zipfile
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from wildseg.discovery.catalogue import Catalogue
from wildseg.files import atomic, digest
from wildseg.jobs import STATE_FOLDER
from wildseg.media.crops import squared
from wildseg.progress import progress_bar
from wildseg.segmenting.model import Model

_BATCH = 64


def embed_sightings(catalogue: Catalogue, keys: Sequence[str], model: Model) -> np.ndarray:
    """(N, D), for N above 0."""
    path = catalogue.folder / STATE_FOLDER / f"looks-{digest(model.describer_name)}.npz"
    known: dict[str, np.ndarray] = {}
    with suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile), np.load(path) as stored:
        known = dict(zip(stored["digests"].tolist(), stored["looks"], strict=True))
    digests = [digest(key, catalogue.sightings[key].crop_path.stat().st_size) for key in keys]
    missing = [place for place, each in enumerate(digests) if each not in known]
    if missing:
        with progress_bar() as bar:
            for start in bar.track(range(0, len(missing), _BATCH), description="Looking at unknown objects"):
                places = missing[start : start + _BATCH]
                looks = model.describe(squared([catalogue.crop(keys[place]) for place in places]))
                known |= {
                    digests[place]: look for place, look in zip(places, looks.astype(np.float16), strict=True)
                }
        with atomic(path) as scratch, scratch.open("wb") as file:
            np.savez(file, digests=list(known), looks=np.stack(list(known.values())))
    return np.stack([known[each] for each in digests]).astype(np.float32)
