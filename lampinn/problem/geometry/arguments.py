"""Checks of the arguments that all shapes share, and their values at a task."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import sympy as sp

from lampinn.errors import InputError
from lampinn.problem.numeric import numeric
from lampinn.problem.symbols import Parameter
from lampinn.problem.terms import Array, Task


def as_coordinates(symbols: Any, owner: str) -> tuple[sp.Symbol, ...]:
    found = tuple(symbols) if isinstance(symbols, Iterable) else (symbols,)
    if not found or not all(isinstance(symbol, sp.Symbol) for symbol in found):
        raise InputError(f"{owner} takes coordinates from lp.coordinates(), not {symbols!r}")
    if len(set(found)) < len(found):
        raise InputError(f"{owner} names a coordinate twice: {found}")
    return found


def as_mapping(value: Any, owner: str, example: str) -> Mapping[Any, Any]:
    if not isinstance(value, Mapping):
        raise InputError(f"{owner} takes a mapping such as {example}, not {value!r}")
    return value


def as_dimension(value: Any, what: str) -> sp.Expr:
    """A finite number, or an expression in the parameters."""
    if isinstance(value, float) and math.isfinite(value):  # as thousands of vertices are
        return sp.Float(float(value))
    try:
        expression = sp.sympify(value, strict=True)
    except sp.SympifyError:
        expression = None
    if not isinstance(expression, sp.Expr):
        raise InputError(f"{what} must be a number or an expression in the parameters: {value!r}")
    if expression.is_number and not expression.is_real:
        raise InputError(f"{what} must be a finite real number, not {value}")
    for symbol in expression.free_symbols:
        if not isinstance(symbol, Parameter):
            raise InputError(f"{what} may depend on parameters only, and {symbol} is not one")
    return expression


def as_pair(value: Any, what: str) -> tuple[sp.Expr, sp.Expr]:
    try:
        first, second = value
    except (TypeError, ValueError):
        raise InputError(f"{what} must be a pair of numbers, not {value!r}") from None
    return as_dimension(first, what), as_dimension(second, what)


def as_name(name: Any, owner: str) -> str:
    if not isinstance(name, str) or not name:
        raise InputError(f"a boundary name of {owner} must be text, not {name!r}")
    return name


def symbols_in(expressions: Iterable[sp.Basic]) -> tuple[sp.Symbol, ...]:
    return tuple(sorted(set().union(*(each.free_symbols for each in expressions)), key=str))


def values_at(expressions: tuple[sp.Expr, ...], task: Task) -> Array:
    symbols = symbols_in(expressions)
    if not symbols:
        return np.array(expressions, dtype=float)
    with np.errstate(all="ignore"):
        values = np.array(
            numeric(expressions, symbols)(*(np.float64(task[each.name]) for each in symbols)),
            dtype=float,
        )
    if not np.isfinite(values).all():
        raise InputError(f"{expressions[np.argmin(np.isfinite(values))]} is not a finite number")
    return values
