"""`train`: from data to a model folder."""

import os
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from wildseg.datasets.splits import SplitSpec
from wildseg.errors import WildsegError
from wildseg.files import PathLike
from wildseg.training.budget import Budget
from wildseg.training.corpus import gather_corpus
from wildseg.training.recipe import load_recipe


def train(
    data: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    recipe: PathLike = "quick",
    unknown: SplitSpec = None,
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
    sources = [data] if isinstance(data, str | os.PathLike) else list(data)
    overrides = {"schedule.minutes": False} if steps is not None else {}
    options = {"schedule.minutes": minutes, "schedule.steps": steps, "seed": seed}
    given = {key: value for key, value in options.items() if value is not None}
    settings = load_recipe(recipe, {**overrides, **(changes or {}), **given})
    if unknown is not None and settings.network.detector:
        raise WildsegError(
            "--unknown cannot hide classes from a recipe's detector, which was trained on them"
        )
    corpus = gather_corpus(sources, split, unknown, settings)
    if settings.network.has_queries and corpus.has_only_boxes:
        raise WildsegError("Mask2Former learns from masks, and no object in the data has one")

    from wildseg.training.session import run_session  # torch takes seconds: the input is checked first

    budget = Budget(settings.schedule, started)
    run_session(corpus, settings, budget, Path(out), Path(cache) if cache else None, device)
    return Path(out)
