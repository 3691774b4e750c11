"""Categories and the table that a model or data set keeps of them."""

import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from wildseg.core.plain_names import PLAIN_NAMES
from wildseg.support.errors import WildsegError, unknown_name

UNKNOWN_NAME = "unknown"
MAX_CLASSES = 10_000
_MAX_NAME_LENGTH = 100


@dataclass(frozen=True, order=True)
class Category:
    id: int
    name: str
    isthing: bool

    @classmethod
    def from_coco(cls, entry: dict[str, Any], *, isthing: bool) -> Category:
        """`isthing` holds where the entry does not say."""
        name = "" if entry["name"] is None else tidy_name(str(entry["name"]))
        if not name:
            raise ValueError(f"category {entry['id']} has no name")
        return cls(int(entry["id"]), name, bool(int(entry.get("isthing", isthing))))

    @property
    def is_unknown(self) -> bool:
        return self.isthing and self.name == UNKNOWN_NAME

    @property
    def plain_name(self) -> str:
        """For people to read: "wall", not "wall-other-merged"."""
        return PLAIN_NAMES.get(self.name, self.name)

    def to_coco(self) -> dict[str, Any]:
        return {"id": self.id, "name": self.name, "isthing": int(self.isthing)}


@dataclass(frozen=True)
class ClassTable:
    """Known classes, sorted by id, and the id of unknown objects.

    A class *index* is a position in `things` or `stuff`; a category *id* is the user's own number.
    """

    known: tuple[Category, ...]
    unknown_id: int

    def __post_init__(self) -> None:
        if len(self.known) > MAX_CLASSES:
            raise WildsegError(f"{len(self.known):,} classes are past the limit of {MAX_CLASSES:,}")
        if len({category.id for category in self}) != len(self.known) + 1:
            raise WildsegError("two classes have the same id")

    @classmethod
    def of(cls, categories: Iterable[Category]) -> ClassTable:
        listed = sorted(categories)
        known = tuple(category for category in listed if not category.is_unknown)
        spare_id = max([254, *(category.id for category in known)]) + 1
        return cls(known, next((category.id for category in listed if category.is_unknown), spare_id))

    @classmethod
    def union(cls, tables: Iterable[ClassTable]) -> ClassTable:
        """Join tables by name. A class keeps its first id, unless an earlier class has that id."""
        tables = list(tables)
        categories = [category for table in tables for category in table.known]
        spare_id = max((category.id for category in categories), default=0) + 1
        joined: dict[str, Category] = {}
        taken: set[int] = set()
        for category in categories:
            if category.name not in joined:
                if category.id in taken:
                    category = replace(category, id=spare_id)
                    spare_id = spare_id + 1
                joined[category.name] = category
                taken.add(category.id)
            elif joined[category.name].isthing != category.isthing:
                raise WildsegError(f"class {category.name!r} is a thing in one data set and stuff in another")
        unknowns = [table.unknown for table in tables[:1] if table.unknown_id not in taken]
        return cls.of([*joined.values(), *unknowns])

    def __iter__(self) -> Iterator[Category]:
        """The known classes, then `unknown`."""
        return iter((*self.known, self.unknown))

    def __getitem__(self, name: str) -> Category:
        if name not in self.by_name:
            raise unknown_name("class", name, self.by_name)
        return self.by_name[name]

    def without(self, names: Iterable[str]) -> ClassTable:
        dropped = set(names)
        return replace(self, known=tuple(category for category in self.known if category.name not in dropped))

    @cached_property
    def unknown(self) -> Category:
        return Category(self.unknown_id, UNKNOWN_NAME, isthing=True)

    @cached_property
    def things(self) -> tuple[Category, ...]:
        return tuple(category for category in self.known if category.isthing)

    @cached_property
    def stuff(self) -> tuple[Category, ...]:
        return tuple(category for category in self.known if not category.isthing)

    @cached_property
    def by_id(self) -> dict[int, Category]:
        return {category.id: category for category in self}

    @cached_property
    def by_name(self) -> dict[str, Category]:
        return {category.name: category for category in (self.unknown, *self.known)}


def tidy_name(name: str) -> str:
    """Classes join by name, so those that read the same must not differ in spaces or accents."""
    return " ".join(unicodedata.normalize("NFC", name).replace("\0", "").split())


def checked_name(name: str) -> str:
    """For a class that the user adds."""
    name = tidy_name(name)
    if not name or len(name) > _MAX_NAME_LENGTH or not name.isprintable() or name.casefold() == UNKNOWN_NAME:
        raise WildsegError(
            f"a class needs a name of 1 to {_MAX_NAME_LENGTH} printable letters, other than {UNKNOWN_NAME!r}"
        )
    return name
