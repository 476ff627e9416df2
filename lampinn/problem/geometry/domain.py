"""The interface of all domains."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain, product
from typing import Any, ClassVar

import numpy as np
import sympy as sp

from lampinn.errors import InputError
from lampinn.problem.geometry.arguments import symbols_in
from lampinn.problem.geometry.patches import NEGLIGIBLE, Mask, Patch, Sample, scatter, spread
from lampinn.problem.symbols import Parameter
from lampinn.problem.terms import Array, Task

Faces = dict[str, list[Patch]]
TaskKey = tuple[tuple[str, float], ...]

MAX_PROBES = 32


@dataclass(frozen=True, eq=False)
class Region:
    """A domain at one task, in numbers."""

    low: Array
    high: Array
    # Of points [N, D], in units of a size [D], since a metre cannot be compared with a second.
    # Negative inside; its magnitude need be right only near the boundary.
    distance: Callable[[Array, Array], Array]
    find_volume: Callable[[], list[Patch]]
    find_faces: Callable[[], Faces]

    @property
    def size(self) -> Array:
        return self.high - self.low

    @cached_property
    def volume(self) -> list[Patch]:
        patches = self.find_volume()
        if not patches:
            raise InputError("the domain is empty")
        return patches

    @cached_property
    def faces(self) -> Faces:
        return {name: patches for name, patches in self.find_faces().items() if patches}


class Domain(ABC):
    """A set of points with named boundaries, whose dimensions may be parameters."""

    kind: ClassVar[str]
    kinds: ClassVar[dict[str, type["Domain"]]] = {}
    coordinates: tuple[sp.Symbol, ...]
    dimensions: tuple[sp.Expr, ...]  # every bound, centre, radius and vertex

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            Domain.kinds[cls.kind] = cls

    @abstractmethod
    def region(self, task: Task) -> Region:
        """Computed anew; `at` remembers it."""

    @abstractmethod
    def arguments(self) -> list[Any]:
        """What `from_arguments` needs."""

    @classmethod
    def from_arguments(cls, *arguments: Any) -> "Domain":
        return cls(*arguments)

    def to_data(self) -> dict[str, Any]:
        """What JSON can hold, apart from SymPy objects at the leaves."""
        return {"kind": self.kind, "arguments": self.arguments()}

    @staticmethod
    def from_data(data: dict[str, Any]) -> "Domain":
        return Domain.kinds[data["kind"]].from_arguments(*data["arguments"])

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        return symbols_in(self.dimensions)

    @property
    def free_symbols(self) -> set[sp.Symbol]:
        """The parameters that the shape depends on."""
        return set(self.parameters)

    @cached_property
    def boundaries(self) -> tuple[str, ...]:
        """The names that set operations leave. Refuses a shape that fails within its ranges."""
        tasks, faces = probe_tasks(self.parameters), []
        for task in tasks:
            self.patches(None, task)
            with self._naming(task):
                faces.append(list(self.at(task).faces))
        names = tuple(dict.fromkeys(chain(*faces)))
        for task, found in zip(tasks, faces, strict=True):
            for name in set(names) - set(found):
                self.patches(name, task)  # says which is missing, and when
        return names

    def at(self, task: Task) -> Region:
        if not self.parameters:
            return _region(self, ())
        with self._naming(task):
            return _region(self, self.key(task))

    def key(self, task: Task) -> TaskKey:
        """All of the task that the shape depends on, for a cache."""
        return tuple((each.name, task[each.name]) for each in self.parameters)

    def bounds(self, task: Task) -> tuple[Array, Array]:
        region = self.at(task)
        return region.low, region.high

    def contains(self, xs: Array, task: Task, size: Array | None = None) -> Mask:
        """Which points [N, D] are inside, or within a millionth of the domain's size of it."""
        region = self.at(task)
        return region.distance(xs, region.size if size is None else size) <= NEGLIGIBLE

    def patches(self, name: str | None, task: Task) -> list[Patch]:
        """Those of a boundary, or of the interior for None."""
        region = self.at(task)
        with self._naming(task):
            if name is None:
                return region.volume
            if name not in region.faces:
                raise InputError(
                    f"the domain has the boundaries {', '.join(region.faces)}, but no {name!r}"
                )
            return region.faces[name]

    def interior(self, count: int, task: Task, rng: np.random.Generator) -> Sample:
        return scatter(self.patches(None, task), count, rng)

    def boundary(self, name: str, count: int, task: Task, rng: np.random.Generator) -> Sample:
        return scatter(self.patches(name, task), count, rng)

    def __sub__(self, other: "Domain") -> "Domain":
        return self._combined("difference", other)

    def __and__(self, other: "Domain") -> "Domain":
        return self._combined("intersection", other)

    def __or__(self, other: "Domain") -> "Domain":
        return self._combined("union", other)

    def __mul__(self, other: "Domain") -> "Domain":
        return self._combined("product", other)

    def _combined(self, kind: str, other: "Domain") -> "Domain":
        if not isinstance(other, Domain):
            raise InputError(f"a {kind} needs two domains, and {other!r} is not one")
        operation: Any = self.kinds[kind]
        return operation(self, other)

    @contextmanager
    def _naming(self, task: Task) -> Iterator[None]:
        """Adds the values of the shape's parameters to an error."""
        try:
            yield
        except InputError as error:
            if not self.parameters or " when " in str(error):
                raise
            values = ", ".join(f"{each.name} = {task[each.name]:g}" for each in self.parameters)
            raise InputError(f"{error} when {values}") from None


@lru_cache(maxsize=1024)  # every part of a few tasks of the most deeply nested shape
def _region(domain: Domain, values: TaskKey) -> Region:
    return domain.region(dict(values))


def probe_tasks(parameters: tuple[Parameter, ...]) -> list[Task]:
    """The middle of the parameters' ranges, then their corners, or a spread of them if many."""
    if not parameters:
        return [{}]
    if 2 ** len(parameters) <= MAX_PROBES:
        corners = np.array(list(product((0.0, 1.0), repeat=len(parameters))))
    else:
        corners = spread(MAX_PROBES, np.full(len(parameters), 0.5)).round()
    return [
        {each.name: each.at(float(share)) for each, share in zip(parameters, shares, strict=True)}
        for shares in (np.full(len(parameters), 0.5), *corners)
    ]
