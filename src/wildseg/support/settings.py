"""Typed settings: nested dataclasses read from TOML or JSON tables, with every key and value checked."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin, get_type_hints

from wildseg.support.errors import WildsegError, unknown_name


class Range(NamedTuple):
    low: float
    high: float = math.inf


Share = Annotated[float, Range(0, 1)]
Amount = Annotated[float, Range(0)]
Zoom = Annotated[float, Range(0.1, 4)]
Count = Annotated[int, Range(0)]
Positive = Annotated[int, Range(1)]


def from_table[T](kind: type[T], table: Any, key: str = "") -> T:
    """Build the dataclass `kind`. `key` is the table's dotted name, for messages."""
    if not isinstance(table, Mapping):
        raise WildsegError(f"{key or 'the file'} must be a table, not {table!r}")
    prefix = f"{key}." if key else ""
    hints = get_type_hints(kind, include_extras=True)
    for name in table.keys() - hints.keys():
        raise unknown_name("key", prefix + name, [prefix + valid for valid in hints])
    values = {name: _checked(hints[name], value, prefix + name) for name, value in table.items()}
    try:
        return kind(**values)
    except TypeError as error:
        raise WildsegError(f"{key or 'the file'} lacks a key: {error}") from error


def _checked(hint: Any, value: Any, key: str) -> Any:
    origin = get_origin(hint)
    arguments = get_args(hint)
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        return from_table(hint, value, key)
    if origin is Union:  # only `X | None`; TOML has no null, so false stands for it
        return None if value is None or value is False else _checked(arguments[0], value, key)
    if origin is Annotated:
        number = _checked(arguments[0], value, key)
        low, high = arguments[1]
        if not low <= number <= high or math.isinf(number):
            bounds = f"at least {low}" if math.isinf(high) else f"between {low} and {high}"
            raise WildsegError(f"{key} must be {bounds}, not {value!r}")
        return number
    if origin is Literal:
        if value not in arguments:
            raise unknown_name(key, str(value), arguments)
        return value
    if origin is tuple and isinstance(value, list | tuple):
        return tuple(_checked(arguments[0], item, key) for item in value)
    if hint is float and type(value) is int:
        return float(value)
    if type(value) is not (origin or hint):
        wanted = {tuple: "list", dict: "table"}.get(origin or hint, hint.__name__)
        raise WildsegError(f"{key} must be of type {wanted}, not {value!r}")
    return value


def overlaid(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`base` with `changes` laid over it, table by table."""
    result = dict(base)
    for key, value in changes.items():
        both_tables = isinstance(value, Mapping) and isinstance(result.get(key), Mapping)
        result[key] = overlaid(result[key], value) if both_tables else value
    return result
