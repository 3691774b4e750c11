"""JSON, and files that are either whole or absent."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from wildseg.support.errors import WildsegError, reason

MAX_JSON_BYTES = 2 * 2**30  # full COCO's largest file has 0.45 GiB
SCRATCH_SUFFIX = ".wildseg-partial"

PathLike = str | os.PathLike[str]


def as_paths(given: PathLike | Sequence[PathLike]) -> list[Path]:
    return [Path(path) for path in ([given] if isinstance(given, str | os.PathLike) else given)]


def is_plain_name(name: str) -> bool:
    """Whether it can only mean an entry of the folder that it is joined to."""
    return Path(name).name == name and name not in ("", "..")


def read_json(path: Path) -> Any:
    try:
        if path.stat().st_size > MAX_JSON_BYTES:
            raise WildsegError(f"{path}: larger than the limit of {MAX_JSON_BYTES // 2**30} GiB for JSON")
        return json.loads(path.read_bytes())
    except OSError as error:
        raise WildsegError(f"{path}: {reason(error)}") from error
    except (ValueError, RecursionError) as error:
        raise WildsegError(f"{path}: not valid JSON ({reason(error)})") from error


def read_versioned(path: Path, newest: int) -> dict[str, Any]:
    """One of wildseg's own JSON files, less its `format_version`."""
    content = read_json(path)
    version = content.pop("format_version", None) if isinstance(content, dict) else None
    if not isinstance(version, int):
        raise WildsegError(f"{path}: not a file of wildseg's: it has no format_version")
    check_version(path, version, newest)
    return content


def check_version(path: Path, version: int, newest: int) -> None:
    if version > newest:
        raise WildsegError(f"{path}: has format version {version}; upgrade wildseg to open it")


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` only if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{digest(path.name)}.{os.getpid()}{SCRATCH_SUFFIX}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with atomic(path) as scratch:
        scratch.write_bytes(content)


def write_json(path: Path, content: Any, *, indent: int | None = None) -> None:
    write_bytes(path, json.dumps(content, indent=indent).encode() + b"\n")


def digest(*parts: object) -> str:
    """A short hash of values that have a stable repr."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def content_digest(paths: Iterable[Path]) -> str:
    hashed = hashlib.sha256()
    for path in paths:
        try:
            hashed.update(path.read_bytes())
        except OSError as error:
            raise WildsegError(f"{path}: {reason(error)}") from error
    return hashed.hexdigest()[:24]


def stamp(path: Path) -> str:
    """A hash that changes when the file is moved or rewritten."""
    try:
        status = path.stat()
    except OSError as error:
        raise WildsegError(f"{path}: {reason(error)}") from error
    return digest(str(path.resolve()), status.st_size, status.st_mtime_ns)


def visible_entries(folder: Path) -> list[Path]:
    """What a folder holds, less the dot-files that systems and tools leave."""
    return sorted(entry for entry in folder.glob("*") if not entry.name.startswith("."))
