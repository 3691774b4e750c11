"""Compiled graphs on disk, shared by all runs on this machine."""

import functools
import logging
import os
import zlib
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from wildseg.runtime.compiled import CompiledRunner, compile_graph, identity
from wildseg.runtime.graph import Graph, Runner, Runners, Values
from wildseg.support.files import SCRATCH_SUFFIX, atomic, content_digest, digest, stamp
from wildseg.support.threads import mapped

log = logging.getLogger(__name__)

_MAX_BYTES = 4e9


def cache_folder() -> Path:
    from platformdirs import user_cache_path  # like OpenVINO, a run on a GPU needs none

    return Path(os.environ.get("WILDSEG_CACHE") or user_cache_path("wildseg")) / "graphs"


def compiled_runners(graphs: Sequence[Graph]) -> Runners:
    """All are compiled now, unless the cache has them. One that is rarely run is read at its first call."""
    paths = {graph: _path(graph) for graph in graphs}

    def opened(graph: Graph) -> Runner | None:
        if graph.is_rarely_run and paths[graph].exists():
            return _Deferred(lambda: _load(graph, paths[graph]) or _compile(paths, [graph])[graph.name])
        return _load(graph, paths[graph])

    runners = {
        graph.name: runner for graph, runner in zip(graphs, mapped(opened, graphs), strict=True) if runner
    }
    missing = [graph for graph in graphs if graph.name not in runners]
    return runners | _compile(paths, missing) if missing else runners


class _Deferred(Runner):
    def __init__(self, load: Callable[[], Runner]) -> None:
        self._runner = functools.cache(load)

    def __call__(self, values: Values) -> dict[str, Any]:
        return self._runner()(values)


def _compile(paths: dict[Graph, Path], wanted: list[Graph]) -> dict[str, Runner]:
    with ExitStack() as stack:
        with suppress(OSError):  # a cache that cannot be written only costs time
            cache_folder().mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(cache_folder() / "lock"))
            _make_room(cache_folder())
        # Another run may have compiled them while this one waited.
        runners = {graph.name: runner for graph in wanted if (runner := _load(graph, paths[graph]))}
        if missing := {graph.name for graph in wanted} - runners.keys():
            log.info("Compiling the model for this processor; later runs skip this")
            for graph, onnx in _onnx(list(paths), missing):
                blob = compile_graph(graph, onnx)
                _save(paths[graph], blob)
                runners[graph.name] = _load(graph, paths[graph]) or CompiledRunner(
                    graph, np.array(memoryview(blob))
                )
    return runners


def _onnx(graphs: list[Graph], names: Collection[str]) -> Iterable[tuple[Graph, bytes]]:
    if all(graph.file for graph in graphs):
        return ((graph, graph.file.read_bytes()) for graph in graphs if graph.file and graph.name in names)
    from wildseg.runtime.onnx_export import export_graphs  # torch takes seconds

    return export_graphs(graphs, names)


def _path(graph: Graph) -> Path:
    weights = stamp(graph.file) if graph.file else graph.weights.identity()
    return cache_folder() / f"{graph.name}-{digest(weights, graph.int8_ranges, _code(), identity())}.blob"


@functools.cache
def _code() -> str:
    """An install from git can change the code under the same version."""
    package = Path(__file__).parent.parent
    return content_digest(sorted([*package.glob("networks/**/*.py"), *package.glob("runtime/*.py")]))


def _load(graph: Graph, path: Path) -> Runner | None:
    try:
        content = np.memmap(path, np.uint8, "c")  # mapped, since copying it would take half a second
        blob = content[:-4]
        if not len(blob) or content[-4:].tobytes() != _checksum(blob.data):
            return None
        runner = CompiledRunner(graph, blob)
    except OSError, RuntimeError, ValueError:
        return None
    with suppress(OSError):
        path.touch()
    return runner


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
