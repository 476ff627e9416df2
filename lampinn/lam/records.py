"""Dataclasses as JSON and arrays. Reading follows their annotations, never the file's say-so."""

import dataclasses
import types
import typing
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np

from lampinn.errors import InputError
from lampinn.files.container import Arrays


def to_stored(value: Any, where: str, arrays: Arrays) -> Any:
    """JSON for `value`. Each array goes to `arrays`, under its path, which stands in its place."""
    if isinstance(value, np.ndarray):
        arrays[where] = value
        return where
    if is_record(type(value)):
        value = record_values(value)
    if isinstance(value, Mapping):
        return {key: to_stored(item, f"{where}.{key}", arrays) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_stored(item, f"{where}.{i}", arrays) for i, item in enumerate(value)]
    return value.item() if isinstance(value, np.generic) else value


def from_stored(kind: Any, stored: Any, where: str, arrays: Arrays) -> Any:
    """The value of type `kind`. A record's absent fields take their defaults."""
    origin, arguments = typing.get_origin(kind) or kind, typing.get_args(kind)

    def inner(inner_kind: Any, key: Any) -> Any:
        return from_stored(inner_kind, stored[key], f"{where}.{key}", arrays)

    if origin in (types.UnionType, typing.Union):  # only ever `X | None`
        return None if stored is None else from_stored(arguments[0], stored, where, arrays)
    if origin is np.ndarray and stored == where and where in arrays:
        return arrays[where]
    if is_record(origin) and isinstance(stored, dict):
        known = _record_fields(origin).items()
        values = {name: inner(each, name) for name, each in known if name in stored}
        try:
            return origin(**values)
        except TypeError as error:
            raise InputError(f"{where} is incomplete: {error}") from None
    if origin in (dict, Mapping) and isinstance(stored, dict):
        return {key: inner(arguments[1], key) for key in stored}
    if origin in (list, tuple) and isinstance(stored, list):
        return origin(inner(arguments[0], index) for index in range(len(stored)))
    if origin in (bool, int, float, str) and type(stored) is origin:
        return stored
    if origin is float and type(stored) is int and abs(stored) < 2**53:
        return float(stored)
    raise InputError(f"{where} is missing, or is not of the type {origin.__name__}.")


def is_record(kind: Any) -> bool:
    """Whether this is one of lampinn's own dataclasses or named tuples."""
    return (
        isinstance(kind, type)
        and kind.__module__.startswith("lampinn.")
        and (dataclasses.is_dataclass(kind) or hasattr(kind, "_fields"))
    )


def record_values(record: Any) -> dict[str, Any]:
    return {name: getattr(record, name) for name in _record_fields(record.__class__)}


@cache
def _record_fields(kind: Any) -> dict[str, Any]:
    """The name and type of each of the constructor's arguments."""
    annotations = typing.get_type_hints(kind)
    if not dataclasses.is_dataclass(kind):
        return annotations
    return {field.name: annotations[field.name] for field in dataclasses.fields(kind) if field.init}
