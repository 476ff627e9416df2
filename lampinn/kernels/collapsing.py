"""Finds derivatives that can share a channel.

Where the highest derivatives occur only in a weighted sum (a Laplacian, u_t - ν u_xx, a normal
derivative), the network carries that sum instead of each of them.
"""

from dataclasses import dataclass

import sympy as sp

from lampinn.kernels.hoisting import Form
from lampinn.kernels.ir import MultiIndex, below, by_order

Unknowns = dict[sp.Symbol, tuple[int, MultiIndex]]  # the field and derivative each stands for
Sum = dict[MultiIndex, sp.Expr]


@dataclass(frozen=True)
class Collapse:
    sums: list[Sum]
    uses: list[tuple[int, int, int, sp.Expr]]  # residual, field, which sum, and its factor


def collapse(forms: list[Form], unknowns: Unknowns) -> Collapse:
    """The sums that save channels, or none."""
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
    return Collapse(sums, uses) if len(sums) < len(candidates) else Collapse([], [])


def _linear_leaves(forms: list[Form], unknowns: Unknowns) -> set[MultiIndex]:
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
