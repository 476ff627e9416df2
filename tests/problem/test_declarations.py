"""Mistaken and ill-posed families get the right message, and well-posed ones get none."""

import pytest
import sympy as sp

import lampinn as lp
from lampinn.problem.counting import open_boundaries

pytestmark = pytest.mark.filterwarnings("error")

x, y, t = lp.coordinates("x y t")
j, k = lp.parameter("j", 1, 3), lp.parameter("k", 1, 3)
w, q = lp.fields("w q", x)
u, v, p = lp.fields("u v p", x, y)
h = lp.fields("h", x, t)
SQUARE = lp.Box({x: (0, 1), y: (0, 1)})
WAVE = h.diff(t, 2) - 4 * h.diff(x, 2)
PLUCKED = h - sp.sin(sp.pi * x)
LAYERS = sp.Piecewise((0.5, x < 0.4), (50, True))
SXX, SYY, SXY = 3 * u.diff(x) + v.diff(y), 3 * v.diff(y) + u.diff(x), u.diff(y) + v.diff(x)
ELASTIC = [SXX.diff(x) + SXY.diff(y), SXY.diff(x) + SYY.diff(y)]


def laplacian(field):
    return field.diff(x, 2) + field.diff(y, 2)


LAPLACE = laplacian(u)
STOKES = [laplacian(u) - p.diff(x), laplacian(v) - p.diff(y), u.diff(x) + v.diff(y)]


def line(equations, left=w, right=w - 1, **options):
    conditions = {"x_min": left, "x_max": right}
    return lp.Family("line", lp.Box({x: (0, 1)}), equations, conditions, **options)


def square(equations=LAPLACE, sides=u - x, changes=(), **options):
    conditions = dict.fromkeys(SQUARE.boundaries, sides) | dict(changes)
    conditions = {place: value for place, value in conditions.items() if value is not None}
    return lp.Family("square", SQUARE, equations, conditions, **options)


def evolving(equation, start, time=t, **changes):
    conditions = {"t_min": start, "x_min": h, "x_max": h} | changes
    return lp.Family("evolving", lp.Box({x: (0, 1), t: (0, 1)}), equation, conditions, time=time)


def nested(depth):
    expression = x
    for _ in range(depth):
        expression = sp.sin(expression, evaluate=False)
    return expression


def doubled(times):
    """Small in memory, since its halves are shared, but 2**times nodes as a tree."""
    expression = x
    for _ in range(times):
        expression = sp.Add(expression, expression, evaluate=False)
    return expression


def many_coordinates(names):
    coordinates = lp.coordinates(names)
    domain = lp.Box(dict.fromkeys(coordinates, (0, 1)))
    return lp.Family("many", domain, lp.fields("f", *coordinates) - 1)


def many_fields(count):
    fields = lp.fields(" ".join(f"f{i}" for i in range(count)), x)
    return line([field.diff(x) for field in fields], list(fields), [])


