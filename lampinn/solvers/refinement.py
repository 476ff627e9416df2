"""Levenberg-Marquardt on one network's weights, on points that follow the solution."""

import math

import numpy as np

from lampinn.kernels import Bound
from lampinn.network import ACTIVATIONS, Groups, Shape
from lampinn.problem.terms import Array
from lampinn.solvers.budget import Budget
from lampinn.solvers.collocation import Collocation
from lampinn.solvers.marquardt import Marquardt
from lampinn.solvers.modules import guide_of
from lampinn.solvers.subproblem import Subproblem
from lampinn.solvers.windows import Networks

_FREQUENCIES = {"tanh": (1.5, 4.0), "sin": (1.5, 4.0, 10.0)}
# Sines lead early even where a corner or a front will stop them later, so they must lead clearly.
_HANDICAPS = {"tanh": 1, "sin": 4}
_STEEPENING = 1.4
_HEATS = (5, 10)  # steps for every candidate, then for the best of each activation


def descend(
    sub: Subproblem,
    network: Networks,
    bound: Bound,
    marquardt: Marquardt,
    budget: Budget,
    enough: float = 0,
    groups: Groups | None = None,
) -> tuple[Networks, float]:
    """Steps on these points until the budget is spent or the loss is `enough`; and that loss."""
    kernel, shape = sub.kernel, network.shape
    weights = network.weights.copy()
    columns = shape.columns(groups or shape.select())
    hidden = slice(shape.layers[-1].start)
    unknowns, loss = weights[0, columns], math.inf

    def residuals_at(values: Array) -> Array:
        weights[0, columns] = values
        residuals = kernel.residuals(shape, weights, [bound])[0]
        # A leap in steepness would slip a front between the points.
        return residuals if np.abs(weights[0, hidden]).max() <= steepest else residuals * math.nan

    while not budget.spent:
        steepest = _STEEPENING * (1 + np.abs(weights[0, hidden]).max())
        (residuals,), (jacobian,) = kernel.jacobian(shape, weights, [bound], groups)
        moved, loss = marquardt.step(unknowns, residuals, jacobian, residuals_at)
        weights[0, columns] = moved
        budget.spend(len(columns), bound.rows, loss)
        if loss <= enough or moved is unknowns:
            break
        unknowns = moved
    return Networks(shape, weights), loss


def cold_start(sub: Subproblem, budget: Budget) -> Networks:
    """The winner, on other points, of a race between activations and frequencies.

    After an earlier window, the race is between its guide and one network of the same kind.
    """
    sizes = sub.problem.sizes
    rng = np.random.default_rng(sizes.seed)

    def untrained(activation: str, frequency: float) -> Networks:
        depths = (sizes.input_depth, sizes.meta_depth)
        shape = Shape.of(sub.family, sizes.width, *depths, activation=activation)
        weights = shape.initial(rng, frequency)
        weights[shape.layers[-1].span] *= 0.1
        return Networks(shape, weights[None])

    if sub.previous:
        # In this window's scales, that guide is the same motion one window later.
        guide = guide_of(sub.previous.networks)
        networks = [guide, untrained(guide.shape.activation, _FREQUENCIES["tanh"][0])]
    else:
        activations = ACTIVATIONS if sizes.activation == "auto" else [sizes.activation]
        networks = [untrained(name, value) for name in activations for value in _FREQUENCIES[name]]
    runners = [(network, Marquardt()) for network in networks]
    unknowns = max(network.shape.size for network in networks)
    for steps in _HEATS:
        best: dict[str, tuple[float, Networks, Marquardt]] = {}
        bound, held_out = (Collocation(sub, unknowns, density=0.7).bound for _ in range(2))
        for network, marquardt in runners:
            network, _ = descend(sub, network, bound, marquardt, budget.at_most(steps))
            loss = sub.misfits([network], held_out)[0] * _HANDICAPS[network.shape.activation]
            if loss <= best.get(network.shape.activation, [np.inf])[0]:
                best[network.shape.activation] = loss, network, marquardt
        runners = [entry[1:] for entry in sorted(best.values(), key=lambda entry: entry[0])]
    return runners[0][0]
