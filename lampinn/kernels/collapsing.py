"""Finds derivatives that can share a channel.

Where the highest derivatives occur only in a weighted sum (a Laplacian, u_t - ν u_xx, a normal
derivative), the network carries that sum instead of each of them. Those one order below it may
then collapse as well: the plane biharmonic operator needs two sums of its four.
"""

from dataclasses import dataclass

import sympy as sp

from lampinn.kernels.hoisting import Expansion
from lampinn.kernels.ir import Jet, MultiIndex, below, by_order, closure, lowered

Unknowns = dict[sp.Symbol, tuple[int, MultiIndex]]  # the field and derivative each stands for
Sum = dict[MultiIndex, sp.Expr]
Use = tuple[int, int, int, sp.Expr]  # residual, field, which sum, and its factor


@dataclass(frozen=True)
class Collapse:
    jet: Jet
    mixes: list[sp.Expr]
    uses: list[Use]


def collapse(forms: list[Expansion], unknowns: Unknowns) -> Collapse:
    """The fewest channels for these residuals."""
    sums, uses = _top_sums(forms, unknowns)
    summed = set().union(*sums)
    needed = closure(index for _, index in unknowns.values() if index not in summed)
    lower = set().union(*map(below, summed))
    # The chain rule only ever multiplies these by a first derivative, so the sums' slopes can
    # stand for them.
    spare = {index for index in lower if sum(index) > 1} - needed.union(*map(below, lower))
    slopes = _slopes(sums, spare)
    if len(slopes) >= len(spare):
        slopes, spare = {}, set()
    sums, shift = [*slopes.values(), *sums], len(slopes)
    jet = Jet(
        by_order(needed | lower - spare),
        tuple(map(tuple, sums)),
        tuple((which + shift, axis, slope) for slope, (which, axis) in enumerate(slopes)),
    )
    return Collapse(
        jet,
        [weight for weights in sums for weight in weights.values()],
        [(residual, field, which + shift, factor) for residual, field, which, factor in uses],
    )


def _slopes(sums: list[Sum], kept: set[MultiIndex]) -> dict[tuple[int, int], Sum]:
    """By sum and axis, the `kept` terms of the sum's derivative, read as a polynomial."""
    slopes: dict[tuple[int, int], Sum] = {}
    for which, weights in enumerate(sums):
        for index, weight in weights.items():
            for axis, order in enumerate(index):
                if (lower := lowered(index, axis)) in kept:
                    slopes.setdefault((which, axis), {})[lower] = order * weight
    return dict(sorted(slopes.items()))


def _top_sums(forms: list[Expansion], unknowns: Unknowns) -> tuple[list[Sum], list[Use]]:
    """The sums in the residuals that save channels, or none."""
    candidates = _linear_leaves(forms, unknowns)
    sums: list[Sum] = []
    uses = []
    for residual, form in enumerate(forms):
        by_field: dict[int, Sum] = {}
        for symbol, (field, index) in unknowns.items():
            if index in candidates and symbol in form:
                by_field.setdefault(field, {})[index] = form[symbol]
        for field, weights in by_field.items():
            for which, known in enumerate(sums):
                if (factor := _ratio(weights, known)) is not None:
                    uses.append((residual, field, which, factor))
                    break
            else:
                uses.append((residual, field, len(sums), sp.S.One))
                sums.append({index: weights[index] for index in by_order(weights)})
    return (sums, uses) if len(sums) < len(candidates) else ([], [])


def _linear_leaves(forms: list[Expansion], unknowns: Unknowns) -> set[MultiIndex]:
    """Derivatives that no higher one needs, and that enter every residual linearly."""
    indices = {index for _, index in unknowns.values()}
    nonlinear = {
        unknowns[symbol][1]
        for form in forms
        for factor in form
        if not factor.is_Symbol
        for symbol in factor.free_symbols & unknowns.keys()
    }
    return {index for index in indices if any(index)} - nonlinear.union(*map(below, indices))


def _ratio(weights: Sum, known: Sum) -> sp.Expr | None:
    """q, if weights = q * known and q is finite whatever the task and the point."""
    if weights.keys() != known.keys():
        return None
    first, *others = (weights[index] / known[index] for index in known)
    proportional = all(
        (gap := other / first - 1).is_Number and abs(gap) < 1e-15 for other in others
    )
    finite = sp.denom(first).is_nonzero and not first.has(sp.Piecewise)
    return first if proportional and finite else None
