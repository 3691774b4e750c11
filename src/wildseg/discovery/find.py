"""`find`: the objects of a run that match a text."""

import re
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from wildseg.discovery.catalogue import Catalogue, ListedObject
from wildseg.discovery.embeddings import embed_unknowns
from wildseg.discovery.groups import DISCOVERY_FOLDER
from wildseg.media.contact_sheet import save_crops
from wildseg.naming.matching import SIGLIP, TextMatcher, checked_text, match_probs
from wildseg.support.errors import WildsegError
from wildseg.support.files import PathLike

SHOWN = 24  # on the contact sheet, and in the command's table


@dataclass(frozen=True)
class Match:
    """It is named as in objects.csv. For a track, `time` is that of its best frame."""

    file_name: str
    segment_id: int
    score: float
    name: str  # of its class
    guess: str | None
    time: float | None

    def to_dict(self) -> dict[str, Any]:
        return {"class" if key == "name" else key: value for key, value in asdict(self).items()}


class Found(list[Match]):
    """Best first."""

    sheet: Path | None = None  # None if nothing matches


def find(
    results: PathLike,
    text: str,
    *,
    min_score: float = 0.001,
    sheet: PathLike | None = None,
    device: str | None = None,
) -> Found:
    """The unknown objects in `results` that look like `text`, and the known ones whose class it names.

    A contact sheet of the best goes to `sheet`, by default within `results`.
    """
    text = checked_text(text)
    if not 0 <= min_score <= 1:
        raise WildsegError(f"the least score must be between 0 and 1, not {min_score}")
    catalogue = Catalogue(Path(results))
    ranked = Search(catalogue, TextMatcher(device)).ranked(text)
    scored = [(catalogue.unknowns[key], score) for key, score in ranked]
    scored += [(known, known.score) for known in catalogue.known_objects(text)]
    scored = sorted((pair for pair in scored if pair[1] >= min_score), key=lambda pair: -pair[1])
    found = Found(_match(catalogue, *pair) for pair in scored)
    if found:
        path = Path(sheet) if sheet else catalogue.folder / DISCOVERY_FOLDER / f"found-{_file_stem(text)}.jpg"
        crops = [catalogue.object_crop(listed) for listed, _ in scored[:SHOWN]]
        captions = [f"{match.file_name} #{match.segment_id}: {match.score:.2f}" for match in found[:SHOWN]]
        found.sheet = save_crops(crops, captions, path)
    return found


class Search:
    """Any number of searches among a run's unknown objects."""

    def __init__(self, catalogue: Catalogue, matcher: TextMatcher | None = None) -> None:
        self._catalogue = catalogue
        self._matcher = matcher or TextMatcher()
        self._keys = list(catalogue.unknowns)

    def ranked(self, text: str) -> list[tuple[str, float]]:
        """Every key, best first, with the probability that its object is a `text`."""
        text = checked_text(text)
        if not self._keys:
            return []
        query = self._matcher.embed_texts([text])
        probs = match_probs(self._embeddings, query)[:, 0]
        return [(self._keys[place], float(probs[place])) for place in np.argsort(-probs, kind="stable")]

    @cached_property
    def _embeddings(self) -> np.ndarray:
        return embed_unknowns(self._catalogue, self._keys, SIGLIP, self._matcher.embed_crops)


def _match(catalogue: Catalogue, listed: ListedObject, score: float) -> Match:
    picture = catalogue.pictures[listed.picture]
    segment = listed.segment
    time = picture.entry["image"].get("time")
    return Match(catalogue.file_name(picture), segment.id, round(score, 4), segment.name, segment.guess, time)


def _file_stem(text: str) -> str:
    return "-".join(re.findall(r"\w+", text.lower()))[:50]
