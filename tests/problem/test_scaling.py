"""Scales against amplitudes that are known in closed form, and their invariances."""

import numpy as np
import pytest
import sympy as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import lampinn as lp
from lampinn.problem.measurements import measurement_terms
from lampinn.problem.scaling import corrected, family_scales, reframed, sized, task_scales

x, y, t = lp.coordinates("x y t")


def on_a_line(equation, left, right, length=1):
    conditions = {"x_min": left, "x_max": right}
    return lp.Family("line", lp.Box({x: (0, length)}), equation, conditions)


def in_time(equations, start, sides, length=1, end=1):
    domain = lp.Box({x: (0, length), t: (0, end)})
    conditions = {"t_min": start, "x_min": sides, "x_max": sides}
    return lp.Family("evolving", domain, equations, conditions, time=t)


def slab(length=0.02, factor=1, rise=500, level=293):
    T = lp.fields("T", x, t)
    equation = factor * (7800 * 500 * T.diff(t) - 50 * (length / 0.02) ** 2 * T.diff(x, 2))
    return in_time(equation, T - level - rise * sp.sin(sp.pi * x / length), T - level, length, 10)


def channel(length, height, density, viscosity, speed, gravity=0, outlet=0):
    u, v, p = lp.fields("u v p", x, y)

    def momentum(w):
        inertia = density * (u * w.diff(x) + v * w.diff(y))
        return inertia - viscosity * (w.diff(x, 2) + w.diff(y, 2))

    inlet = u - 4 * speed * y * (height - y) / height**2 if speed else p - outlet - 8000
    return lp.Family(
        "channel",
        lp.Box({x: (0, length), y: (0, height)}),
        [
            momentum(u) + p.diff(x),
            momentum(v) + p.diff(y) + density * gravity,
            u.diff(x) + v.diff(y),
        ],
        {
            "x_min": [inlet, v],
            "x_max": [p - outlet + density * gravity * y, v],
            "y_min": [u, v],
            "y_max": [u, v],
        },
    )


def stretched_block(modulus, poisson, traction, side):
    u, v = lp.fields("u v", x, y)
    sxx = modulus / (1 - poisson**2) * (u.diff(x) + poisson * v.diff(y))
    syy = modulus / (1 - poisson**2) * (v.diff(y) + poisson * u.diff(x))
    sxy = modulus / (2 + 2 * poisson) * (u.diff(y) + v.diff(x))
    return lp.Family(
        "block",
        lp.Box({x: (0, side), y: (0, side)}),
        [sxx.diff(x) + sxy.diff(y), sxy.diff(x) + syy.diff(y)],
        {"x_min": [u, sxy], "y_min": [v, sxy], "x_max": [sxx - traction, sxy], "y_max": [syy, sxy]},
    )


