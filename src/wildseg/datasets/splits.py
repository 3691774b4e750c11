"""The parts of a data set, such as train and val, and which of them a name means."""

import re
from collections.abc import Callable, Collection
from pathlib import Path

from wildseg.datasets.samples import Dataset
from wildseg.support.errors import WildsegError

# A reader for each part, by its name on disk. A data set with no splits has one part, of any name.
type Splits = dict[str, Callable[[], Dataset]]

_USUAL = ("train", "val", "test")
_SPLIT_FOLDER = re.compile(r"(?:obj_)?(train|val|test)(?:ing|id|idation)?[_-]?\d*(?:_data)?", re.IGNORECASE)


def choose_split(root: Path, splits: Splits, wanted: str) -> Callable[[], Dataset]:
    chosen = names_of_split(splits, wanted)
    if not chosen and has_splits(splits):
        raise WildsegError(f"{root}: has no {wanted!r} split; name one of: {', '.join(splits)}")
    chosen = chosen or list(splits)
    chosen = [name for name in chosen if name.startswith("panoptic")] or chosen  # it has the instances too
    if len(chosen) > 1:
        raise WildsegError(f"{root}: holds several sets of labels; name one of: {', '.join(chosen)}")
    return splits[chosen[0]]


def names_of_split(names: Collection[str], split: str) -> list[str]:
    """`val` also finds val2017, valid and validation, but not trainval."""
    if split in names:
        return [split]
    stem = "val" if split in ("valid", "validation") else split
    pattern = rf"(?<![a-z]){re.escape(stem)}(ing|id|idation)?(?![a-z])"
    return [name for name in names if re.search(pattern, name, re.IGNORECASE)]


def has_splits(names: Collection[str]) -> bool:
    return any(names_of_split(names, split) for split in _USUAL)


def split_of_folder(name: str) -> str | None:
    """train, val or test, if the name says that and no more: "test_drive" is no split."""
    match = _SPLIT_FOLDER.fullmatch(name)
    return match[1].lower() if match else None