REFUSED = {
    "no entry in conditions for y_max": lambda: square(changes={"y_max": None}),
    r"'xmax' matches no part .* 'x_max'.* x_min, x_max": lambda: square(changes={"xmax": u}),
    "x > 3 matches no part": lambda: square(changes={lp.Part("y_max", x > 3): u}),
    "x > k/2 matches no part": lambda: square(changes={lp.Part("y_max", x > k / 2): u}),
    "lies outside the domain": lambda: square(changes={lp.Point({x: 2, y: 0}): u}),
    "coordinates and parameters only": lambda: square(changes={lp.Part("y_max", u > 0): u}),
    "pass time=t": lambda: evolving(h.diff(t) - h.diff(x, 2), PLUCKED, time=None),
    "time='t' must be the symbol": lambda: evolving(h.diff(t), PLUCKED, time="t"),
    "second order in t and has one initial condition": lambda: evolving(WAVE, PLUCKED),
    "has one initial condition": lambda: evolving(WAVE, [PLUCKED, h.diff(x)]),
    "first order in t and has no initial": lambda: evolving(h.diff(t) - h.diff(x, 2), []),
    "normal derivative": lambda: evolving(WAVE, [PLUCKED, lp.normal(x) * h.diff(x)]),
    "fourth order in x and has two conditions": lambda: line(w.diff(x, 4)),
    "need an equation each": lambda: square(STOKES[:2], [u - y, v]),
    "jumps at x = 0.4.* needs an interface": lambda: line((LAYERS * w.diff(x)).diff(x)),
    "jumps at x = 0.3": lambda: line((sp.Piecewise((k, x < 0.3), (j, True)) * w.diff(x)).diff(x)),
    "differentiates a Piecewise that jumps": lambda: line(sp.Derivative(w.diff(x) - LAYERS, x)),
    "jumps at w = 350": lambda: line(
        (sp.Piecewise((2.2, w < 350), (0.6, True)) * w.diff(x)).diff(x), w - 300, w - 400
    ),
    "at j = 3, k = 1 the parts of y_max leave": lambda: square(
        changes={"y_max": None, lp.Part("y_max", 4 * x < k): u, lp.Part("y_max", 4 * x >= j): u - 1}
    ),
    "x_max where y > 30 matches no part": lambda: square(
        outputs={"total": lp.integral(u, over=lp.Part("x_max", y > 30))}
    ),
    "DiracDelta.* interface": lambda: line(((1 + sp.Heaviside(x - 0.5)) * w.diff(x)).diff(x)),
    r"gamma\(w\(x\)\) applies gamma to a field": lambda: line(w.diff(x, 2) + sp.gamma(w)),
    "of order 5, and the limit is 4": lambda: line(w.diff(x, 5)),
    "Integral.* not a pointwise": lambda: line(w.diff(x, 2) + sp.Integral(w, (x, 0, 1))),
    "no counterpart in NumPy": lambda: line(w.diff(x, 2) + sp.lerchphi(x, 2, 3)),
    "is complex": lambda: line(w.diff(x, 2) + sp.I * w),
    "holds c, which is neither": lambda: line(w.diff(x, 2) + sp.Symbol("c")),
    "Another symbol has its name": lambda: line(w.diff(x, 2) + sp.Symbol("x")),
    "'k' names 2 different": lambda: line(w.diff(x, 2) + k + lp.parameter("k", 1, 4)),
    "'w' names 2 different": lambda: line(w.diff(x, 2), outputs={"w": 2 * w}),
    r"holds w\(0\); write the field as": lambda: line(w.diff(x, 2), w.subs(x, 0)),
    r"q\(x\), which is in no equation": lambda: line(w.diff(x, 2), q),
    "must be a function of the domain's coordinates": lambda: square(laplacian(u) + w),
    r"holds no field; to set a value": lambda: line(w.diff(x, 2), 0),
    "not a == b": lambda: line(w.diff(x, 2), w == 0),
    "must be a SymPy expression": lambda: line("w.diff(x, 2)"),
    "on a boundary only": lambda: line(w.diff(x, 2) + lp.normal(x)),
    "the reference gives 'W'": lambda: line(w.diff(x, 2), reference={"W": x}),
    "reference for w holds k": lambda: line(w.diff(x, 2), reference={"w": k * x}),
    "unknown parameter 'K', missing parameter 'k'": lambda: line(
        w.diff(x, 2) + k, benchmark=[{"K": 1}]
    ),
    "17 fields, and the limit is 16": lambda: many_fields(17),
    "5 coordinates, and the limit is 4": lambda: many_coordinates("a b c d e"),
    "65 parameters, and the limit is 64": lambda: line(
        w.diff(x, 2) + sum(lp.parameter(f"p{i}", 0, 1) for i in range(65))
    ),
    "and the limit is 1024": lambda: line([w.diff(x, 2)] * 1025),
    "more than 200,000 operations": lambda: line(doubled(60)),
    "cannot be stored.* too large": lambda: line(w.diff(x, 2) + x**5000),
    "nested more than 100 deep": lambda: line(w.diff(x, 2) + nested(120)),
    "from low to high": lambda: lp.parameter("a", 2, 1),
    "range must be positive": lambda: lp.parameter("a", 0, 1, scale="log"),
    "levels of a must lie in": lambda: lp.parameter("a", 0, 1, levels=(0, 2)),
    "parameters are not listed": lambda: lp.fields("u", x, k),
    "names are letters": lambda: lp.coordinates("x; y"),
}

