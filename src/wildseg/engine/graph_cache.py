"""Compiled graphs on disk, shared by all runs on this machine."""

import functools
import logging
import os
import zlib
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
from filelock import FileLock

from wildseg.engine.runtime import CompiledGraph, identity
from wildseg.files import SCRATCH_SUFFIX, atomic, content_digest, digest
from wildseg.inference.box_reader import Graph
from wildseg.prefetch import mapped

log = logging.getLogger(__name__)

_MAX_BYTES = 4e9


def cache_folder() -> Path:
    from platformdirs import user_cache_path  # like OpenVINO, a run on a GPU needs none

    return Path(os.environ.get("WILDSEG_CACHE") or user_cache_path("wildseg")) / "graphs"


def cached_graphs(
    keys: Mapping[str, object],
    export: Callable[[list[str]], Iterable[tuple[str, bytes]]],
    deferred: Collection[str] = (),
) -> dict[str, Graph]:
    """`keys` tells each graph's weights apart. `export` gives ONNX for those that are absent or damaged.

    Those that are `deferred` are compiled now, but read from the cache only when they are first called.
    """
    folder, package = cache_folder(), Path(__file__).parent.parent
    # The code itself, since an install from git can change it under the same version.
    code = content_digest(sorted([*package.glob("networks/**/*.py"), *package.glob("engine/*.*")]))
    paths = {name: folder / f"{name}-{digest(key, code, identity())}.blob" for name, key in keys.items()}

    def opened(name: str) -> Graph | None:
        if name not in deferred or not paths[name].exists():
            return _load(paths[name])
        later = functools.cache(lambda: cached_graphs({name: keys[name]}, export)[name])
        return lambda *inputs: later()(*inputs)

    graphs = {name: graph for name, graph in zip(paths, mapped(opened, paths), strict=True) if graph}
    if len(graphs) == len(paths):
        return graphs
    with ExitStack() as stack:
        with suppress(OSError):  # a cache that cannot be written only costs time
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(folder / "lock"))
            _make_room(folder)
        # Another run may have compiled them while this one waited.
        graphs |= {name: graph for name in paths.keys() - graphs.keys() if (graph := _load(paths[name]))}
        if missing := [name for name in paths if name not in graphs]:
            log.info("Compiling the model for this processor; later runs skip this")
            for name, onnx in export(missing):
                graphs[name] = compiled = CompiledGraph.from_onnx(name, onnx)
                _save(paths[name], compiled.blob())
    return graphs


def _load(path: Path) -> CompiledGraph | None:
    try:
        content = np.memmap(path, np.uint8, "c")  # mapped, since copying it would take half a second
        blob, checksum = content[:-4], content[-4:].tobytes()
        if not len(blob) or checksum != _checksum(blob.data):
            return None
        graph = CompiledGraph.from_blob(blob)
    except OSError, RuntimeError, ValueError:
        return None
    with suppress(OSError):
        path.touch()
    return graph


def _save(path: Path, blob: bytes) -> None:
    with suppress(OSError), atomic(path) as scratch, scratch.open("wb") as file:
        file.writelines([blob, _checksum(blob)])


def _checksum(blob: bytes | memoryview) -> bytes:
    return zlib.crc32(blob).to_bytes(4)


def _make_room(folder: Path) -> None:
    """The graphs that were used longest ago go first."""
    for leftover in folder.glob(f".*{SCRATCH_SUFFIX}"):
        leftover.unlink()
    used = 0
    for path in sorted(folder.glob("*.blob"), key=lambda path: -path.stat().st_mtime):
        used += path.stat().st_size
        if used > _MAX_BYTES:
            path.unlink()
