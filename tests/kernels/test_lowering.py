"""Valid equations that are awkward to lower."""

import pytest
import sympy as sp
import torch

import lampinn as lp
from lampinn.kernels import Kernel

x, t = lp.coordinates("x t")
u, v = lp.fields("u v", x, t)
HEAT = u.diff(t) - u.diff(x, 2)
STEP = sp.Piecewise((1, x > 0), (0, True))


def family_of(equations, level=1):
    initial = [field - level * (2 + x) for field in (u, v)[: len(equations)]]
    conditions = {"t_min": initial, "x_min": initial, "x_max": initial}
    domain = lp.Box({x: (-1, 1), t: (0, 1)})
    return lp.Family("awkward", domain, equations, conditions, time=t, check=False)


def loss_and_gradient(family, backend="cpu", dtype=torch.float64, like=None):
    """With the scales of the family `like`."""
    torch.manual_seed(0)
    network = lp.RoutedNetwork(like or family, clusters=1, width=6, meta_depth=1).to(dtype)
    loss = lp.PhysicsLoss(family, 50, 5, backend=backend)(network)
    gradients = torch.autograd.grad(loss, list(network.parameters()))
    result = torch.cat([loss[None], *(each.flatten() for each in gradients)]).double()
    assert result.isfinite().all()
    return result


def test_a_root_of_flat_branches_has_no_slope():
    unyielded = sp.sqrt(sp.Max(u - 50, 0) ** 2 + sp.Max(u.diff(x) - 50, 0) ** 2)
    plain = family_of([HEAT])
    found = loss_and_gradient(family_of([HEAT + unyielded]), like=plain)
    torch.testing.assert_close(found, loss_and_gradient(plain, "torch"))


@pytest.mark.parametrize(("level", "power"), [(1e22, u**2), (1e-12, u**4), (1e20, abs(u) ** 2.5)])
def test_powers_of_dimensional_fields_fit_float32(level, power):
    def scaled(level):
        return family_of([HEAT + power * level / power.subs(u, level)], level)

    found = loss_and_gradient(scaled(level), dtype=torch.float32)
    true = loss_and_gradient(scaled(1), "torch")
    assert (found - true).norm() < 1e-4 * true.norm()


def test_a_coefficient_is_needed_only_in_its_branch():
    inside = family_of([HEAT + sp.Piecewise((u * sp.sqrt(x), x > 0), (0, True))])
    outside = family_of([HEAT + u * sp.Piecewise((sp.sqrt(x), x > 0), (0, True))])
    found = loss_and_gradient(inside, like=outside)
    torch.testing.assert_close(found, loss_and_gradient(outside, "torch"))


def test_channels_are_not_collapsed_over_a_coefficient_that_vanishes():
    y = lp.coordinates("y")
    u, v = lp.fields("u v", x, y, t)
    domain = lp.Box({x: (-1, 1), y: (0, 1), t: (0, 1)})
    equations = [STEP * u.diff(t) + v.diff(x, 2) + v.diff(y, 2) + u, v.diff(t) - u]
    conditions = {side: [u - x, v - y] for side in domain.boundaries}
    family = lp.Family("stepped", domain, equations, conditions, check=False)
    torch.testing.assert_close(loss_and_gradient(family), loss_and_gradient(family, "torch"))


@pytest.mark.parametrize(
    ("name", "channels"), [("burgers", 3), ("helmholtz", 4), ("elasticity", 6)]
)
def test_sums_of_derivatives_share_a_channel(name, channels):
    assert Kernel(lp.family(name), backend="torch").program.terms[0].jet.channels == channels


@pytest.mark.parametrize(("axes", "channels"), [("x y", 9), ("x y z", 14)])
def test_the_biharmonic_takes_the_span_of_its_derivatives(axes, channels):
    coordinates = lp.coordinates(axes)
    w = lp.fields("w", *coordinates)
    biharmonic = sum(w.diff(a, 2, b, 2) for a in coordinates for b in coordinates)
    domain = lp.Box(dict.fromkeys(coordinates, (0, 1)))
    conditions = {side: [w] for side in domain.boundaries}
    family = lp.Family("plate", domain, [biharmonic - 1], conditions, check=False)
    assert Kernel(family, backend="cpu").program.terms[0].jet.channels == channels
