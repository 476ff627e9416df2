"""Seeded random problems, and checks of any backend against autograd written by hand.

Each of `CHECKS` takes a case, the name of a backend and a precision.
"""

from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
import sympy as sp
import torch

import by_hand
import lampinn as lp
from lampinn.kernels import Kernel, derivatives, gram
from lampinn.kernels.call import ADAM_EPSILON
from lampinn.network import Shape
from lampinn.problem.terms import Points, Scales, Term
from random_families import random_family

TOLERANCES = {torch.float64: 1e-10, torch.float32: 1e-4}
WIDTHS = (7, 16, 33, 1, 20, 13, 64, 3, 31, 8, 5, 49, 24)
COUNTS = (1, 2, 7, 23, 24, 25, 47, 97, 200, 613)
TERM_WEIGHTS = {"condition": 7.0, "data": 0.3}
MEASURED = sp.Symbol("measured", real=True)


class Problem(NamedTuple):
    """The arguments of `Kernel.bind`."""

    task: dict
    points: dict
    scales: Scales


class Case:
    """Three tasks with their own weights and scales. The last has its own point counts too."""

    def __init__(self, seed, family=None, counts=COUNTS, **sizes):
        self.seed, self.family = seed, family or random_family(seed)
        self.rng = rng = np.random.default_rng(seed)
        data = Term("probes", "data", (self.family.fields[-1] - MEASURED,))
        self.terms = (*self.family.terms, *([data] if seed % 2 else []))
        drawn = {
            "width": WIDTHS[seed % len(WIDTHS)],
            "input_depth": int(rng.integers(1, 4)),
            "meta_depth": int(rng.integers(0, 4)),
            "clusters": (3, 0, 1, 2, 5)[seed % 5],
            "activation": ("tanh", "tanh", "sin")[seed % 3],
        }
        self.shape = Shape.of(self.family, **drawn | sizes)
        even, ragged = rng.choice(counts, (2, len(self.terms)))
        self.problems = [self._problem(task_counts) for task_counts in (even, even, ragged)]
        self.weights = self.random_weights(self.shape, len(self.problems))

    def _problem(self, counts):
        family, uniform = self.family, self.rng.uniform
        axes, fields = len(family.coordinates), len(family.fields)
        sizes = {term.name: uniform(0.5, 3, len(term.residuals)) for term in self.terms}
        centre, half_width = uniform(-1, 1, axes), uniform(0.8, 2.5, axes)
        scales = Scales(centre, half_width, uniform(-1, 1, fields), uniform(0.4, 2, fields), sizes)
        points = {
            term: Points(
                centre + half_width * uniform(-1, 1, (count, axes)),
                uniform(0.2, 2, count),
                {s: uniform(-1, 1, count) for s in (MEASURED, *map(lp.normal, family.coordinates))},
            )
            for term, count in zip(self.terms, counts, strict=True)
        }
        return Problem({p.name: uniform(p.low, p.high) for p in family.parameters}, points, scales)

    def random_weights(self, shape, count):
        """In float64, with values that float32 holds exactly."""
        weights = self.rng.normal(0, 0.3, (count, shape.size))
        for layer in shape.layers:
            weights[:, layer.weight] *= 3 / np.sqrt(layer.fan_in)
        weights[:, shape.routing] = self.rng.uniform(0, 1, (count, shape.clusters))
        return torch.tensor(weights).float().double()

    def bound(self, backend, dtype):
        """The kernel, a copy of the weights and the bound tasks."""
        kernel = Kernel(self.family, self.terms, dtype, backend)
        assert kernel.backend == backend
        bounds = [kernel.bind(*problem, TERM_WEIGHTS) for problem in self.problems]
        return kernel, self.weights.to(kernel.device, dtype, copy=True), bounds

    def true_rows(self, task, weights, added=lambda scaled: 0):
        """One task's residuals, term by term."""

        def outputs(scaled):
            return by_hand.network(self.family, self.shape, weights, scaled) + added(scaled)

        values, points, scales = self.problems[task]
        return [
            by_hand.rows(self.family, t, values, at, scales, TERM_WEIGHTS.get(t.kind, 1), outputs)
            for t, at in points.items()
        ]

    def true_gradient(self, task, weights):
        """One task's losses, term by term, and the gradient of their sum."""
        weights = weights.detach().requires_grad_()
        losses = torch.stack([r.square().sum() for r in self.true_rows(task, weights)])
        return losses.detach(), torch.autograd.grad(losses.sum(), weights)[0]

    @cached_property
    def truth(self):
        """Losses [T, terms] and gradients [T, size]."""
        pairs = [self.true_gradient(*task) for task in enumerate(self.weights)]
        return tuple(map(torch.stack, zip(*pairs, strict=True)))

    def selections(self):
        """Groups to train: those that training and transfer use, then random ones."""
        shape, rng = self.shape, np.random.default_rng(self.seed)
        yield shape.select([shape.clusters], meta=True, routing=False)
        yield shape.select([], meta=True, routing=True)
        yield shape.select([0], meta=False, routing=False)
        yield shape.select([], meta=False, routing=True)
        for _ in range(3):
            yield tuple((rng.random(len(shape.layers) + 1) < 0.4).tolist())


