"""Embeddings of examples of each class, with which an object is compared."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from wildseg.core.classes import UNKNOWN_NAME, Category
from wildseg.core.evidence import UNKNOWN_INDEX
from wildseg.naming.matching import SIGLIP
from wildseg.networks.frozen.graphs import crop_encoder_graph, describer_graph
from wildseg.runtime.graph import Graph

LEAST_BOX_SHARE = 0.02  # of the image: a smaller object is too blurred to be judged unfamiliar
_LEAST_EXAMPLES = 8
_VETO_SHARE = 0.6  # of the likeness that a class's own examples typically have to each other
_TIGHT_LIKENESS = 0.5  # a class whose examples are less alike than this has no typical look to miss
TAUGHT_LIKENESS = 0.35
_NEIGHBOURS = 3


@dataclass(frozen=True)
class ExemplarClass:
    name: str
    veto_below: float = -1.0  # an object that is less like its nearest examples than this is not of the class
    is_taught: bool = False  # an object that is most like these examples takes the class
    is_named: bool = False  # it has no examples, but SigLIP's embeddings of its name and then of its rivals'
    rivals: tuple[str, ...] = ()  # the known classes whose objects a named class may take
    # An object is also vetoed if its likeness, less that to the exemplars of `unknown`, is below this.
    least_lead: float | None = None


@dataclass(frozen=True)
class ExemplarConfig:
    backbone: str
    classes: tuple[ExemplarClass, ...] = ()

    def graphs(self) -> list[Graph]:
        has_named = any(entry.is_named for entry in self.classes)
        return [describer_graph(self.backbone), *([crop_encoder_graph(SIGLIP)] if has_named else [])]


@dataclass(frozen=True)
class Exemplars:
    config: ExemplarConfig
    embeddings: Mapping[str, np.ndarray]  # by class name: (E, D), unit length

    @property
    def has_taught(self) -> bool:
        return any(entry.is_taught for entry in self.config.classes)

    @property
    def pictured(self) -> Exemplars:
        return self._of([entry for entry in self.config.classes if not entry.is_named])

    @property
    def named(self) -> Exemplars:
        return self._of([entry for entry in self.config.classes if entry.is_named])

    def with_class(self, entry: ExemplarClass, embeddings: np.ndarray) -> Exemplars:
        """In place of any of that name."""
        entries = {each.name: each for each in (*self.config.classes, entry)}
        config = replace(self.config, classes=tuple(entries.values()))
        return Exemplars(config, {**self.embeddings, entry.name: embeddings})

    def could_change(
        self, things: Sequence[Category], class_indices: np.ndarray, box_shares: np.ndarray
    ) -> np.ndarray:
        """(N,) bool: the objects whose class the exemplars could change."""
        can_veto = (self._columns(things)[0] > -1) | np.isfinite(self._least_leads(things))
        return (can_veto[class_indices] & (box_shares >= LEAST_BOX_SHARE)) | self.has_taught

    def reconsider(
        self,
        things: Sequence[Category],
        class_indices: np.ndarray,
        box_shares: np.ndarray,
        embeddings: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """New class indices for objects with these embeddings, and (N,) their support for a taught class.

        That is 0 if none takes them, and else from a half up.
        """
        veto_below, is_taught = self._columns(things)
        likeness = np.full((len(embeddings), len(things) + 1), -1.0)  # the last column is for unknown objects
        for index, thing in enumerate(things):
            if thing.name in self.embeddings:
                # Of a handful of taught examples, only one may show the object's pose.
                cosines = embeddings @ self.embeddings[thing.name].T
                likeness[:, index] = _nearest_mean(cosines, 1 if is_taught[index] else _NEIGHBOURS)
        own = likeness[np.arange(len(embeddings)), class_indices]
        is_vetoed = own < veto_below[class_indices]
        if UNKNOWN_NAME in self.embeddings:
            lead = own - likeness_to(self.embeddings[UNKNOWN_NAME], embeddings)
            is_vetoed |= lead < self._least_leads(things)[class_indices]
        is_vetoed &= box_shares >= LEAST_BOX_SHARE
        nearest = likeness.argmax(axis=1)
        takes = is_taught[nearest] & (likeness.max(axis=1) >= TAUGHT_LIKENESS)
        support = np.where(takes, np.minimum(likeness.max(axis=1) / (2 * TAUGHT_LIKENESS), 1), 0)
        return np.where(takes, nearest, np.where(is_vetoed, UNKNOWN_INDEX, class_indices)), support

    def _of(self, entries: list[ExemplarClass]) -> Exemplars:
        embeddings = {entry.name: self.embeddings[entry.name] for entry in entries}
        return Exemplars(replace(self.config, classes=tuple(entries)), embeddings)

    def _least_leads(self, things: Sequence[Category]) -> np.ndarray:
        leads = {c.name: c.least_lead for c in self.config.classes if c.least_lead is not None}
        return np.array([*(leads.get(thing.name, -np.inf) for thing in things), -np.inf])

    def _columns(self, things: Sequence[Category]) -> tuple[np.ndarray, np.ndarray]:
        by_name = {entry.name: entry for entry in self.config.classes}
        entries = [*(by_name.get(thing.name, ExemplarClass("")) for thing in things), ExemplarClass("")]
        return np.array([e.veto_below for e in entries]), np.array([e.is_taught for e in entries])


def veto_threshold(embeddings: np.ndarray) -> float:
    """From one class's examples, each from another image and judged against the rest."""
    if len(embeddings) < _LEAST_EXAMPLES:
        return -1.0
    typical = float(np.median(likeness_within(embeddings)))
    return round(_VETO_SHARE * typical, 4) if typical > _TIGHT_LIKENESS else -1.0


def likeness_to(examples: np.ndarray, embeddings: np.ndarray) -> np.ndarray:
    """(N,): of each embedding, to the nearest examples."""
    return _nearest_mean(embeddings @ examples.T, _NEIGHBOURS)


def likeness_within(examples: np.ndarray) -> np.ndarray:
    """(E,): of each example, to the nearest of the others."""
    return _nearest_mean(examples @ examples.T - 2 * np.eye(len(examples)), _NEIGHBOURS)


def _nearest_mean(cosines: np.ndarray, count: int) -> np.ndarray:
    return np.sort(cosines, axis=1)[:, -count:].mean(axis=1)
