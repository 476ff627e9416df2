import pytest
import sympy as sp

import lampinn as lp
from lampinn import registry
from lampinn.lam.settings import preset

TINY = {
    "width": 8,
    "interior": 48,
    "activation": "tanh",
    "frequency": 1.0,
    "clusters": 2,
    "reference_steps": 300,
    "affinity_steps": 5,
    "cluster_steps": 30,
    "meta_steps": 5,
    "transfer_steps": 200,
    "budget": 900,
}


@pytest.fixture(scope="session")
def waves():
    """Nine design tasks on a line, with an exact solution."""
    x = lp.coordinates("x")
    u = lp.fields("u", x)
    a, k = lp.parameter("a", 0.5, 2), lp.parameter("k", 1, 3)
    exact = a * sp.sin(k * x)
    return lp.Family(
        "waves",
        domain=lp.Box({x: (-1, 1)}),
        equations=[sp.Eq(u.diff(x, 2), exact.diff(x, 2))],
        conditions={"x_min": sp.Eq(u, exact), "x_max": sp.Eq(u, exact)},
        reference={"u": exact},
        benchmark=[{"a": 0.8, "k": 2.6}, {"a": 1.7, "k": 1.4}],
    )


@pytest.fixture(scope="session")
def tiny():
    return lambda **overrides: preset("paper", **(TINY | overrides))


@pytest.fixture(scope="session")
def new_context(waves, tiny):
    def make(family=waves, draws=1, **overrides):
        return lp.Context(family, tiny(**overrides), registry.clusterer("kmeans"), draws)

    return make
