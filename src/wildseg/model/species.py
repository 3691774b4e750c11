"""A second opinion on animals, from a classifier that knows 4,000 kinds of them.

A detector calls a rhino an elephant, and is sure of it. This one's outputs are pooled by WordNet's tree.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

_TABLE = Path(__file__).with_name("animals.tsv")
_LEAST_RECOGNISED = 0.1  # the mean probability of a class's kind on its own examples
# On COCO's training images, these veto 3% of true animals, and 90% of a species that is left out.
_LEAST_FOREIGN = 0.3
_FOREIGN_ODDS = 8.0
_LEAST_ANIMAL = 0.3  # the mean probability of any animal on the examples of a class whose name tells nothing
_KIND_SHARE = 0.6  # of that, which its kind must hold: on COCO, a species gets 0.65 up, a subgroup 0.4


@dataclass(frozen=True)
class SpeciesClass:
    name: str
    kind: str  # its names in the table
    least_prob: float = 0.0  # that its kind must have, where the network may claim what is no animal at all

    def probs(self, probs: np.ndarray) -> np.ndarray:
        """(N, K) outputs -> (N,) of its kind."""
        return probs[:, [*_kinds()[self.kind].outputs]].sum(axis=1)


@dataclass(frozen=True)
class SpeciesConfig:
    classifier: str
    classes: tuple[SpeciesClass, ...] = ()

    def is_foreign(self, names: Sequence[str], probs: np.ndarray) -> np.ndarray:
        """(N,) bool: which objects, said to be of these classes, are of a species that the model lacks."""
        kinds = [_kinds()[entry.kind] for entry in self.classes]
        familiar = {output for kind in kinds for output in (*kind.outputs, *kind.above)}
        foreign = probs[:, sorted(_all_outputs() - familiar)].sum(axis=1)
        return _outweighs(foreign, self._own(names, probs))

    def least_probs(self, names: Sequence[str]) -> np.ndarray:
        by_name = {entry.name: entry.least_prob for entry in self.classes}
        return np.array([by_name.get(name, 0.0) for name in names])

    def is_unsupported(self, names: Sequence[str], probs: np.ndarray, sharpness: np.ndarray) -> np.ndarray:
        """(N,) bool. Less is asked of a small object, whose `sharpness` is below 1."""
        return self._own(names, probs) < self.least_probs(names) * sharpness.clip(max=1)

    def corrected(self, names: Sequence[str], probs: np.ndarray) -> list[str]:
        """The names, changed where an object is clearly of another of the model's own species."""
        shares = np.column_stack([entry.probs(probs) for entry in self.classes])
        best = [self.classes[column].name for column in shares.argmax(axis=1)]
        return np.where(_outweighs(shares.max(axis=1), self._own(names, probs)), best, names).tolist()

    def _own(self, names: Sequence[str], probs: np.ndarray) -> np.ndarray:
        by_name = {entry.name: entry.probs(probs) for entry in self.classes}
        return np.array([by_name[name][row] for row, name in enumerate(names)])


def _outweighs(other: np.ndarray, own: np.ndarray) -> np.ndarray:
    return (other > _LEAST_FOREIGN) & (other > _FOREIGN_ODDS * own)


def kinds_named(name: str) -> list[str]:
    """The animals that a class's name could mean."""
    return [kind for kind in _kinds() if {name.lower(), f"{name.lower()}s"} & {*kind.split(",")}]


def recognised_kind(name: str, probs: np.ndarray) -> str | None:
    """What animal a class is, going by (N, K) outputs for its examples. A "mouse" may be none.

    If its name does not say, it is the narrowest kind that takes in most of what the examples look like.
    """
    mean = probs.mean(axis=0)
    shares = {kind: mean[[*entry.outputs]].sum() for kind, entry in _kinds().items()}
    named = max(kinds_named(name), key=shares.__getitem__, default=None)
    if named and shares[named] >= _LEAST_RECOGNISED:
        return named
    animal = mean[[*_all_outputs()]].sum()
    fitting = [kind for kind in shares if animal >= _LEAST_ANIMAL and shares[kind] >= _KIND_SHARE * animal]
    return min(fitting, key=lambda kind: len(_kinds()[kind].outputs), default=None)


class _Kind(NamedTuple):
    outputs: set[int]  # its own, and those of all its breeds
    above: set[int]  # wider words, such as "ungulate", which speak neither for it nor against it


@functools.cache
def _kinds() -> dict[str, _Kind]:
    kinds: dict[str, _Kind] = {}
    path: list[tuple[_Kind, list[int]]] = []  # from the root: each kind, and its own output if it has one
    for line in _TABLE.read_text(encoding="utf-8").splitlines():
        if not line.startswith("#"):
            depth, output, names = line.split("\t")
            own = [int(output)] if output else []
            del path[int(depth) :]
            kind = kinds.setdefault(names, _Kind(set(), set()))
            kind.above.update(output for _, outputs in path for output in outputs)
            path.append((kind, own))
            for wider, _ in path:
                wider.outputs.update(own)
    return kinds


@functools.cache
def _all_outputs() -> set[int]:
    return {output for kind in _kinds().values() for output in kind.outputs}
