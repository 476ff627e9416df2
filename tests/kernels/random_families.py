"""Seeded random families. They need not be well posed: only their residuals are evaluated."""

import random

import sympy as sp

import lampinn as lp

# (dimensions, order, fields, periodic coordinates), taken in turn so that few seeds cover much.
OUTLINES = [
    (2, 2, 2, 0),
    (2, 4, 1, 0),
    (2, 3, 1, 1),
    (3, 2, 3, 1),
    (1, 4, 2, 0),
    (2, 1, 2, 0),
    (3, 3, 1, 0),
    (2, 4, 2, 2),
    (4, 2, 1, 0),
    (1, 2, 1, 1),
    (3, 4, 1, 1),
]
PARAMETERS = lp.parameter("a", 0.5, 2), lp.parameter("b", 0.1, 1, scale="log")
NONLINEARITIES = [
    lambda v: v**2,
    lambda v: v**3,
    sp.sin,
    sp.tanh,
    sp.atan,
    lambda v: sp.exp(-(v**2)),
    lambda v: sp.sqrt(1 + v**2),
    lambda v: sp.log(2 + v**2),
    lambda v: 1 / (1 + v**2),
    lambda v: (1 + v**2) ** PARAMETERS[1],
    lambda v: v * sp.Abs(v),
    lambda v: sp.Max(v, 0) ** 2,
    lambda v: sp.Piecewise((v**2, v > 0), (-(v**2) / 3, True)),
]


class Expressions:
    def __init__(self, rng, coordinates, fields):
        self.rng, self.coordinates, self.fields = rng, coordinates, fields

    def number(self):
        return round(self.rng.uniform(0.3, 1.5), 2) * self.rng.choice((-1, 1))

    def known(self):
        a, b = PARAMETERS
        x, y = self.rng.choices(self.coordinates, k=2)
        choices = self.number(), a, a / (1 + b), 2 + sp.sin(a * x), 1 + b * x * y, sp.pi / 3
        return self.rng.choice(choices)

    def derivative(self, order, field=None):
        field = self.rng.choice(self.fields) if field is None else field
        return field.diff(*self.rng.choices(self.coordinates, k=order)) if order else field

    def laplacian(self, value, weighted=False):
        return sum((self.known() if weighted else 1) * value.diff(x, 2) for x in self.coordinates)

    def leading(self, order, field):
        """The highest derivatives: often a fixed sum, which the kernels may collapse."""
        choices = [self.derivative(order, field) + self.known() * self.derivative(order)]
        if order >= 2:
            inner = self.derivative(order - 2, field)
            choices += [self.laplacian(inner), self.laplacian(inner, weighted=True)]
        if order == 2:
            flux = [(1 + field**2) * field.diff(x) for x in self.coordinates]
            choices += [sum(map(sp.diff, flux, self.coordinates))]
        if order == 4:
            choices += [self.laplacian(self.laplacian(field))]
        return self.rng.choice(choices)

    def nonlinear(self, order):
        first, second = (self.derivative(self.rng.randint(0, order)) for _ in range(2))
        return self.rng.choice((1, second)) * self.rng.choice(NONLINEARITIES)(first)

    def source(self):
        a, b = PARAMETERS
        return a * sp.cos(b * sum(self.coordinates) + self.number())

    def equation(self, order, field):
        # Lower orders in the nonlinear part leave the leading sum free to collapse.
        nonlinear = self.nonlinear(self.rng.choice((order, order // 2)))
        left = self.known() * self.leading(order, field) + self.known() * nonlinear
        return sp.Eq(left, self.source())

    def condition(self, order):
        field = self.rng.choice(self.fields)
        flux = sum(lp.normal(x) * field.diff(x) for x in self.coordinates)
        choices = field, flux, flux + self.nonlinear(0), self.derivative(order - 1, field)
        return sp.Eq(self.rng.choice(choices), self.source())


def random_family(seed):
    rng = random.Random(seed)
    dimensions, order, count, periodic = OUTLINES[seed % len(OUTLINES)]
    coordinates = lp.coordinates("x y z w")[:dimensions]
    fields = lp.fields("p q r", *coordinates)[:count]
    periodic = rng.sample(coordinates, periodic)
    make = Expressions(rng, coordinates, fields)
    sides = [f"{x}_{end}" for x in coordinates if x not in periodic for end in ("min", "max")]
    held = rng.sample(sides, min(len(sides), 2))
    return lp.Family(
        f"random-{seed}",
        domain=lp.Box({x: (rng.uniform(-2, 0), rng.uniform(1, 3)) for x in coordinates}),
        periodic=periodic,
        equations=[make.equation(order, field) for field in fields],
        conditions={
            side: [make.condition(order) for _ in range(rng.randint(1, 2) if side in held else 0)]
            for side in sides
        },
        check=False,
    )
