"""`Scene.save`: a results folder that grows by a scene at a time."""

from itertools import chain, count
from pathlib import Path

from wildseg.core.classes import ClassTable
from wildseg.core.scene import Scene
from wildseg.results.formats import folder_kind
from wildseg.results.origins import add_origin
from wildseg.results.photos import ResultsWriter
from wildseg.support.errors import WildsegError
from wildseg.support.files import digest, is_plain_name
from wildseg.support.jobs import claim


def save_scene(scene: Scene, folder: Path, name: str | None, format: str) -> Path:
    if name is not None and not is_plain_name(name):
        raise WildsegError(f"{name!r} cannot be the name of a file")
    classes = scene.classes or ClassTable.of({segment.category for segment in scene.segments})
    results = folder_kind(format)(folder, classes)
    with claim(folder, {"inputs": "scenes", "classes": digest(classes), "format": format}) as state:
        writer = ResultsWriter(results, state, overlays=results.has_extras)
        source = digest(str(scene.path.resolve())) if scene.path else ""
        name = name or _free_name(scene, source, writer)
        writer.add(name, source, scene, image={"file_name": scene.path.name if scene.path else f"{name}.jpg"})
        add_origin(folder, name, scene.path)
        entries = list(writer.finished.values())
        writer.write_objects(entries)
        writer.write_index(entries)
    return results.labels_path(name)


def _free_name(scene: Scene, source: str, writer: ResultsWriter) -> str:
    """A scene replaces only one of the same file. Some file systems ignore letter case."""
    for name, entry in writer.finished.items():
        if source and entry["stamp"] == source:
            return name
    taken = {name.casefold() for name in writer.finished}
    stem = scene.path.stem if scene.path else None
    names = chain([stem], (f"{stem}_{number}" for number in count(2))) if stem else map(str, count(1))
    return next(name for name in names if name.casefold() not in taken)
