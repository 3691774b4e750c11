"""`train`: from data to a model folder."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from wildseg.datasets.hidden import HiddenSpec
from wildseg.support.files import PathLike, as_paths
from wildseg.training.budget import Budget
from wildseg.training.corpus import gather_corpus
from wildseg.training.recipe import bounded, load_recipe


def train(
    data: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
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

    `unknown` hides classes. `minutes` bounds the whole call; `steps` alone lifts the recipe's time bound.
    `changes` sets recipe keys, as in {"method.delta": 0.95}. `cache` keeps frozen features for other runs.
    """
    started = time.monotonic()
    settings = load_recipe(recipe, bounded(changes, minutes, steps, seed))
    corpus = gather_corpus(as_paths(data), split, unknown, settings)
    corpus.check_suits(settings)

    from wildseg.training.session import (  # torch takes seconds: the input is checked first
        Workplace,
        run_session,
    )

    budget = Budget(settings.schedule, started)
    run_session(corpus, settings, budget, Path(out), Workplace.enter(device, cache))
    return Path(out)