random_case = cache(Case)


@cache
def small_case(seed):
    """For slow backends and builds."""
    return Case(seed, counts=(1, 7, 25), width=5, input_depth=2, meta_depth=1, clusters=1)


def assert_close(found, true, dtype, floor=0.0):
    """Relative to the size of `true`, or to `floor` if that is larger."""
    assert found.dtype == dtype
    assert found.shape == true.shape
    assert found.isfinite().all()
    error, size = (found.cpu() - true).norm().item(), max(true.norm().item(), floor)
    assert error <= TOLERANCES[dtype] * size, f"an error of {error:.3g} in a size of {size:.3g}"


def assert_close_by_group(shape, found, true, dtype):
    """Each layer of each task by itself, so that large gradients cannot hide a wrong small one."""
    for found_row, true_row in zip(found, true, strict=True):
        groups = (row.split(shape.group_sizes) for row in (found_row, true_row))
        for pair in zip(*groups, strict=True):
            assert_close(*pair, dtype, floor=true_row.norm().item() / 100)


def check_residuals(case, backend, dtype):
    kernel, weights, bounds = case.bound(backend, dtype)
    found = kernel.residuals(case.shape, weights[:2], bounds[:2])
    assert found.shape == (2, bounds[0].rows)
    for task, residuals in enumerate(found):
        for term, true in zip(case.terms, case.true_rows(task, case.weights[task]), strict=True):
            assert_close(residuals[bounds[task].spans[term]], true.detach(), dtype, floor=0.01)


def check_gradient(case, backend, dtype):
    kernel, weights, bounds = case.bound(backend, dtype)
    losses, gradient = kernel.gradient(case.shape, weights, bounds)
    for found in (losses, kernel.losses(case.shape, weights, bounds)):
        for pair in zip(found.flatten(), case.truth[0].flatten(), strict=True):
            assert_close(*pair, dtype, floor=1e-3)
    assert_close_by_group(case.shape, gradient, case.truth[1], dtype)


def check_frozen_groups(case, backend, dtype):
    kernel, weights, bounds = case.bound(backend, dtype)
    for groups in case.selections():
        trained = torch.from_numpy(case.shape.spread(groups))
        losses, gradient = kernel.gradient(case.shape, weights, bounds, groups)
        assert_close(losses, case.truth[0], dtype)
        assert not gradient.cpu()[:, ~trained].any()
        whole = gradient.cpu().where(trained, case.truth[1].to(dtype))
        assert_close_by_group(case.shape, whole, case.truth[1], dtype)


def check_jacobian(case, backend, dtype):
    """Random sums of its rows, which a wrong entry anywhere would change."""
    kernel, weights, bounds = case.bound(backend, dtype)
    arguments = case.shape, weights[:2], bounds[:2]
    residuals, transposed = kernel.jacobian(*arguments)
    generator = torch.Generator().manual_seed(case.seed)
    probes = torch.randn(2, bounds[0].rows, generator=generator).double()
    for task, jacobian in enumerate(transposed.cpu().double()):
        leaf = case.weights[task].clone().requires_grad_()
        rows = torch.cat(case.true_rows(task, leaf))
        true = [torch.autograd.grad(rows, leaf, probe, retain_graph=True)[0] for probe in probes]
        assert_close(residuals[task], rows.detach(), dtype)
        assert_close_by_group(case.shape, (probes @ jacobian.T).to(dtype), true, dtype)

    for groups in case.selections():
        _, chosen = kernel.jacobian(*arguments, groups)
        assert_close(chosen, transposed.cpu()[:, case.shape.columns(groups)], dtype)
    some = transposed[:, -300:]
    assert_close(gram(some), some.cpu().double() @ some.cpu().double().mT, dtype)


