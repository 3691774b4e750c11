"""Compiled graphs on disk, shared by all runs on this machine."""

import logging
import os
import zlib
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from filelock import FileLock

from wildseg.engine.runtime import CompiledGraph, identity
from wildseg.files import SCRATCH_SUFFIX, atomic, content_digest, digest

log = logging.getLogger(__name__)

_MAX_BYTES = 4e9


def cache_folder() -> Path:
    from platformdirs import user_cache_path  # like OpenVINO, a run on a GPU needs none

    return Path(os.environ.get("WILDSEG_CACHE") or user_cache_path("wildseg")) / "graphs"


def cached_graphs(
    keys: Mapping[str, object], export: Callable[[list[str]], Iterable[tuple[str, bytes]]]
) -> dict[str, CompiledGraph]:
    """`keys` tells each graph's weights apart. `export` gives ONNX for those that are absent or damaged."""
    folder, package = cache_folder(), Path(__file__).parent.parent
    # The code itself, since an install from git can change it under the same version.
    code = content_digest(sorted([*package.glob("networks/**/*.py"), *package.glob("engine/*.py")]))
    paths = {name: folder / f"{name}-{digest(key, code, identity())}.blob" for name, key in keys.items()}
    graphs = {name: graph for name, path in paths.items() if (graph := _load(path))}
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
                graphs[name] = CompiledGraph.from_onnx(name, onnx)
                _save(paths[name], graphs[name].blob())
    return graphs


def _load(path: Path) -> CompiledGraph | None:
    try:
        with path.open("rb") as file:
            checksum, blob = file.read(4), file.read()
        if not blob or checksum != _checksum(blob):
            return None
        graph = CompiledGraph.from_blob(blob)
    except (OSError, RuntimeError):
        return None
    with suppress(OSError):
        path.touch()
    return graph


def _save(path: Path, blob: bytes) -> None:
    with suppress(OSError), atomic(path) as scratch, scratch.open("wb") as file:
        file.writelines([_checksum(blob), blob])


def _checksum(blob: bytes) -> bytes:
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
