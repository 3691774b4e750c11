"""The groups of a results folder, and the user's edits to them: discovery/groups.json."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from wildseg.discovery.catalogue import Catalogue
from wildseg.support.errors import WildsegError, reason
from wildseg.support.files import read_versioned, write_bytes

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
    groups: tuple[Group, ...] = ()
    strays: tuple[str, ...] = ()  # objects that the user took out
    stray_homes: Mapping[str, int] = field(default_factory=dict)  # the group that each came from

    def __getitem__(self, id: int) -> Group:
        for group in self.groups:
            if group.id == id:
                return group
        raise WildsegError(f"there is no group {id}")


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
        present = {group.id: group for group in groups if group.objects}
        listed_homes = content.get("stray_homes", {}).items()
        homes = {key: id for key, id in listed_homes if key in catalogue.unknowns and id in present}
        return Groups(tuple(present.values()), tuple(content["strays"]), homes)
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise WildsegError(f"{path}: damaged ({reason(error)}); remove it to start again") from error


def write_groups(catalogue: Catalogue, groups: Groups) -> None:
    GroupsWriter(catalogue).write(groups)


class GroupsWriter:
    """It keeps each group's text, so that an edit among thousands of groups is written quickly."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._texts: dict[Group, str] = {}

    def prepare(self, groups: Groups) -> None:
        self._texts = {group: self._texts.get(group) or self._text(group) for group in groups.groups}

    def write(self, groups: Groups) -> None:
        self.prepare(groups)
        text = (
            f'{{"format_version": {FORMAT_VERSION}, "groups": [{", ".join(self._texts.values())}], '
            f'"strays": {json.dumps(groups.strays)}, "stray_homes": {json.dumps(groups.stray_homes)}}}\n'
        )
        write_bytes(groups_path(self._catalogue.folder), text.encode())

    def _text(self, group: Group) -> str:
        described = {
            "id": group.id,
            "name": group.name,
            "guess": self._catalogue.guess_for(group.objects),
            "is_edited": group.is_edited,
            "size": len(group.objects),
            "score": mean_score(self._catalogue, group),
            "objects": [_described(self._catalogue, key) for key in group.objects],
        }
        return json.dumps(described)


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