def known_ranges():
    """Each case's family, and the least and greatest value of some of its fields."""
    u, q = lp.fields("u q", x)
    a, b = lp.fields("a b", x, t)
    wave = sp.sin(sp.pi * x)
    yield "slab", slab, {"T": (293, 793)}
    yield "trace", lambda: slab(1e-6, 1e-20, rise=1e-14, level=0), {"T": (0, 1e-14)}
    yield (
        "heated",
        lambda: on_a_line(50 * u.diff(x, 2) + 1e8, u - 293, u - 293, 0.02),
        {"u": (293, 393)},
    )
    yield (
        "flux",
        lambda: on_a_line(u.diff(x, 2), u - 300, 50 * u.diff(x) - 1000, 0.02),
        {"u": (300, 300.4)},
    )
    yield (
        "convection",
        lambda: on_a_line(
            50 * u.diff(x, 2) + 1e6, u.diff(x), 50 * u.diff(x) + 1e4 * (u - 293), 0.02
        ),
        {"u": (295, 299)},
    )
    yield (
        "radiation",
        lambda: on_a_line(
            u.diff(x, 2), u.diff(x) - 10 * (u - 900), u.diff(x) + 5.67e-8 * (u**4 - 300**4)
        ),
        {"u": (358, 851)},
    )
    yield (
        "fast source",
        lambda: on_a_line(u.diff(x, 2) + 1e4 * sp.sin(100 * x), u, u, sp.pi),
        {"u": (-1, 1)},
    )
    yield (
        "narrow source",
        lambda: on_a_line(u.diff(x, 2) + sp.exp(-(((x - 0.5) / 0.005) ** 2)), u, u),
        {"u": (0, 2.2e-3)},
    )
    yield (
        "beam",
        lambda: on_a_line(
            2e11 * 1e-6 * u.diff(x, 4) - 1e3, [u, u.diff(x, 2)], [u, u.diff(x, 2)], length=2
        ),
        {"u": (0, 1.04e-3)},
    )
    power_law = (sp.sqrt(u.diff(x) ** 2 + q.diff(x) ** 2) * u.diff(x)).diff(x) + 1e-8
    yield (
        "power law",
        lambda: on_a_line([power_law, q.diff(x, 2) - u.diff(x, 2) / 100], [u, q], [u, q]),
        {"u": (0, 2.4e-5)},
    )
    yield (
        "double layer",
        lambda: on_a_line(
            7e-10 * u.diff(x, 2) - 2e5 * sp.sinh(u / 0.025), 7e-10 * u.diff(x) + 0.01, u, 1e-6
        ),
        {"u": (0, 0.0856)},
    )
    yield (
        "brief heating",
        lambda: in_time(4e6 * a.diff(t) - 50 * a.diff(x, 2), a - 293, 50 * a.diff(x) + 1e6, 0.5),
        {"a": (213, 373)},
    )
    yield "eikonal", lambda: on_a_line(u.diff(x) ** 2 - 1e-12, u, []), {"u": (0, 1e-6)}
    yield (
        "strong sink",
        lambda: on_a_line(u.diff(x, 2) - 1e30 * u**3 + 1e15, u, u),
        {"u": (0, 1e-5)},
    )
    yield (
        "mixed form",
        lambda: on_a_line([q + 50 * u.diff(x), q.diff(x) - 1e8], u - 293, u - 293, 0.02),
        {"u": (293, 393), "q": (-1e6, 1e6)},
    )
    yield (
        "sound",
        lambda: in_time(
            [a.diff(t) + 2.2e9 * b.diff(x), 1e3 * b.diff(t) + a.diff(x)],
            [a - 1e5 - 1e3 * wave, b],
            a - 1e5,
            end=5e-3,
        ),
        {"a": (0.99e5, 1.01e5), "b": (-6.7e-4, 6.7e-4)},
    )
    yield (
        "product of a reaction",
        lambda: in_time(
            [a.diff(t) - a.diff(x, 2) + 1e-9 * a, b.diff(t) - b.diff(x, 2) - 1e-9 * a + 1e-6 * b],
            [a - wave, b],
            [a, b],
            end=0.3,
        ),
        {"b": (0, 3.7e-11)},
    )
    yield (
        "fast rotation",
        lambda: in_time(
            [a.diff(t) - 300 * b - a.diff(x, 2), b.diff(t) + 300 * a - b.diff(x, 2)],
            [a - wave, b],
            [a, b],
        ),
        {"a": (-0.9, 1), "b": (-0.95, 0.86)},
    )
    yield (
        "struck string",
        lambda: in_time(a.diff(t, 2) - 1e4 * a.diff(x, 2), [a, a.diff(t) - wave], a, end=0.02),
        {"a": (-3.2e-3, 3.2e-3)},
    )
    yield "steel", lambda: stretched_block(2e11, 0.3, 1e8, 0.1), {"u": (0, 5e-5), "v": (-1.5e-5, 0)}
    yield "cork", lambda: stretched_block(2e7, 0.001, 1e4, 0.1), {"u": (0, 5e-5)}
    yield (
        "oil line",
        lambda: channel(0.1, 1e-3, 900, 1, 0.01, outlet=101325),
        {"u": (0, 0.01), "p": (101325, 109325)},
    )
    yield (
        "pumped oil",
        lambda: channel(0.1, 1e-3, 900, 1, speed=None, outlet=101325),
        {"u": (0, 0.01), "p": (101325, 109325)},
    )
    yield (
        "water under gravity",
        lambda: channel(0.1, 0.1, 1000, 1e-3, 1e-3, gravity=9.81),
        {"u": (0, 1e-3), "p": (-981, 0)},
    )


@pytest.mark.parametrize(
    ("declare", "ranges"), [pytest.param(*case, id=name) for name, *case in known_ranges()]
)
def test_scaled_fields_are_of_order_one(declare, ranges):
    family = declare()
    scales = task_scales(family, {})
    for name, (low, high) in ranges.items():
        field = family.field_names.index(name)
        scaled = (np.array([low, high]) - scales.offset[field]) / scales.amplitude[field]
        assert np.ptp(scaled) / 2 > 0.1, (name, scales)
        assert abs(scaled).max() < 10, (name, scales)


