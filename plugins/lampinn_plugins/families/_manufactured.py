"""Helmholtz problems made to have a chosen solution."""

from collections.abc import Mapping, Sequence

import sympy as sp

import lampinn as lp


def helmholtz_family(
    name: str,
    coordinates: Sequence[sp.Symbol],
    exact: sp.Expr,
    benchmark: Sequence[Mapping[str, float]],
) -> lp.Family:
    """Δu + u = q on [−1, 1] in each coordinate, with q and the Dirichlet values from `exact`."""

    def operator(function: sp.Expr) -> sp.Expr:
        return sum(function.diff(x, 2) for x in coordinates) + function

    u = lp.fields("u", *coordinates)
    domain = lp.Box(dict.fromkeys(coordinates, (-1, 1)))
    return lp.Family(
        name,
        domain=domain,
        equations=[operator(u) - operator(exact)],
        conditions=dict.fromkeys(domain.boundaries, u - exact),
        reference={"u": exact},
        benchmark=benchmark,
    )
