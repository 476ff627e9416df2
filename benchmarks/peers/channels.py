"""The fewest derivative channels that a term needs, and how an activation mixes them.

A channel is a differential operator with constant coefficients: a Laplacian is one channel, and
the plane biharmonic operator needs nine in all. Each operator has a pivot, a multi-index that no
other channel holds. A formula in single derivatives stays true when each pivot stands for its
whole channel and every other derivative is set to zero.
"""

from collections import defaultdict
from functools import cache
from math import prod

import sympy as sp
from sympy.core.function import AppliedUndef
from sympy.utilities.iterables import multiset_partitions


def derivatives_in(expression, family):
    """The (field number, multi-index) of each field and derivative in an expression."""
    found = {}
    for atom in expression.atoms(AppliedUndef, sp.Derivative):
        field, counts = (atom.expr, dict(atom.variable_count)) if atom.is_Derivative else (atom, {})
        index = tuple(int(counts.get(x, 0)) for x in family.coordinates)
        found[atom] = family.fields.index(field), index
    return found


@cache
def channels_of(term, family):
    """Pairs of a pivot and its operator, as (multi-index, coefficient) pairs; the value first."""
    needed = defaultdict(list)
    for residual in term.residuals:
        for operator in _operators_in(residual, family):
            needed[sum(next(iter(operator)))].append(operator)
    value = (0,) * len(family.coordinates)
    channels = []
    for order in range(max(needed), 0, -1):
        for pivot, operator in _basis(needed[order]):
            channels.append((pivot, tuple(operator.items())))
            needed[order - 1] += filter(None, (_lowered(operator, a) for a in range(len(value))))
    return ((value, ((value, 1),)), *reversed(channels))


def _operators_in(residual, family):
    """The fixed sums of one field's derivatives of one order on which a residual depends."""
    jets = derivatives_in(residual, family)
    symbols = {atom: sp.Dummy(real=True) for atom in jets}
    plain = residual.xreplace(symbols)
    sums = defaultdict(dict)
    for atom, (field, index) in jets.items():
        slope = sp.expand(plain.diff(symbols[atom]))
        for factor, number in slope.as_coefficients_dict().items():
            if number != 0:
                sums[field, sum(index), factor][index] = sp.nsimplify(number, rational=True)
    return sums.values()


def _basis(operators):
    indices = sorted({index for operator in operators for index in operator}, reverse=True)
    rows, pivots = sp.Matrix([[o.get(i, 0) for i in indices] for o in operators]).rref()
    return [
        (indices[pivot], {i: c for i, c in zip(indices, rows.row(row), strict=True) if c != 0})
        for row, pivot in enumerate(pivots)
    ]


def _lowered(operator, axis):
    """What the chain rule applies to the argument when it peels one axis off an operator."""
    return {
        tuple(n - (a == axis) for a, n in enumerate(index)): coefficient * index[axis]
        for index, coefficient in operator.items()
        if index[axis]
    }


def tanh_formulas(channels, live):
    """The symbols of the `live` channels of z (the rest are zero), and every channel of tanh(z)."""
    symbols = {channels[c][0]: sp.Symbol(f"z{c}") for c in live}
    dimensions = len(channels[0][0])
    t = sp.Symbol("t")
    over_slope = {1: sp.Integer(1)}  # each derivative of tanh, divided by the first
    for order in (2, 3, 4):
        over_slope[order] = sp.horner(sp.expand((over_slope[order - 1] * (1 - t**2)).diff(t)))

    def block(axes):
        return symbols.get(tuple(axes.count(axis) for axis in range(dimensions)), 0)

    formulas = [t]
    for _, operator in channels[1:]:
        by_order = defaultdict(int)
        for index, coefficient in operator:
            axes = [axis for axis, count in enumerate(index) for _ in range(count)]
            for partition in multiset_partitions(len(axes)):
                blocks = (block([axes[i] for i in part]) for part in partition)
                by_order[len(partition)] += coefficient * prod(blocks)
        formulas.append((1 - t**2) * sum(over_slope[k] * part for k, part in by_order.items()))
    arguments = list(symbols.values())
    return arguments, [formula.xreplace({t: sp.tanh(arguments[0])}) for formula in formulas]