@settings(max_examples=8, deadline=None, derandomize=True)
@given(*[st.integers(-12, 12).map(lambda power: 10.0**power)] * 3)
def test_a_change_of_units_changes_no_scaled_quantity(metre, factor, kelvin):
    plain = task_scales(slab(), {})
    other = task_scales(slab(0.02 * metre, factor, 500 * kelvin, 293 * kelvin), {})
    assert other.half_width == pytest.approx(plain.half_width * (metre, 1), rel=1e-9, abs=0)
    assert other.offset / kelvin == pytest.approx(plain.offset, rel=1e-6)
    assert other.amplitude / kelvin == pytest.approx(plain.amplitude, rel=1e-6)
    size = other.sizes["interior"] / (factor * kelvin)
    assert size == pytest.approx(plain.sizes["interior"], rel=1e-6)


def test_an_equation_is_divided_by_the_size_of_its_terms():
    diffusion = 50 * 500 * (np.pi / 0.02) ** 2
    assert 0.3 < task_scales(slab(), {}).sizes["interior"][0] / diffusion < 3


def test_tasks_that_differ_by_a_factor_or_a_load_share_one_scaled_operator():
    elasticity, helmholtz = lp.family("elasticity"), lp.family("helmholtz")

    def operator(family, task, factor):
        scales = task_scales(family, task)
        first = scales.amplitude[0]
        sizes = [scales.sizes["interior"] / factor, scales.sizes["x_max"] / factor]
        return np.concatenate([scales.amplitude, *sizes]) / first

    for rows in (
        [operator(elasticity, task, task["E"]) for task in elasticity.benchmark],
        [operator(helmholtz, task, 1) for task in helmholtz.benchmark],
    ):
        np.testing.assert_allclose(rows, [rows[0]] * 10, rtol=1e-13)


def test_a_task_without_load_does_not_set_the_family_scale():
    u, load = lp.fields("u", x), lp.parameter("load", -1e-9, 1e-9)
    family = on_a_line(u.diff(x, 2) + load, u, u)
    assert 3e-11 < family_scales(family).amplitude[0] < 3e-10
    assert 3e-11 < task_scales(family, {"load": 0}).amplitude[0] < 3e-10


def test_an_amplitude_is_never_lost_in_the_round_off_of_its_offset():
    u, q = lp.fields("u q", x)
    family = on_a_line([u.diff(x, 2) + 1e-30 * q, q.diff(x, 2) + 1], [u - 293, q], [u - 293, q])
    assert task_scales(family, {}).amplitude[1] > 1e5 * np.spacing(293.0)


def test_the_frame_follows_the_domain():
    u, length = lp.fields("u", x), lp.parameter("length", 1, 3)
    family = on_a_line(u.diff(x, 2) + 1, u, u, length)
    shared = family_scales(family)
    scales = reframed(shared, family, {"length": 3})
    assert (scales.centre, scales.half_width, scales.amplitude) == (1.5, 1.5, shared.amplitude)


def test_measurements_are_sized_like_their_field():
    family = slab()
    scales = task_scales(family, {})
    data = measurement_terms(family, {"x": [0.01], "t": [1], "T": [600]}, {})
    assert sized(scales, family, {}, data).sizes["measured T"] == scales.amplitude


def test_a_solution_corrects_the_scales_except_of_a_field_that_is_constant():
    family = stretched_block(1, 0, 1, 1)
    before = task_scales(family, {})
    after = corrected(before, family, {}, np.array([[0, 1e-12], [8, -1e-12]]))
    assert after.offset.tolist() == [4, 0]
    assert after.amplitude.tolist() == [4, before.amplitude[1]]
    assert after.sizes["x_min"][0] == 4


def test_a_radiating_wall_is_scaled_beyond_its_own_small_variation():
    T = lp.fields("T", x)
    radiation = 15 * T.diff(x) + 5e-8 * (T**4 - 3**4)
    family = on_a_line(15 * T.diff(x, 2) + 1e6, T.diff(x), radiation, length=0.01)
    scales, variation = task_scales(family, {}), 1e6 * 0.01**2 / 30
    assert scales.offset == pytest.approx([3], rel=1e-12)
    assert 10 * variation < scales.amplitude[0] < 100 * variation
