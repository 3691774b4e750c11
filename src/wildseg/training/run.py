"""`train`: from data to a model folder."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from wildseg.datasets.hidden import HiddenSpec
from wildseg.support.files import PathLike, as_paths
from wildseg.training.base_model import starting_from
from wildseg.training.budget import Budget
from wildseg.training.corpus import gather_corpus
from wildseg.training.recipe import bounded, load_recipe
from wildseg.training.unseen import with_unseen_start


def train(
    data: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    model: PathLike | None = None,
    recipe: PathLike = "quick",
    unknown: HiddenSpec = None,
    minutes: float | None = None,
    steps: int | None = None,
    seed: int | None = None,
    split: str = "train",
    changes: Mapping[str, Any] | None = None,
    cache: PathLike | None = None,
    device: str | None = None,
) -> Path:
    """Train a model on one or more data sets, and return its folder. The same call resumes.

    The classes of `model` stay, and the data's are added and go first.
    `unknown` hides classes. `minutes` bounds the whole call; `steps` alone lifts the recipe's time bound.
    `changes` sets recipe keys, as in {"method.delta": 0.95}. `cache` keeps frozen features for other runs.
    """
    started = time.monotonic()
    settings = load_recipe(recipe, bounded(changes, minutes, steps, seed))
    corpus = gather_corpus(as_paths(data), split, unknown, settings)
    corpus.check_suits(settings)
    settings = with_unseen_start(settings, corpus.hidden, changes)
    start, settings = starting_from(model, corpus, settings)

    from wildseg.training import session  # torch takes seconds: the input is checked first

    place = session.Workplace.enter(device, cache)
    session.run_session(corpus, settings, Budget(settings.schedule, started), Path(out), place, start)
    if place.team.is_first:
        session.warn_of_omissions(Path(out))
    return Path(out)
