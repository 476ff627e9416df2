"""The small program that every backend runs. It holds no name and no value of the user's."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product

import sympy as sp

MultiIndex = tuple[int, ...]  # how often each coordinate is differentiated


def value(index: int) -> sp.Symbol:
    """One of a term's inputs: a column with a number for each point, or a constant."""
    return sp.Symbol(f"v[{index}]", real=True)


def output(index: int) -> sp.Symbol:
    """One of the network's outputs, numbered field * channels + channel."""
    return sp.Symbol(f"u[{index}]", real=True)


def below(index: MultiIndex) -> set[MultiIndex]:
    """The lower derivatives that the chain rule needs for this one."""
    return set(product(*(range(order + 1) for order in index))) - {index}


def closure(indices: Iterable[MultiIndex]) -> set[MultiIndex]:
    return {lower for index in indices for lower in (index, *below(index))}


def lowered(index: MultiIndex, axis: int) -> MultiIndex:
    return tuple(order - (a == axis) for a, order in enumerate(index))


def by_order(indices: Iterable[MultiIndex]) -> tuple[MultiIndex, ...]:
    return tuple(sorted(set(indices), key=lambda index: (sum(index), index[::-1])))


@dataclass(frozen=True)
class Jet:
    """The channels carried through the network for each point and neuron.

    A plain channel is one derivative, the value first. A sum channel is a weighted sum of
    derivatives that occur only in that sum, such as a Laplacian; its weights are called mixes.

    Of the derivatives just below a sum, the chain rule needs only a sum for each coordinate: the
    slope of the first sum, read as a polynomial. `slopes` says which sums serve so.
    """

    plain: tuple[MultiIndex, ...]
    sums: tuple[tuple[MultiIndex, ...], ...] = ()
    slopes: tuple[tuple[int, int, int], ...] = ()  # which sum, along which axis, is which other

    @classmethod
    def covering(cls, indices: Iterable[MultiIndex]) -> "Jet":
        return cls(by_order(closure(indices)))

    @property
    def channels(self) -> int:
        return len(self.plain) + len(self.sums)

    @property
    def leaves(self) -> int:
        """How many channels follow the last that the chain rule needs for another."""
        lower = set().union(*map(below, self.derivatives))
        needed = [channel for channel, index in enumerate(self.plain) if index in lower]
        needed += [len(self.plain) + slope for _, _, slope in self.slopes]
        return self.channels - 1 - max(needed, default=0)

    @property
    def mixed(self) -> list[tuple[int, MultiIndex]]:
        """The channel and the derivative of each mix."""
        sums = enumerate(self.sums, len(self.plain))
        return [(channel, index) for channel, indices in sums for index in indices]

    @property
    def derivatives(self) -> tuple[MultiIndex, ...]:
        """Every derivative that some channel holds, the plain ones first."""
        return self.plain + by_order(set().union(*self.sums))


@dataclass(frozen=True)
class TermCode:
    """One term's work at a point.

    Its values are `columns` that vary with the point, then `constants`. The first column is the
    square root of the point's weight, and the network's input features follow it.
    """

    jet: Jet
    columns: int
    constants: int = 0
    mixes: tuple[int, ...] = ()  # which value each of the jet's mixes is
    residuals: tuple[sp.Expr, ...] = ()  # in `value` and `output` symbols


@dataclass(frozen=True)
class Program:
    periodic: tuple[bool, ...]  # for each coordinate
    fields: int
    terms: tuple[TermCode, ...]

    @property
    def inputs(self) -> int:
        return len(self.periodic) + sum(self.periodic)

    @property
    def jets(self) -> tuple[Jet, ...]:
        return tuple(dict.fromkeys(term.jet for term in self.terms))


def slope(expression: sp.Expr, symbol: sp.Symbol) -> sp.Expr:
    # SymPy gives n * u**n / u, which is undefined at u = 0.
    return sp.powsimp(expression.diff(symbol), combine="exp")
