"""The problems that are timed."""

from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import product

import sympy as sp
import torch

import lampinn as lp
from lampinn.network import Shape
from lampinn.network.modules import initial_weights
from lampinn.problem.design import random_tasks
from lampinn.problem.sampling import sample
from lampinn.problem.scaling import task_scales

TERM_WEIGHTS = {"condition": 50.0}
RATE = 2e-3
CHECKED_STEPS = 3


@dataclass(frozen=True)
class Size:
    family: str
    width: int
    points: int  # a fifth of them on the boundaries, unless `boundary` says otherwise
    precision: str = "float32"
    input_depth: int = 2
    meta_depth: int = 3
    tasks: int = 1
    boundary: int | None = None  # points on each boundary

    @property
    def on_grid(self):
        return self.family in _ORDERS

    def __str__(self):
        tasks = f"-{self.tasks}tasks" if self.tasks > 1 else ""
        return f"{self.family}-w{self.width}-n{self.points}-{self.precision}{tasks}"


def solver_size(family, width, points, precision="float64"):
    """The shallow networks of the Gauss-Newton solver."""
    return Size(family, width, points, precision, input_depth=1, meta_depth=2)


AUTHORS = Size("elasticity", 64, 11_000, boundary=250)
SMALL = Size("helmholtz", 32, 2_500)
FIRST_ORDER = ("forward", "residuals", "gradient", "training")


def standard_cases():
    return [
        *product([AUTHORS], FIRST_ORDER),
        (SMALL, "gradient"),
        (solver_size("burgers", 16, 2_500), "normal_equations"),
    ]


def gpu_cases(family="elasticity"):
    return [
        (Size(family, 64, 12_000, boundary=500), "training"),
        (Size(family, 32, 2_500, tasks=27), "training"),
    ]


def family_cases(family):
    return [
        *product([replace(SMALL, family=family)], FIRST_ORDER),
        (solver_size(family, 16, 1_000), "normal_equations"),
    ]


def grid_cases():
    """Every width at every order, with the point counts and precisions spread evenly over them."""
    cases = []
    for (row, width), (column, family) in product(enumerate((16, 32, 64, 128)), enumerate(_ORDERS)):
        points = (500, 2_000, 10_000, 50_000)[(row + column) % 4]
        precision = ("float32", "float64")[(row // 2 + column) % 2]
        cases.append((Size(family, width, points, precision), "gradient"))
        if width <= 32 and points <= 10_000:  # beyond these, the Jacobian takes gigabytes
            cases.append((solver_size(family, width, points, precision), "normal_equations"))
    return sorted(cases, key=lambda case: case[1])


x, y = lp.coordinates("x y")
u = lp.fields("u", x, y)
_ORDERS = {
    "transport": u.diff(y) + u * u.diff(x),
    "reaction": u.diff(x, 2) + u.diff(y, 2) - u**3,
    "kdv": u.diff(y) + 6 * u * u.diff(x) + u.diff(x, 3),
    "plate": u.diff(x, 4) + 2 * u.diff(x, 2, y, 2) + u.diff(y, 4),
}


def _family(name):
    if name not in _ORDERS:
        return lp.family(name)
    domain = lp.Box({x: (0, 1), y: (0, 1)})
    return lp.Family(
        name,
        domain=domain,
        equations=[sp.Eq(_ORDERS[name], lp.parameter("load", 1, 2) * sp.sin(x + y))],
        conditions={boundary: sp.Eq(u, x * y) for boundary in domain.boundaries},
        check=False,  # only the cost matters, not whether the solution is unique
    )


class Workload:
    """Seeded tasks, points and weights, the same for every contender."""

    def __init__(self, size, device):
        self.size, self.device, self.dtype = size, device, getattr(torch, size.precision)
        self.family = family = _family(size.family)
        self.steps = 100 if device == "cuda" else 5
        boundaries = len(family.terms) - 1
        boundary = size.boundary or size.points // (5 * max(boundaries, 1))
        interior = size.points - boundaries * boundary
        self.tasks = random_tasks(family, size.tasks, seed=0)
        self.points = [sample(family, task, interior, boundary, seed=0) for task in self.tasks]
        self.scales = [task_scales(family, task) for task in self.tasks]
        self.shape = Shape.of(
            family,
            width=size.width,
            input_depth=size.input_depth,
            meta_depth=size.meta_depth,
            clusters=3,
        )
        generator = torch.Generator().manual_seed(0)
        weights = torch.stack([initial_weights(self.shape, generator) for _ in self.tasks]).double()
        weights += 0.01 * torch.randn(weights.shape, generator=generator)
        self.weights = weights.to(self.dtype).double()


workload = lru_cache(maxsize=1)(Workload)
