"""The symbols in which a family is written."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

import sympy as sp

from lampinn.errors import InputError


class Parameter(sp.Symbol):
    """A symbol that takes one value a task, with the range over which the family is trained."""

    __slots__ = ("high", "levels", "low", "scale")
    low: float
    high: float
    scale: str
    levels: tuple[float, ...]

    def __new__(
        cls, name: str, low: float, high: float, scale: str, levels: tuple[float, ...]
    ) -> "Parameter":
        # Symbol's own constructor caches by name, which would merge different ranges.
        symbol = sp.Symbol.__xnew__(cls, name, real=True)
        symbol.low, symbol.high, symbol.scale, symbol.levels = low, high, scale, levels
        return symbol

    def __getnewargs_ex__(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        return (self.name, self.low, self.high, self.scale, self.levels), {}

    def _hashable_content(self) -> tuple[Any, ...]:
        return (self.name, self.low, self.high, self.scale, self.levels)

    def at(self, unit: float) -> float:
        """The value a fraction `unit` of the way through the range, on the parameter's scale."""
        if self.scale == "log":
            return self.low ** (1 - unit) * self.high**unit
        return self.low * (1 - unit) + self.high * unit

    def unit(self, value: float) -> float:
        """The inverse of `at`."""
        if self.scale == "log":
            return math.log(value / self.low) / math.log(self.high / self.low)
        return (value - self.low) / (self.high - self.low)


@dataclass(frozen=True)
class Integral:
    """An output that is one number a task."""

    expression: sp.Expr
    over: Any = None  # a boundary's name or a Part; None for the whole domain

    def __mul__(self, factor: Any) -> "Integral":
        factor = as_expression(factor, "a factor on an integral")
        if not all(isinstance(symbol, Parameter) for symbol in factor.free_symbols):
            raise InputError(f"{factor} varies from place to place, so put it inside lp.integral")
        return Integral(factor * self.expression, self.over)

    __rmul__ = __mul__

    def __truediv__(self, divisor: Any) -> "Integral":
        return self * (1 / as_expression(divisor, "a divisor of an integral"))

    def __neg__(self) -> "Integral":
        return self * -1


def coordinates(names: str) -> Any:
    """Independent variables: one symbol, or a tuple for several names."""
    return _one_or_many([sp.Symbol(name, real=True) for name in _split(names)])


def fields(names: str, *arguments: sp.Symbol) -> Any:
    """Unknown real functions of the coordinates: one, or a tuple for several names."""
    symbols = all(isinstance(x, sp.Symbol) and not isinstance(x, Parameter) for x in arguments)
    if not arguments or not symbols or len(set(arguments)) < len(arguments):
        raise InputError(
            f"the arguments of {names!r} must be distinct coordinates, as in "
            f'lp.fields("u", x, t), not {arguments}; parameters are not listed'
        )
    return _one_or_many([sp.Function(name, real=True)(*arguments) for name in _split(names)])


def parameter(
    name: str,
    low: float,
    high: float,
    scale: Literal["linear", "log"] = "linear",
    levels: Iterable[float] | None = None,
) -> Parameter:
    """A quantity that varies from task to task. `levels` are its values in the design."""
    if _split(name) != [name]:
        raise InputError(f"a parameter takes one name, not {name!r}")
    low = finite_number(low, f"the low end of {name}")
    high = finite_number(high, f"the high end of {name}")
    if not low < high:
        raise InputError(
            f"the range of {name} must run from low to high, not from {low:g} to {high:g}; "
            "write a fixed value as a plain number"
        )
    if scale not in ("linear", "log"):
        raise InputError(f"the scale of {name} must be 'linear' or 'log', not {scale!r}")
    if scale == "log" and low <= 0:
        raise InputError(f"{name} is on a log scale, so its range must be positive, not {low:g}")
    if levels is None:
        levels = (low, Parameter(name, low, high, scale, ()).at(0.5), high)
    values = sorted({finite_number(level, f"a level of {name}") for level in levels})
    if not values or values[0] < low or values[-1] > high:
        raise InputError(f"the levels of {name} must lie in [{low:g}, {high:g}], not {values}")
    return Parameter(name, low, high, scale, tuple(values))


def normal(coordinate: sp.Symbol) -> sp.Symbol:
    """One component of the outward unit normal."""
    if not isinstance(coordinate, sp.Symbol) or isinstance(coordinate, Parameter):
        raise InputError(f"lp.normal takes a coordinate, not {coordinate!r}")
    # No declared name holds brackets, so this one cannot clash.
    return sp.Symbol(f"normal({coordinate.name})", real=True)


def integral(expression: Any, over: Any = None) -> Integral:
    """The integral over a boundary, a part of one or, without `over`, the whole domain."""
    return Integral(as_expression(expression, "an integrand"), over)


def as_expression(value: Any, what: str) -> sp.Expr:
    """`value` as a scalar expression. Text is never parsed."""
    try:
        expression = sp.sympify(value, strict=True)
    except sp.SympifyError:
        expression = None
    if not isinstance(expression, sp.Expr) or expression.is_Matrix:
        raise InputError(f"{what} must be a SymPy expression or a number, not {value!r}")
    return expression


def name_of(key: Any) -> str:
    """Of a field, a symbol or a name: users may key a mapping by any of them."""
    return str(getattr(key, "name", key))


def finite_number(value: Any, what: str) -> float:
    """`value` as a float, whether it is Python's, NumPy's, torch's or SymPy's."""
    try:
        number = math.nan if isinstance(value, (str, bytes, bool)) else float(value)
    except (TypeError, ValueError, OverflowError, RuntimeError):
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"{what} must be a finite number, not {value!r}")
    return number


def _split(names: str) -> list[str]:
    parts = names.replace(",", " ").split() if isinstance(names, str) else []
    if not parts or not all(part.isidentifier() for part in parts):
        raise InputError(f"names are letters, digits and underscores, as in 'x t', not {names!r}")
    if len(set(parts)) < len(parts):
        raise InputError(f"a name is repeated in {names!r}")
    return parts


def _one_or_many(items: list[sp.Expr]) -> Any:
    return items[0] if len(items) == 1 else tuple(items)
