"""`recycle`: from a few labels and unlabelled footage to a model folder."""

import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from wildseg.datasets.hidden import HiddenSpec
from wildseg.datasets.sources import list_sources
from wildseg.fusion.ensemble import MODES
from wildseg.support.errors import WildsegError, unknown_name
from wildseg.support.files import PathLike, as_paths, digest
from wildseg.training.base_model import starting_from
from wildseg.training.corpus import gather_corpus
from wildseg.training.recipe import bounded, load_recipe
from wildseg.training.recycling.ledger import Recycled
from wildseg.training.recycling.members import member_recipes, suits_probe
from wildseg.training.unseen import with_unseen_start

_LONGER = 3  # than `train`, when only the recipe gives a time


def recycle(
    data: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    unlabelled: PathLike | Sequence[PathLike],
    model: PathLike | None = None,
    recipes: PathLike | Sequence[PathLike] = "quick",
    rounds: int = 2,
    minutes: float | None = None,
    steps: int | None = None,
    ensemble: str = "mean",
    unknown: HiddenSpec = None,
    seed: int | None = None,
    changes: Mapping[str, Any] | None = None,
    cache: PathLike | None = None,
    split: str = "train",
    unlabelled_split: str = "train",
    device: str | None = None,
) -> Recycled:
    """Train members on `data`; then, in each round, let them label `unlabelled` and train on both.

    `out` gets a single model, judged on held-out images; it may be one that saw no unlabelled image.
    The classes of `model` stay, as in `train`.
    `minutes` bounds the whole call, and `steps` each member's round. The same call resumes.
    """
    started = time.monotonic()
    if ensemble not in MODES:
        raise unknown_name("ensemble", ensemble, MODES)
    if rounds < 1:
        raise WildsegError(f"recycling needs at least one round, not {rounds}")
    names = [recipes] if isinstance(recipes, str | os.PathLike) else list(recipes)
    given = [load_recipe(name, bounded(changes, minutes, steps, seed)) for name in names or ["quick"]]
    members = member_recipes(given)
    schedule = members[0].schedule
    total = minutes or (schedule.minutes and _LONGER * schedule.minutes)
    # As `train` would hold out in that time, so that the two can be compared.
    corpus = gather_corpus(
        as_paths(data), split, unknown, replace(members[0], schedule=replace(schedule, minutes=total))
    )
    if suits_probe(corpus, members[0]):  # it takes the place of a single recipe's variant
        members = members[: len(given)]
    for member in members:
        corpus.check_suits(member)
    members = [with_unseen_start(member, corpus.hidden, changes) for member in members]
    starts, started_members = zip(*(starting_from(model, corpus, member) for member in members), strict=True)
    if not corpus.held_out:
        raise WildsegError("too few labelled images to hold one out and judge the rounds; label at least 4")
    sources = list_sources(paths := as_paths(unlabelled), unlabelled_split)
    if sources.faults:
        raise WildsegError(sources.faults[0])
    job = {
        "recipe": digest(members, rounds, total, ensemble),
        "data": corpus.fingerprint(),
        "base model": starts[0].fingerprint(),
        "unlabelled data": digest(sorted(str(path.resolve()) for path in paths), unlabelled_split),
    }

    from wildseg.training.recycling.loop import Loop, Plan  # torch takes seconds: the input is checked first
    from wildseg.training.session import Workplace

    plan = Plan(started_members, starts, len(given), rounds, total, ensemble)
    return Loop(plan, corpus, Path(out), Workplace.enter(device, cache)).run(sources, job, started)
