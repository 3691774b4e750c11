"""Class lists that wildseg knows, and its own mapping of COCO's and ADE20K's classes to VSPW's."""

import functools
import tomllib
from importlib import resources

from wildseg.core.classes import Category, ClassTable
from wildseg.datasets.samples import Dataset
from wildseg.support.errors import WildsegError


def coco_things() -> set[str]:
    return set(_table("coco")["things"])


def vspw_classes() -> ClassTable:
    """Ids are the values in VSPW's masks, 1 to 124."""
    return ClassTable.of(Category(value, name, isthing=False) for value, name in enumerate(_table("vspw"), 1))


def remapped_to_vspw(dataset: Dataset) -> Dataset:
    """Annotations that match no VSPW class are dropped."""
    classes = vspw_classes()
    targets = {source: classes[name] for name, sources in _table("vspw").items() for source in sources}
    targets |= {category.name: category for category in classes.known}
    if not targets.keys() & dataset.classes.by_name.keys():
        raise WildsegError(f"{dataset.source}: none of its classes maps to one of VSPW's")

    return dataset.relabelled(classes, targets)


@functools.cache
def _table(name: str) -> dict[str, list[str]]:
    return tomllib.loads(resources.files(__name__).joinpath(f"{name}.toml").read_text(encoding="utf-8"))