DOUBTED = {
    "w is fixed only up to a constant.*lp.Point": lambda: line(
        w.diff(x, 2) + sp.cos(sp.pi * x), w.diff(x), w.diff(x)
    ),
    "p is fixed only up to a constant": lambda: square(STOKES, [u - y, v]),
    "rigid motion, can be added to u, v": lambda: square(
        ELASTIC,
        [
            SXX * lp.normal(x) + SXY * lp.normal(y) - lp.normal(x),
            SXY * lp.normal(x) + SYY * lp.normal(y),
        ],
        {lp.Point({x: 0, y: 0}): [u, v]},
    ),
    "zero satisfies every equation": lambda: line(w.diff(x, 2) + k * w, w, w),
    "x_min has a condition although x is periodic": lambda: square(
        changes={"x_max": None}, periodic=[x]
    ),
    "y_min has one condition.* need 2": lambda: square(ELASTIC, [u - x, v], {"y_min": v}),
    "x_max has one condition.* need 2": lambda: square(
        laplacian(laplacian(u)) - 1, [u, laplacian(u)], {"x_max": u}
    ),
    "no effect on y_min": lambda: square(changes={"y_min": lp.normal(x) * u.diff(x)}),
    "declare the product as the field": lambda: line((LAYERS * w).diff(x), w - 1, []),
    "declare the flux as a field": lambda: line((LAYERS * w - w.diff(x)).diff(x)),
    "is a sign wrong": lambda: evolving(h.diff(t) + k * h.diff(x, 2), PLUCKED),
}

