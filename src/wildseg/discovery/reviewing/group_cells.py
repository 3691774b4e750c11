"""Groups as cells, and back."""

from collections import defaultdict
from collections.abc import Iterable

from wildseg.discovery.catalogue import Catalogue
from wildseg.discovery.groups import Group, Groups
from wildseg.discovery.reviewing.cells import Cells, Conflict


def is_group_cell(cell: str) -> bool:
    return cell.startswith(("name/", "group/", "home/"))


def cells_of(groups: Groups) -> Cells:
    return (
        {f"name/{group.id}": group.name or "" for group in groups.groups}
        | {f"group/{key}": group.id for group in groups.groups for key in group.objects}
        | {f"group/{key}": None for key in groups.strays}
        | {f"home/{key}": id for key, id in groups.stray_homes.items()}
    )


def guess_cells(catalogue: Catalogue, groups: Iterable[Group]) -> Cells:
    return {f"guess/{group.id}": catalogue.guess_for(group.objects) for group in groups}


def groups_in(cells: Cells, earlier: Groups) -> Groups:
    """Those that differ from the `earlier` ones count as edited."""
    by_kind: dict[str, Cells] = defaultdict(dict)
    for cell, value in cells.items():
        kind, _, key = cell.partition("/")
        by_kind[kind][key] = value
    members: dict[int | None, list[str]] = defaultdict(list)
    for key, id in by_kind["group"].items():
        members[id].append(key)
    strays = members.pop(None, [])
    names = {int(id): name or None for id, name in by_kind["name"].items() if name is not None}
    if names.keys() != members.keys():
        raise Conflict("its group was changed in another tab")
    unchanged = {(group.id, group.objects, group.name): group for group in earlier.groups}
    described = ((id, tuple(members[id]), names[id]) for id in sorted(names))
    groups = tuple(unchanged.get(each) or Group(*each, is_edited=True) for each in described)
    homes = {key: id for key, id in by_kind["home"].items() if id is not None}
    return Groups(groups, tuple(strays), homes)
