"""Families, clusterers and methods by name, from the plugins in the entry-point group."""

import os
import re
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import TYPE_CHECKING

from lampinn.registry.catalogue import HOOKS, Catalogue, Entry, Failure
from lampinn.registry.hooks import PROJECT, hookimpl

if TYPE_CHECKING:
    from lampinn.lam.clusters import Clusterer
    from lampinn.lam.method import Method
    from lampinn.problem.family import Family

__all__ = ["clusterer", "entries", "failures", "family", "hookimpl", "method", "methods"]


def family(source: "Family | str | os.PathLike[str]") -> "Family":
    """A plugin's family by name, or the one in `file.py` or `file.py:name`."""
    from lampinn.problem.family import Family
    from lampinn.registry.family_file import family_from_file

    if isinstance(source, Family):
        return source
    if file := re.fullmatch(r"(.+\.py)(?::(.+))?", str(source)):
        return family_from_file(Path(file[1]).expanduser(), file[2])
    return _installed().find("family", str(source))


def clusterer(name: str) -> "Clusterer":
    return _installed().find("clusterer", name)


def method(name: str) -> "Method":
    return _installed().find("method", name)


def methods() -> "dict[str, Method]":
    return {entry.name: entry.item for entry in _installed().entries("method")}


def entries() -> list[Entry]:
    """Every family, clusterer and method that works."""
    return [entry for kind in HOOKS for entry in _installed().entries(kind)]


def failures() -> list[Failure]:
    """Everything that does not, with its package and the cause."""
    entries()
    return list(_installed().failures)


@cache
def _installed() -> Catalogue:
    return Catalogue(entry_points(group=PROJECT))
