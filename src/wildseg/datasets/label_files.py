"""Find and read label files, whatever their letter case, line ends and byte-order mark."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import yaml

from wildseg.support.errors import WildsegError, reason

_MAX_TEXT_MEBIBYTES = 64
_MAX_YAML_MEBIBYTES = 1
_HEAD_BYTES = 2**16


def child(folder: Path, *names: str) -> Path | None:
    """The first of these entries that the folder has, in any letter case."""
    present = {name.casefold(): name for name in _visible_names(folder)}
    return next((folder / present[key] for key in map(str.casefold, names) if key in present), None)


def files_in(folder: Path | None, *suffixes: str) -> list[Path]:
    if folder is None:
        return []
    return [folder / name for name in _visible_names(folder) if name.lower().endswith(suffixes)]


def folders_in(folder: Path) -> list[Path]:
    return [folder / name for name in _visible_names(folder) if os.path.isdir(f"{folder}/{name}")]  # noqa: PTH112


def _visible_names(folder: Path) -> list[str]:
    names = os.listdir(folder) if folder.is_dir() else []  # noqa: PTH208 (far quicker for 100,000 photos)
    return sorted(name for name in names if not name.startswith(".") and name != "__MACOSX")


def head_matches(path: Path, pattern: str) -> bool:
    """Whether the pattern is near the file's start: a cheap way to tell formats of one suffix apart."""
    if not path.is_file():
        return False
    with explained(path), path.open("rb") as file:
        head = file.read(_HEAD_BYTES).replace(b"\0", b"")  # which makes ASCII of UTF-16
    return re.search(pattern.encode(), head) is not None


def read_text(path: Path, max_mebibytes: int = _MAX_TEXT_MEBIBYTES) -> str:
    content = _read_bytes(path, max_mebibytes)
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeError as error:
        raise WildsegError(f"{path}: must be saved as UTF-8") from error


def read_lines(path: Path) -> list[str]:
    """Those that are not empty, stripped."""
    return list(filter(None, map(str.strip, read_text(path).splitlines())))


def read_yaml(path: Path) -> Any:
    """Every scalar stays text, so that a class named `no` or `010` keeps its name."""
    try:
        return yaml.load(read_text(path, _MAX_YAML_MEBIBYTES), yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        place = f" in line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise WildsegError(f"{path}: not valid YAML ({error.problem}{place})") from error
    except (yaml.YAMLError, RecursionError) as error:
        raise WildsegError(f"{path}: not valid YAML ({reason(error)})") from error


def read_xml(path: Path, max_mebibytes: int = _MAX_TEXT_MEBIBYTES) -> Element:
    def refuse(*_: object) -> NoReturn:
        raise WildsegError(f"{path}: declares XML entities or defaults, which are not allowed")

    builder = TreeBuilder()
    parser = expat.ParserCreate()  # ElementTree's own parser has no way to refuse entities
    parser.EntityDeclHandler = refuse
    parser.AttlistDeclHandler = refuse  # a default is copied into every element
    parser.StartElementHandler = builder.start
    parser.EndElementHandler = builder.end
    parser.CharacterDataHandler = builder.data
    try:
        parser.Parse(_read_bytes(path, max_mebibytes).lstrip(b" \t\r\n"), True)
    except (expat.ExpatError, ValueError, LookupError) as error:
        raise WildsegError(f"{path}: not valid XML ({reason(error)})") from error
    return builder.close()


@contextmanager
def explained(place: object) -> Iterator[None]:
    """Whatever goes wrong while a file's fields are taken apart is one line that names the place."""
    try:
        yield
    except KeyError as error:
        raise WildsegError(f"{place}: the field {error} is missing") from error
    except (TypeError, AttributeError, IndexError) as error:
        raise WildsegError(f"{place}: a field has the wrong form ({reason(error)})") from error
    except (OSError, ValueError, OverflowError) as error:
        raise WildsegError(f"{place}: {reason(error)[:200]}") from error


def _read_bytes(path: Path, max_mebibytes: int) -> bytes:
    with explained(path):
        if path.stat().st_size > max_mebibytes * 2**20:
            raise WildsegError(f"{path}: larger than the limit of {max_mebibytes} MiB for such a file")
        return path.read_bytes()
