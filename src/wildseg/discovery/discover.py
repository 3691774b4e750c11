"""`discover`: group the unknown objects of a run."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from wildseg.discovery.catalogue import Catalogue
from wildseg.discovery.embeddings import embed_unknowns
from wildseg.discovery.grouping import group_embeddings
from wildseg.discovery.groups import Group, Groups, groups_path, mean_score, read_groups, write_groups
from wildseg.media.contact_sheet import save_rows
from wildseg.media.crops import squared
from wildseg.model.model import Model
from wildseg.support.files import PathLike, read_json, write_json
from wildseg.support.jobs import STATE_FOLDER, exclusive

_SHEET_ROWS = 30
_SHEET_COLUMNS = 10


@dataclass(frozen=True)
class Discovered:
    groups: tuple[Group, ...]  # best first
    scores: tuple[float, ...]  # each group's mean
    guesses: tuple[str | None, ...]  # each group's, which is offered as its name
    json: Path
    sheet: Path | None  # None if there is no unknown object


def discover(results: PathLike, *, model: PathLike | Model | None = None) -> Discovered:
    """Group the unknown objects that `segment` wrote to `results`. Groups that were edited stay as they are.

    `model` gives the embeddings; by default it is the run's own. One with other embeddings groups anew.
    """
    with opened(Path(results), model) as (catalogue, loaded):
        groups = regrouped(catalogue, loaded)
        path = groups_path(catalogue.folder)
        sheet = _save_sheet(catalogue, groups, path.with_name("contact-sheet.jpg")) if groups.groups else None
    scores = tuple(mean_score(catalogue, group) for group in groups.groups)
    guesses = tuple(catalogue.guess_for(group.objects) for group in groups.groups)
    return Discovered(groups.groups, scores, guesses, path, sheet)


@contextmanager
def opened(results: Path, model: PathLike | Model | None) -> Iterator[tuple[Catalogue, Model]]:
    """Only one program at a time may change a run's groups."""
    catalogue = Catalogue(results)
    with exclusive(
        results / STATE_FOLDER / "groups.lock", f"{results}: is open in another `review` or `discover`"
    ):
        yield catalogue, model if isinstance(model, Model) else Model(model or catalogue.model_name)


def regrouped(catalogue: Catalogue, model: Model) -> Groups:
    """The groups on disk, brought up to date with the results and the model."""
    earlier = read_groups(catalogue)
    edited = [group for group in earlier.groups if group.is_edited]
    placed = {*earlier.strays, *(key for group in earlier.groups for key in group.objects)}
    marker = catalogue.folder / STATE_FOLDER / "grouped-by.json"
    if placed >= catalogue.unknowns.keys() and groups_path(catalogue.folder).exists():
        describer = read_json(marker) if marker.exists() else Model(catalogue.model_name).describer_name
        if describer == model.describer_name:
            return earlier
    fixed = {*earlier.strays, *(key for group in edited for key in group.objects)}
    keys = [key for key in catalogue.unknowns if key not in fixed]
    found = _ranked(catalogue, keys, model) if keys else []
    first_id = max((group.id for group in edited), default=0) + 1
    groups = replace(
        earlier, groups=(*edited, *(Group(id, objects) for id, objects in enumerate(found, first_id)))
    )
    write_groups(catalogue, groups)
    write_json(marker, model.describer_name)
    return groups


def _ranked(catalogue: Catalogue, keys: list[str], model: Model) -> list[tuple[str, ...]]:
    """Groups by summed score, in which a small object counts half. Each has its most typical object first."""
    embeddings = embed_unknowns(
        catalogue, keys, model.describer_name, lambda crops: model.describe(squared(crops))
    )
    members = defaultdict(list)
    for place, number in enumerate(
        group_embeddings(embeddings, np.array([catalogue.unknowns[key].is_small for key in keys])).tolist()
    ):
        members[number].append(place)
    groups = [
        tuple(
            keys[places[n]]
            for n in np.argsort(-embeddings[places] @ embeddings[places].sum(axis=0), kind="stable")
        )
        for places in members.values()
    ]
    return sorted(
        groups,
        key=lambda objects: (
            -sum(s.score / (1 + s.is_small) for s in map(catalogue.unknowns.__getitem__, objects))
        ),
    )


def group_title(group: Group, guess: str | None) -> str:
    return group.name or (f"{guess}?" if guess else "")


def _save_sheet(catalogue: Catalogue, groups: Groups, path: Path) -> Path:
    rows = [
        (
            f"Group {group.id}\n{group_title(group, catalogue.guess_for(group.objects))}\n"
            f"{len(group.objects):,} found\nscore {mean_score(catalogue, group):.2f}",
            [catalogue.crop(key) for key in group.objects[:_SHEET_COLUMNS]],
        )
        for group in groups.groups[:_SHEET_ROWS]
    ]
    return save_rows(rows, path)
