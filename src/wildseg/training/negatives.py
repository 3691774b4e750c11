"""A model of few classes has never seen most things, and takes them for its own.

So it keeps the built-in model's exemplars as negatives, less those of classes like its own.
"""

from dataclasses import replace

import numpy as np

from wildseg.core.classes import UNKNOWN_NAME
from wildseg.datasets.hidden import HiddenClasses
from wildseg.methods.method import open_method
from wildseg.model.exemplars import ExemplarClass, Exemplars, likeness_to, likeness_within
from wildseg.model.second_opinion import SecondOpinion
from wildseg.model.store import DEFAULT_MODEL, open_model
from wildseg.support.hub import pinned
from wildseg.training.recipe import Recipe

_LEAST_EXAMPLES = 8
_MOST_STOLEN = 0.4  # a class that is nearer than their own to more of a class's examples is that class
_LOST_SHARE = 0.05  # of a class's own examples, which the negatives may veto


def with_negatives(opinion: SecondOpinion, recipe: Recipe, hidden: HiddenClasses) -> SecondOpinion:
    """A detector has seen enough, the baselines stay as published, and hidden classes must stay unseen."""
    own = opinion.exemplars
    is_wanted = open_method(recipe.method).learns_objectness and not recipe.network.detector
    if not (own and is_wanted and recipe.start_from) or hidden.names:
        return opinion
    bank = open_model(DEFAULT_MODEL).read_exemplars()
    if not bank or pinned(bank.config.backbone) != pinned(own.config.backbone):
        return opinion
    animals = {entry.name for entry in opinion.species.classes} if opinion.species else set()
    return replace(opinion, exemplars=armed_with(own, bank, spared=animals))


def armed_with(own: Exemplars, bank: Exemplars, *, spared: set[str]) -> Exemplars:
    """`spared` classes have a better judge: two breeds of dog look less alike than a dog and its couch."""
    within = {
        name: likeness_within(rows) for name, rows in own.embeddings.items() if len(rows) >= _LEAST_EXAMPLES
    }
    judged = within.keys() - spared

    def is_own(rows: np.ndarray) -> bool:
        stolen = (likeness_to(rows, own.embeddings[name]) > within[name] for name in judged)
        return any(each.mean() > _MOST_STOLEN for each in stolen)

    named = (entry.name for entry in bank.config.classes if not entry.is_taught)
    others = [bank.embeddings[name] for name in named if name not in own.embeddings]
    others = [rows for rows in others if not is_own(rows)]
    if not (judged and others):
        return own
    negatives = np.concatenate(others)

    def calibrated(entry: ExemplarClass) -> ExemplarClass:
        if entry.name not in judged:
            return entry
        leads = within[entry.name] - likeness_to(negatives, own.embeddings[entry.name])
        return replace(entry, least_lead=round(min(float(np.quantile(leads, _LOST_SHARE)), 0.0), 4))

    classes = (*map(calibrated, own.config.classes), ExemplarClass(UNKNOWN_NAME))
    return replace(
        own,
        config=replace(own.config, classes=classes),
        embeddings={**own.embeddings, UNKNOWN_NAME: negatives},
    )
