from dataclasses import replace

import numpy as np
import pytest

import lampinn as lp
from lampinn.network import Shape
from lampinn.problem.scaling import task_scales
from lampinn.solvers.cells import adapted_cells
from lampinn.solvers.estimate import Spread
from lampinn.solvers.marquardt import Marquardt, NormalEquations
from lampinn.solvers.surgery import grown, rescaled
from lampinn.solvers.windows import Networks, Window


@pytest.mark.parametrize("seed", range(3))
def test_normal_equations_agree_with_least_squares(seed):
    rng = np.random.default_rng(seed)
    matrix, residuals = rng.normal(size=(40, 7)) * np.logspace(0, 3, 7), rng.normal(size=(3, 40))
    equations = NormalEquations(matrix.T, equalise=1)
    equations.damp(1e-14)
    expected = np.linalg.lstsq(matrix, -residuals.T)[0].T
    np.testing.assert_allclose(equations.step(residuals), expected, rtol=1e-8)


def test_marquardt_follows_the_rosenbrock_valley():
    def residuals(p):
        return np.array([100 * (p[1] - p[0] ** 2), 1 - p[0]])

    point, marquardt = np.array([-1.2, 1]), Marquardt()
    for _ in range(12):
        jacobian = np.array([[-200 * point[0], -1], [100, 0]])
        point, _ = marquardt.step(point, residuals(point), jacobian, residuals)
    np.testing.assert_allclose(point, 1, rtol=1e-8)


def cells_for(field, inside, axes=2):
    def nothing(xs):
        return np.zeros(len(xs))

    rng = np.random.default_rng(0)
    return adapted_cells(2000, 6, axes, inside, lambda xs: field(xs)[None], nothing, [], rng)


@pytest.mark.parametrize(("axes", "volume"), [(2, np.pi), (3, 4 * np.pi / 3)])
def test_cells_are_a_quadrature_rule_for_a_ball(axes, volume):
    cells = cells_for(lambda xs: np.tanh(20 * xs[:, 0]), lambda xs: (xs**2).sum(1) < 1, axes)
    assert (np.abs(cells.points - cells.centres) <= cells.halves).all()
    assert 2**axes * cells.volumes.sum() == pytest.approx(volume, rel=0.03)


def test_cells_put_points_inside_a_front_far_thinner_than_the_grid():
    cells = cells_for(lambda xs: np.tanh((xs[:, 0] - 0.3) / 1e-6), lambda xs: xs[:, 0] < 2)
    assert cells.volumes.sum() == pytest.approx(1)
    assert np.sum(np.abs(cells.points[:, 0] - 0.3) < 1e-5) >= 20


def test_surgery_keeps_the_function():
    family, rng = lp.family("burgers"), np.random.default_rng(0)
    shape = Shape.of(family, width=6, input_depth=2, meta_depth=1, clusters=2)
    network = Networks(shape, shape.initial(np.random.default_rng(0))[None])
    old = task_scales(family, family.centre)
    new = replace(old, centre=old.centre + 0.2, half_width=old.half_width / 3)
    new = replace(new, offset=old.offset + 5, amplitude=7 * old.amplitude)
    xs = rng.random((20, 2))

    def jets(scales, networks):
        return Window(-np.inf, np.inf, scales, (networks,)).jets(
            family, xs, [(0, 0), (1, 0)], "auto"
        )

    expected = jets(old, network)
    np.testing.assert_allclose(jets(new, rescaled(family, network, old, new)), expected, atol=1e-12)
    np.testing.assert_allclose(jets(old, grown(network, 16, rng)), expected, atol=1e-12)


def test_the_spreads_of_windows_add_up_to_that_of_the_whole():
    values, errors = np.random.default_rng(0).normal(size=(2, 40, 1)) + np.arange(40)[:, None]

    def spread(rows):
        rms = np.sqrt((errors[rows] ** 2).mean(axis=0))
        part = values[rows]
        return Spread(rms, part.mean(axis=0), part.std(axis=0), np.ones(1), len(part) / 40)

    whole = spread(slice(10)) + spread(slice(10, None))
    assert whole.relative == pytest.approx(np.sqrt((errors**2).mean()) / values.std())
