"""The groups of a results folder, and the user's edits to them: discovery/groups.json."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from wildseg.core.classes import checked_name
from wildseg.discovery.catalogue import Catalogue
from wildseg.support.errors import WildsegError, reason
from wildseg.support.files import read_versioned, write_json

FORMAT_VERSION = 1
DISCOVERY_FOLDER = "discovery"


@dataclass(frozen=True)
class Group:
    id: int
    objects: tuple[str, ...]  # keys of unknowns, the most typical first
    name: str | None = None
    is_edited: bool = False  # `discover` then leaves it as it is


@dataclass(frozen=True)
class Groups:
    """Each edit gives a new value, so that it can be undone."""

    groups: tuple[Group, ...] = ()
    strays: tuple[str, ...] = ()  # objects that the user took out

    def __getitem__(self, id: int) -> Group:
        for group in self.groups:
            if group.id == id:
                return group
        raise WildsegError(f"there is no group {id}")

    def named(self, id: int, name: str) -> Groups:
        """An empty name takes the name away."""
        return self._with(replace(self[id], name=checked_name(name) if name.strip() else None))

    def without(self, id: int, keys: Collection[str]) -> Groups:
        kept, gone = (
            tuple(key for key in self[id].objects if (key in keys) == taken) for taken in (False, True)
        )
        return replace(self._with(replace(self[id], objects=kept)), strays=(*self.strays, *gone))

    def merged(self, id: int, other: int) -> Groups:
        if id == other:
            raise WildsegError("a group cannot be merged with itself")
        group = replace(
            self[id], objects=self[id].objects + self[other].objects, name=self[id].name or self[other].name
        )
        return self._with(group)._with(replace(self[other], objects=()))

    def names(self) -> dict[str, str]:
        """By object key."""
        return {key: group.name for group in self.groups if group.name for key in group.objects}

    def _with(self, changed: Group) -> Groups:
        groups = (
            replace(changed, is_edited=True) if group.id == changed.id else group for group in self.groups
        )
        return replace(self, groups=tuple(group for group in groups if group.objects))


def groups_path(results: Path) -> Path:
    return results / DISCOVERY_FOLDER / "groups.json"


def read_groups(catalogue: Catalogue) -> Groups:
    """Less the objects that are no longer in the results."""
    path = groups_path(catalogue.folder)
    if not path.exists():
        return Groups()
    content = read_versioned(path, FORMAT_VERSION)
    try:
        groups = (
            Group(
                int(g["id"]),
                tuple(o["key"] for o in g["objects"] if o["key"] in catalogue.unknowns),
                g["name"],
                g["is_edited"],
            )
            for g in content["groups"]
        )
        return Groups(tuple(group for group in groups if group.objects), tuple(content["strays"]))
    except (KeyError, TypeError, ValueError) as error:
        raise WildsegError(f"{path}: damaged ({reason(error)}); remove it to start again") from error


def write_groups(catalogue: Catalogue, groups: Groups) -> None:
    listed = [
        {
            "id": g.id,
            "name": g.name,
            "is_edited": g.is_edited,
            "size": len(g.objects),
            "score": mean_score(catalogue, g),
            "objects": [_described(catalogue, key) for key in g.objects],
        }
        for g in groups.groups
    ]
    write_json(
        groups_path(catalogue.folder),
        {"format_version": FORMAT_VERSION, "groups": listed, "strays": groups.strays},
    )


def mean_score(catalogue: Catalogue, group: Group) -> float:
    return round(sum(catalogue.unknowns[key].score for key in group.objects) / len(group.objects), 4)


def _described(catalogue: Catalogue, key: str) -> dict[str, Any]:
    unknown = catalogue.unknowns[key]
    picture = catalogue.pictures[unknown.picture]
    return {
        "key": key,
        "video": picture.video,
        "image_id": picture.entry["image"]["id"],
        "file_name": picture.entry["image"]["file_name"],
        "segment_id": unknown.segment_id,
        "score": unknown.score,
    }
