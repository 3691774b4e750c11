"""The user's work on a run, as named cells. A cell without a value holds None.

name/<group id>     "" if it has none. A group has this cell for as long as it has objects.
guess/<group id>    the name to offer for it. Only the server writes this one.
group/<object>      the id of an unknown object's group. These cells list the most typical objects first.
home/<object>       the id of the group that it was removed from
class/<object>      the class that the user gave it
deleted/<object>    true
outline/<object>    of an added one: its `rings`, and the `prompt` that they were drawn from
checked/<picture>   true
"""

import re
import unicodedata
from typing import Any

from wildseg.core.classes import UNKNOWN_NAME, checked_name
from wildseg.discovery.reviewing.outlines import Prompt, are_rings
from wildseg.discovery.reviewing.run import Run
from wildseg.support.errors import WildsegError
from wildseg.support.settings import from_table

Cells = dict[str, Any]

_GROUP_ID = re.compile(r"0|[1-9][0-9]{0,14}")


class Conflict(WildsegError):
    """The edit was made without knowing of another."""


def is_valid_change(run: Run, change: Any) -> bool:
    """`change` should be [cell, old value, new value]."""
    match change:
        case [str(cell), _, value]:
            kind, _, key = cell.partition("/")
        case _:
            return False
    match kind, value:
        case "name", str() | None:
            return bool(_GROUP_ID.fullmatch(key))
        case "group" | "home", int() | None:
            return key in run.catalogue.unknowns
        case "checked", True | None:
            return key in run.pictures
        case ("class", str() | None) | ("deleted", True | None) | ("outline", None):
            return run.picture_of(key) is not None
        case "outline", {"rings": rings, "prompt": prompt, **others} if not others:
            from_table(Prompt, prompt)
            return "#" in key and run.picture_of(key) is not None and are_rings(rings)
    return False


def check_names(run: Run, cells: Cells, changed: Cells) -> None:
    """A class has one spelling. `cells` has the changes in it."""
    given = {(cell.startswith("class/"), name) for cell, name in changed.items() if isinstance(name, str)}
    for is_objects, name in given:
        if not name or (name in run.classes.by_name and (is_objects or name != UNKNOWN_NAME)):
            continue
        if checked_name(name) != name:
            raise WildsegError(f"{name!r} has stray spaces or marks")
        in_use = {value for cell, value in cells.items() if cell.startswith(("name/", "class/")) and value}
        for other in (in_use | run.classes.by_name.keys()) - {name}:
            if _folded(other) == _folded(name):
                raise WildsegError(f"{name!r} is already spelt {other!r}")


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).lower()
