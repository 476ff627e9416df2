import copy
import json
from contextlib import suppress

import numpy as np
import pytest
import sympy as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import lampinn as lp
from lampinn.problem.expressions import CONSTANTS, MAX_NODES, OPERATIONS
from lampinn.problem.serialise import family_from_json, family_to_json
from lampinn.problem.trees import from_tree, to_tree

x, y, t = lp.coordinates("x y t")
u, vel_x = lp.fields("u vel_x", x, y, t)
E = lp.parameter("E", 1e-14, 2e11, scale="log", levels=(1e-14, 1 / 3, 7))
r = lp.parameter("r", 0.1, 0.2)
NAMES = {"x": x, "t": t, "u": u, "E": E}


@pytest.fixture(scope="module")
def rich():
    """Something of every kind that a declaration can hold."""
    plate = lp.Box({x: (0, 1), y: (0, sp.pi / 3)}) - lp.Ball({x: 0.5, y: 0.5}, r, name="hole")
    source = sp.Piecewise((sp.besselj(0, x), (x > 0.1) & (y <= r)), (sp.Max(x, t, 0.3), True))
    return lp.Family(
        "rich",
        domain=plate * lp.Box({t: (0, 1)}),
        time=t,
        periodic=[x],
        equations=[
            u.diff(t) - E * u.diff(x, y, y) - source + sp.E * sp.Heaviside(t - 0.1),
            vel_x.diff(t) - np.float32(0.1) * abs(u) ** sp.Rational(3, 2),
        ],
        conditions={
            "t_min": [sp.factor(2 * u + 2 * x), vel_x - sp.Float("0.1", 40)],
            "y_min": u,
            "y_max": [],
            lp.Part("y_max", x < r): u - 1,
            lp.Point({x: r, y: 0}): vel_x,
            "hole": lp.normal(x) * u.diff(x),
        },
        outputs={"flux [W/m²]": -u.diff(x), "heat": lp.integral(u, over=lp.Part("hole", x > 0.5))},
        reference={u: x * t},
        benchmark=[{"E": 1, "r": 0.15}],
        metric=u**2,
    )


def test_a_family_comes_back_the_same(rich):
    text = json.dumps(family_to_json(rich), allow_nan=False)
    loaded = family_from_json(json.loads(text))
    same = (
        "terms conditions fields parameters outputs integrals reference benchmark metric periodic"
    )
    for name in same.split():
        assert getattr(loaded, name) == getattr(rich, name), name
    assert json.dumps(family_to_json(loaded)) == text


def test_plain_sympy_symbols_come_back_the_same():
    s = sp.Symbol(r"\theta", positive=True)
    f = sp.Function("f")(s)
    family = lp.Family(
        "f", lp.Box({s: (1, 2)}), f.diff(s) - 1, dict.fromkeys([rf"{s}_min", rf"{s}_max"], f)
    )
    assert family_from_json(family_to_json(family)).terms == family.terms


def test_a_reference_function_is_left_out():
    assert family_from_json(family_to_json(lp.family("burgers"))).reference is None


def combined(parts):
    unary = st.sampled_from([sp.sin, sp.tanh, sp.Abs, sp.erf, lambda a: a**2, lambda a: a.diff(x)])
    binary = st.sampled_from([sp.Add, sp.Mul, lambda a, b: sp.Piecewise((a, x < t), (b, True))])
    return st.builds(lambda f, a: f(a), unary, parts) | st.builds(
        lambda f, a, b: f(a, b), binary, parts, parts
    )


ATOMS = st.sampled_from([x, t, u, E, sp.pi, sp.Rational(-2, 7), sp.Integer(3), sp.Float(1e-14 / 3)])


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.recursive(ATOMS, combined, max_leaves=6))
def test_random_expressions_come_back_the_same(expression):
    assert from_tree(json.loads(json.dumps(to_tree(expression))), NAMES) == expression


def tower(depth):
    return 9 if depth == 0 else ["Pow", 9, tower(depth - 1)]


def nested(depth):
    tree = "x"
    for _ in range(depth):
        tree = ["sin", tree]
    return tree


@pytest.mark.parametrize(
    "tree",
    [
        "1 + 1",
        ["sympify", "x"],
        ["Symbol", "x"],
        ["sin", "sin(x)"],
        ["sin", "x", "x"],
        ["Rational", 1, 0],
        ["Derivative", "u", 10**9],
        ["Derivative", "u", *"xxxxx"],
        ["Pow", ["Mul", 2, "x"], 10**15],
        ["Pow", 2, ["Add", "x", 10**15]],
        ["exp", ["Mul", 10**15, ["log", 3]]],
        ["exp", ["exp", ["exp", 100]]],
        ["Pow", 12, ["Rational", 10**9 - 1, 10**9]],
        ["Add", "x", ["true"]],
        ["factorial", 10**12],
        ["legendre", 10**6, "x"],
        tower(4),
        nested(5000),
        ["Add", *["x"] * MAX_NODES],
        float("nan"),
        {"x": 1},
        [],
    ],
    ids=lambda tree: type(tree).__name__,
)
def test_a_hostile_tree_is_refused(tree):
    with pytest.raises(lp.InputError):
        from_tree(tree, NAMES)


LEAVES = st.one_of(
    st.sampled_from([*NAMES, 0, 1, -1, 2, 0.5, 199, 10**18, -(10**18), 1e300, None, True, "", {}]),
    st.sampled_from([[name] for name in CONSTANTS]),
)
HEADS = st.sampled_from([*OPERATIONS, "Rational", "Derivative"]) | st.sampled_from(
    ["Add", "Mul", "Pow"]
)
TREES = st.recursive(
    LEAVES,
    lambda trees: st.builds(lambda head, rest: [head, *rest], HEADS, st.lists(trees, max_size=3)),
    max_leaves=8,
)


@settings(max_examples=400, deadline=None, derandomize=True)
@given(TREES)
def test_any_tree_is_read_or_refused(tree):
    with suppress(lp.InputError):
        assert isinstance(from_tree(tree, NAMES), sp.Basic)


def slots(data):
    for key in data if isinstance(data, dict) else range(len(data)):
        yield data, key
        if isinstance(data[key], dict | list):
            yield from slots(data[key])


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=150, deadline=None, derandomize=True)
@given(choice=st.integers(0, 10**6), junk=TREES)
def test_a_family_altered_anywhere_is_read_or_refused(rich, choice, junk):
    data = copy.deepcopy(family_to_json(rich))
    places = list(slots(data))
    parent, key = places[choice % len(places)]
    parent[key] = junk
    with suppress(lp.InputError):
        assert family_from_json(data).terms
