"""Places for a condition other than a whole boundary."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy as sp
from sympy.logic.boolalg import Boolean

from lampinn.errors import InputError
from lampinn.problem.geometry.arguments import (
    as_coordinates,
    as_dimension,
    as_mapping,
    as_name,
    symbols_in,
    values_at,
)
from lampinn.problem.geometry.domain import Domain
from lampinn.problem.geometry.patches import Mask, Patch, cuboid, cut
from lampinn.problem.numeric import numeric
from lampinn.problem.terms import Array, Task


@dataclass(frozen=True, init=False)
class Point:
    """`Point({x: 0, y: 0})`. A coordinate that is left out, such as time, takes every value."""

    pairs: tuple[tuple[sp.Symbol, sp.Expr], ...]

    def __init__(self, position: Mapping[sp.Symbol, Any]) -> None:
        given = as_coordinates(as_mapping(position, "Point", "{x: 0, y: 0}"), "Point")
        pairs = ((x, as_dimension(position[x], f"a Point's {x}")) for x in sorted(given, key=str))
        object.__setattr__(self, "pairs", tuple(pairs))

    def __str__(self) -> str:
        pairs = (f"{x} = {float(at):g}" if at.is_Float else f"{x} = {at}" for x, at in self.pairs)
        return f"point ({', '.join(pairs)})"

    @property
    def position(self) -> dict[sp.Symbol, sp.Expr]:
        return dict(self.pairs)

    @property
    def free_symbols(self) -> set[sp.Symbol]:
        return set(symbols_in(each for pair in self.pairs for each in pair))

    def patches(self, domain: Domain, task: Task) -> list[Patch]:
        low, high = (bound.copy() for bound in domain.bounds(task))
        for x, value in self.pairs:
            if x not in domain.coordinates:
                raise InputError(f"{self}: the domain's coordinates are {domain.coordinates}")
            axis = domain.coordinates.index(x)
            low[axis] = high[axis] = values_at((value,), task)[0]
        found = cut([cuboid(low, high)], lambda xs, _: domain.contains(xs, task))
        if not found:
            raise InputError(f"{self} lies outside the domain")
        return found


@dataclass(frozen=True)
class Part:
    """`Part("y_max", x < 0.3)`: the piece of a boundary where a condition holds."""

    boundary: str
    where: Boolean

    def __post_init__(self) -> None:
        as_name(self.boundary, "Part")
        if not isinstance(self.where, Boolean) or isinstance(self.where, sp.Symbol):
            raise InputError(
                f"a Part takes an inequality such as x < 0.3 or (x > 0.1) & (x < 0.3), "
                f"not {self.where!r}"
            )

    def __str__(self) -> str:
        return f"{self.boundary} where {sp.sstr(self.where, full_prec=False)}"

    @property
    def free_symbols(self) -> set[sp.Symbol]:
        return self.where.free_symbols

    def holds(self, xs: Array, domain: Domain, task: Task) -> Mask:
        parameters = symbols_in(self.free_symbols - set(domain.coordinates))
        function = numeric((self.where,), domain.coordinates + parameters)
        (result,) = function(*xs.T, *(task[each.name] for each in parameters))
        return np.broadcast_to(result, len(xs))

    def patches(self, domain: Domain, task: Task) -> list[Patch]:
        found = cut(domain.patches(self.boundary, task), lambda xs, _: self.holds(xs, domain, task))
        if not found:
            raise InputError(
                f"{self} matches no part of the boundary; "
                f"the boundaries are {', '.join(domain.boundaries)}"
            )
        return found
