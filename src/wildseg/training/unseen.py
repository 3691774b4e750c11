"""A run that hides classes must not build on a model that has seen them."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from wildseg.datasets.hidden import HiddenClasses
from wildseg.model.store import DEFAULT_MODEL, open_model
from wildseg.support.errors import WildsegError
from wildseg.support.files import PathLike
from wildseg.training.recipe import Recipe

log = logging.getLogger(__name__)


def with_unseen_start(recipe: Recipe, hidden: HiddenClasses, changes: Mapping[str, Any] | None) -> Recipe:
    """The recipes' own start is given up. One that the user asked for is used or refused."""
    if not (hidden.names and recipe.start_from):
        return recipe
    if recipe.start_from == DEFAULT_MODEL and "start_from" not in (changes or {}):
        log.info("Not starting from %s, since classes are hidden", DEFAULT_MODEL)
        return replace(recipe, start_from=None)
    check_unseen(recipe.start_from, hidden)
    return recipe


def check_unseen(model: PathLike, hidden: HiddenClasses) -> None:
    spec = open_model(model).spec
    doubtful = hidden.names - set(spec.training.get("hidden_classes", ()))
    if not (spec.training.get("started_from") or spec.base):  # then it has seen its own classes only
        doubtful &= spec.all_classes.by_name.keys()
    if doubtful:
        raise WildsegError(
            f"{model} may have seen the hidden class {min(doubtful)!r}; "
            "start from a model that was trained with the same --unknown, or from none"
        )