def check_derivatives(case, backend, dtype):
    _, weights, _ = case.bound(backend, dtype)
    rng, axes = np.random.default_rng(case.seed), len(case.family.coordinates)
    orders = 1 + case.seed % 4, 0, rng.integers(1, 4)
    indices = [tuple(rng.multinomial(order, [1 / axes] * axes).tolist()) for order in orders]
    scaled = torch.tensor(rng.uniform(-1, 1, (rng.choice(COUNTS), axes)), requires_grad=True)
    for hidden in (False, True):
        arguments = case.family, case.shape, weights, scaled.detach(), indices, hidden, backend
        found = derivatives(*arguments)
        assert len(found) == len(weights)
        values = by_hand.network(case.family, case.shape, case.weights[-1], scaled, hidden)
        assert found.shape[1:] == (values.shape[1], len(indices), len(scaled))
        probe = torch.tensor(rng.normal(size=values.shape[1]))
        for jets, index in zip(found[-1].cpu().double().unbind(1), indices, strict=True):
            true = by_hand.derivative(values @ probe, scaled, index).detach()
            assert_close((probe @ jets).to(dtype), true, dtype, floor=jets.norm().item())


def check_linearisation(case, backend, dtype):
    kernel, weights, (bound, *_) = case.bound(backend, dtype)
    _, points, scales = case.problems[0]
    shift = torch.zeros(len(case.family.fields), dtype=torch.float64, requires_grad=True)

    def bump(scaled):
        return torch.sin(0.3 + scaled @ torch.linspace(0.5, 1, scaled.shape[1]).double())

    all_rows = case.true_rows(0, case.weights[0], lambda scaled: shift * bump(scaled)[:, None])
    for term, rows in zip(case.terms, all_rows, strict=True):
        indices = kernel.derivatives(term)
        scaled = torch.tensor(scales.scaled(points[term].coordinates), requires_grad=True)
        arguments = case.family, case.shape, weights[:1], scaled.detach(), indices
        jets = derivatives(*arguments, backend=backend)[0].numpy(force=True)
        residuals = torch.from_numpy(bound.residuals(term, jets))
        slopes = torch.from_numpy(bound.slopes(term, jets))
        assert_close(residuals.flatten(), rows.detach(), dtype, floor=0.01)
        direction = torch.stack([by_hand.derivative(bump(scaled), scaled, i) for i in indices])
        parts = slopes * direction.detach()
        (true,) = torch.autograd.grad(rows.sum(), shift, retain_graph=True)
        assert_close(parts.sum((0, 2, 3)).to(dtype), true, dtype, floor=parts.norm().item())


@cache
def _adam_trajectory(case, rates, schedule, tied, betas):
    """The losses [T, steps] and the last weights of the two ragged tasks, by torch's Adam."""
    groups = [part.clone() for part in case.weights[1:].split(case.shape.group_sizes, 1)]
    adam = torch.optim.Adam([{"params": group} for group in groups], betas=betas, eps=ADAM_EPSILON)
    history = []
    for factor in schedule:
        pairs = [case.true_gradient(*task) for task in enumerate(torch.cat(groups, 1), 1)]
        losses, gradient = map(torch.stack, zip(*pairs, strict=True))
        gradient = gradient.sum(0).repeat(2, 1) if tied else gradient
        parts = zip(
            adam.param_groups, gradient.split(case.shape.group_sizes, 1), rates, strict=True
        )
        for settings, slopes, rate in parts:
            settings["lr"], settings["params"][0].grad = rate * factor, slopes
        adam.step()
        groups[-1].clamp_(0, 1)
        history.append(losses.sum(1))
    return torch.stack(history, 1), torch.cat(groups, 1)


def check_adam(case, backend, dtype):
    """In two calls, with a frozen layer, and a routing rate high enough to be clipped."""
    kernel, weights, bounds = case.bound(backend, dtype)
    weights, bounds, shape, tied = weights[1:], bounds[1:], case.shape, case.seed % 4 > 1
    rng = np.random.default_rng(case.seed)
    rates = [*rng.uniform(5e-4, 2e-3, len(shape.layers)).tolist(), 0.3]
    frozen = rng.integers(len(shape.layers))
    rates[frozen], schedule = 0.0, (0.5, 1.0, 0.8, 0.3)
    betas = tuple(rng.uniform((0.8, 0.9), (0.95, 0.999)).tolist())

    first, state = kernel.adam(shape, weights, bounds, rates, schedule[:3], None, tied, betas)
    second, _ = kernel.adam(shape, weights, bounds, rates, schedule[3:], state, tied, betas)

    history, trained = _adam_trajectory(case, tuple(rates), schedule, tied, betas)
    assert_close(torch.cat([first, second], 1), history, dtype)
    assert_close(weights, trained, dtype)
    span = shape.layers[frozen].span
    assert torch.equal(weights.cpu()[:, span].double(), case.weights[1:, span])


CHECKS = (
    check_residuals,
    check_gradient,
    check_frozen_groups,
    check_jacobian,
    check_derivatives,
    check_linearisation,
    check_adam,
)
