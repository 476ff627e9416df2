"""Which fields each residual holds, to what order, and which of them it determines."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import permutations
from operator import getitem
from typing import TYPE_CHECKING

import numpy as np
import sympy as sp

from lampinn.problem.expressions import AS_BRANCHES, field_of, jets_of, orders_of
from lampinn.problem.geometry import Part
from lampinn.problem.symbols import Parameter
from lampinn.problem.terms import Array, Term

if TYPE_CHECKING:
    from lampinn.problem.family import Family

ABSENT = -1000  # the order of a field that a residual does not hold
SWITCHES = (sp.Piecewise, sp.Heaviside, sp.sign, sp.floor, sp.ceiling, sp.Mod, sp.frac)


@dataclass(frozen=True, eq=False)
class Form:
    """A residual as a function of its jets: the fields and derivatives that stand in it."""

    body: sp.Expr  # with `variables` in place of the jets
    variables: tuple[sp.Symbol, ...]
    fields: tuple[int, ...]  # each jet's field
    orders: tuple[tuple[int, ...], ...]  # each jet's order along each coordinate

    @cached_property
    def slopes(self) -> tuple[sp.Expr, ...]:
        """The derivative in each jet, without the impulses at jumps."""
        body = self.body.replace(
            lambda node: node.func in AS_BRANCHES and node.has(*self.variables),
            lambda node: AS_BRANCHES[node.func](*node.args),
        )
        return tuple(body.diff(variable) for variable in self.variables)

    @cached_property
    def is_linear(self) -> bool:
        switches = self.body.atoms(sp.core.relational.Relational, *AS_BRANCHES)
        return not any(part.has(*self.variables) for part in (*self.slopes, *switches))

    @cached_property
    def fixes_value(self) -> bool:
        """Whether it is a Dirichlet condition."""
        return len(self.variables) == 1 and not any(self.orders[0]) and self.is_linear

    @cached_property
    def undifferentiated(self) -> set[int]:
        return {f for f, orders in zip(self.fields, self.orders, strict=True) if not any(orders)}

    def order(self, field: int, axis: int | None = None) -> int:
        """The field's highest order, in all coordinates together or along one."""
        mine = (orders for f, orders in zip(self.fields, self.orders, strict=True) if f == field)
        return max((sum(o) if axis is None else o[axis] for o in mine), default=ABSENT)


@lru_cache(maxsize=4096)
def form_of(
    residual: sp.Expr, fields: tuple[sp.Expr, ...], coordinates: tuple[sp.Symbol, ...]
) -> Form:
    jets = jets_of([residual])
    variables = tuple(sp.Symbol(f"jet({index})", real=True) for index in range(len(jets)))
    return Form(
        residual.xreplace(dict(zip(jets, variables, strict=True))),
        variables,
        tuple(fields.index(field_of(jet)) for jet in jets),
        tuple(orders_of(jet, coordinates) for jet in jets),
    )


def forms_of(family: "Family", residuals: tuple[sp.Expr, ...]) -> list[Form]:
    return [form_of(residual, family.fields, family.coordinates) for residual in residuals]


def floating_fields(family: "Family", terms: Iterable[Term]) -> np.ndarray:
    """[F]: which fields stand in none of these terms but through their derivatives."""
    forms = (form for term in terms for form in forms_of(family, term.residuals))
    held = set().union(*(form.undifferentiated for form in forms))
    return np.array([field not in held for field in range(len(family.fields))])


@lru_cache(maxsize=256)
def switch_levels(expressions: tuple[sp.Expr, ...]) -> tuple[sp.Expr, ...]:
    """The functions at whose zeros any of the expressions steps."""
    whole = sp.Tuple(*expressions)
    levels = {switch.lhs - switch.rhs for switch in whole.atoms(sp.core.relational.Relational)}
    levels |= {switch.args[0] for switch in whole.atoms(sp.Heaviside, sp.sign)}
    levels |= {
        sp.sin(sp.pi * stair.args[0]) for stair in whole.atoms(sp.floor, sp.ceiling, sp.frac)
    }
    levels |= {sp.sin(sp.pi * saw.args[0] / saw.args[1]) for saw in whole.atoms(sp.Mod)}
    return tuple(sorted(levels, key=sp.default_sort_key))


@lru_cache(maxsize=256)
def step_levels(family: "Family", residuals: tuple[sp.Expr, ...]) -> tuple[sp.Expr, ...]:
    """Functions of place, free of the fields, at whose zeros a source or coefficient steps."""
    levels = switch_levels(residuals)
    return tuple(each for each in levels if each.has(*family.coordinates) and not jets_of([each]))


def switching_parameters(family: "Family") -> set[Parameter]:
    """Those that move a step, such as the width of a heater, or the end of a Part."""
    levels = sp.Tuple(
        *(each for term in family.terms for each in step_levels(family, term.residuals)),
        *(place.where for place in family.conditions if isinstance(place, Part)),
    )
    return {parameter for parameter in family.parameters if levels.has(parameter)}


def order_table(family: "Family", residuals: tuple[sp.Expr, ...], axis: int | None = None) -> Array:
    """[R, F]: each field's highest order in each residual."""
    fields = range(len(family.fields))
    rows = [[form.order(f, axis) for f in fields] for form in forms_of(family, residuals)]
    return np.array(rows, dtype=float).reshape(len(residuals), len(fields))


def system_order(table: Array) -> int:
    """The greatest sum of orders over the ways to give each field an equation of its own.

    It is negative where there is no such way.
    """
    if max(table.shape) <= 5:  # quicker than importing SciPy's optimisers
        rows = (table if len(table) <= table.shape[1] else table.T).tolist()
        choices = permutations(range(max(table.shape)), len(rows))
        return int(max(sum(map(getitem, rows, choice)) for choice in choices))
    from scipy.optimize import linear_sum_assignment

    return int(table[linear_sum_assignment(table, maximize=True)].sum())


def leading_fields(family: "Family") -> dict[str, list[tuple[int, ...]]]:
    """By term and residual, the fields in the principal part, after Douglis and Nirenberg."""
    table = order_table(family, family.equations)
    best = system_order(table)

    def leads(row: int, field: int) -> bool:
        rest = np.delete(np.delete(table, row, axis=0), field, axis=1)
        return table[row, field] >= 0 and table[row, field] + system_order(rest) == best

    rows, fields = map(range, table.shape)
    leading = {"interior": [tuple(f for f in fields if leads(row, f)) for row in rows]}
    for term in family.terms[1:]:
        excess = order_table(family, term.residuals) - table.max(axis=0)
        leading[term.name] = [tuple(np.flatnonzero(row == row.max()).tolist()) for row in excess]
    return leading