WELL_POSED = {
    "wave": lambda: evolving(WAVE, [PLUCKED, h.diff(t)]),
    "wave between two times": lambda: evolving(WAVE + h, PLUCKED, t_max=h),
    "terminal value": lambda: evolving(h.diff(t) + h.diff(x, 2), [], t_max=PLUCKED),
    "advection": lambda: evolving(h.diff(t) + h.diff(x), PLUCKED, x_max=[]),
    "Korteweg-de Vries": lambda: evolving(
        h.diff(t) + h * h.diff(x) + h.diff(x, 3), PLUCKED, x_max=[h, h.diff(x)]
    ),
    "Kuramoto-Sivashinsky": lambda: evolving(
        h.diff(t) + h.diff(x, 2) + h.diff(x, 4), PLUCKED, x_min=[h, h.diff(x)], x_max=[h, h.diff(x)]
    ),
    "jump in time": lambda: evolving(h.diff(t) - LAYERS.subs(x, t) * h.diff(x, 2), PLUCKED),
    "jump in capacity": lambda: evolving(LAYERS * h.diff(t) - h.diff(x, 2), PLUCKED),
    "jump in the source": lambda: line(w.diff(x, 2) + LAYERS),
    "kink in a coefficient": lambda: line(
        (sp.Piecewise((1, x < 0.5), (2 * x, True)) * w.diff(x)).diff(x)
    ),
    "kink in the field": lambda: line(
        (sp.Piecewise((1, w < 0.5), (2 * w, True)) * w.diff(x)).diff(x)
    ),
    "power-law fluid": lambda: line((abs(w.diff(x)) ** 0.5 * w.diff(x)).diff(x) + 1),
    "power law with a sign": lambda: line((sp.sign(w.diff(x)) * abs(w.diff(x)) ** 1.5).diff(x) + 1),
    "mixing length": lambda: line(((1 + x**2 * abs(w.diff(x))) * w.diff(x)).diff(x) + 1),
    "complementary error function": lambda: line(w.diff(x, 2) + sp.erfc(w)),
    "two materials by their flux": lambda: line([q - LAYERS * w.diff(x), q.diff(x)], w, q - 1),
    "axis left free": lambda: line(w.diff(x, 2) + w.diff(x) / x + 4, [], w),
    "axis multiplied out": lambda: line((x * w.diff(x)).diff(x) + 4 * x, [], w),
    "initial values on a line": lambda: line(w.diff(x, 2) + w, [w, w.diff(x) - 1], []),
    "algebraic constraint": lambda: line([w.diff(x) - q, q + w**3], w - 1, []),
    "special function": lambda: line(w.diff(x, 2) + sp.besselj(0, k * x)),
    "impulse with a vanishing factor": lambda: line((w - abs(x - 0.5) ** 3).diff(x, 2)),
    "Antoine's law": lambda: line(w.diff(x, 2) + 10 ** (8 - 17306 / (w + 2334)) * w**1.2345),
    "reciprocal function": lambda: line(w.diff(x, 2) + sp.sech(w)),
    "unevaluated derivative": lambda: line(sp.Derivative((1 + w**2) * w.diff(x), x)),
    "unevaluated derivative of a kink": lambda: line(
        sp.Derivative(sp.Piecewise((0.3, x < 0.1), (0.2 + x, True)) * w.diff(x), x)
    ),
    "pinned pressure": lambda: square(STOKES, [u - y, v], {lp.Point({x: 0, y: 0}): p}),
    "matrix equation": lambda: square(
        sp.Eq(sp.Matrix(ELASTIC), sp.Matrix([0, 1])), sp.Matrix([u, v])
    ),
    "periodic": lambda: square(sides=u - y, changes={"x_min": None, "x_max": None}, periodic=x),
    "parts that cover a side": lambda: square(
        changes={"y_max": None, lp.Part("y_max", x < 0.5): u - x, lp.Part("y_max", x >= 0.5): []}
    ),
    "one name for all edges": lambda: lp.Family(
        "torsion",
        lp.Polygon([x, y], [(0, 0), (1, 0), (0, 1)], names=["edge"] * 3),
        LAPLACE + 2,
        {"edge": u},
    ),
    "weak Robin": lambda: line(w.diff(x, 2) + 1, w.diff(x), w.diff(x) + 1e-8 * w),
    "thin film": lambda: lp.Family(
        "film",
        lp.Box({x: (0, 1), y: (0, 1e-5)}),
        laplacian(u),
        {"x_min": u, "x_max": u - 1, "y_min": u.diff(y), "y_max": u.diff(y)},
    ),
}


@pytest.mark.parametrize("message", REFUSED)
def test_refused(message):
    with pytest.raises(lp.InputError, match=message):
        REFUSED[message]()


@pytest.mark.parametrize("message", DOUBTED)
def test_doubted(message):
    with pytest.warns(UserWarning, match=message) as caught:
        DOUBTED[message]()
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize("name", WELL_POSED)
def test_accepted_in_silence(name):
    assert WELL_POSED[name]().terms[0].name == "interior"


def test_the_search_for_the_ill_posed_can_be_left_out():
    assert len(line(w.diff(x, 2), [], [], check=False).terms) == 1


def test_only_a_side_that_needs_a_condition_is_open():
    heat = h.diff(t) - h.diff(x, 2)
    assert open_boundaries(evolving(heat, PLUCKED, x_max=[])) == ("x_max",)
    assert open_boundaries(evolving(heat - h.diff(x) / x, PLUCKED, x_min=[])) == ()
    for name in ("advection", "terminal value", "axis left free"):
        assert open_boundaries(WELL_POSED[name]()) == ()
