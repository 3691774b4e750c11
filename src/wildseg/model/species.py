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


@dataclass(frozen=True)
class SpeciesClass:
    name: str
    kind: str  # its names in the table


@dataclass(frozen=True)
class SpeciesConfig:
    classifier: str
    classes: tuple[SpeciesClass, ...] = ()

    def is_foreign(self, names: Sequence[str], probs: np.ndarray) -> np.ndarray:
        """(N,) bool: which objects, said to be of these classes, are of a species that the model lacks."""
        kinds = {entry.name: _kinds()[entry.kind] for entry in self.classes}
        familiar = {output for kind in kinds.values() for output in (*kind.outputs, *kind.above)}
        foreign = probs[:, sorted(_all_outputs() - familiar)].sum(axis=1)
        own = np.array([row[[*kinds[name].outputs]].sum() for name, row in zip(names, probs, strict=True)])
        return (foreign > _LEAST_FOREIGN) & (foreign > _FOREIGN_ODDS * own)


def kinds_named(name: str) -> list[str]:
    """The animals that a class's name could mean."""
    return [kind for kind in _kinds() if {name.lower(), f"{name.lower()}s"} & {*kind.split(",")}]


def recognised_kind(name: str, probs: np.ndarray) -> str | None:
    """What the name means, going by (N, K) outputs for the class's examples. A "mouse" may be no animal."""
    shares = {kind: probs[:, [*_kinds()[kind].outputs]].sum(axis=1).mean() for kind in kinds_named(name)}
    best = max(shares, key=shares.__getitem__)
    return best if shares[best] >= _LEAST_RECOGNISED else None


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
