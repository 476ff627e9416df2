"""Damped least squares, and Levenberg-Marquardt iteration on any residuals."""

import math
from collections.abc import Callable

import numpy as np
from scipy.linalg import eigh

from lampinn.kernels import gram
from lampinn.problem.terms import Array
from lampinn.solvers import cholesky

FIRST_DAMPING = 1e-4
ROUND_OFF = 1e-17  # the loss below which normal equations gain nothing
_LEAST_DAMPING = 1e-15
_TRIALS = 10
_PROBE = 0.1  # the share of a step at which the residuals' curvature along it is measured
_CHORDS = 4


class NormalEquations:
    """The steps that minimise |residuals + step @ jacobian|² + damping * |scaled step|²."""

    def __init__(self, jacobian: Array, equalise: float) -> None:
        """`jacobian` is [columns, rows]. With `equalise` 1, a column's size does not matter."""
        self.jacobian = jacobian
        self._gram = gram(jacobian)
        diagonal = self._gram.diagonal()
        self._metric = (diagonal + 1e-8 * diagonal.mean()) ** equalise

    def damp(self, damping: float) -> float:
        """Factorises, and returns the damping: more than was asked if round-off demands it."""
        while True:
            self.penalty = damping * self._metric
            self._factor = self._gram.copy()
            np.fill_diagonal(self._factor, self._gram.diagonal() + self.penalty)
            if cholesky.factorise(self._factor) or damping > 1:
                return damping
            damping *= 8

    def step(self, residuals: Array, taken: Array | None = None) -> Array:
        """[..., columns] for residuals [..., rows]. The damping covers a step already `taken`."""
        gradient = residuals @ self.jacobian.T
        if taken is not None:
            gradient += self.penalty * taken
        return -cholesky.solve(self._factor, gradient)

    def influence(self, moments: Array) -> Array:
        """[..., rows]: how far each row's residual moves these linear measures of a step."""
        return cholesky.solve(self._factor, moments) @ self.jacobian

    def softest(self, values: Array, count: int) -> Array:
        """The steps [count, columns] that move `values` [columns, N] most, for their residual."""
        size, damped = len(values), self._gram + np.diag(self.penalty)
        return eigh(gram(values), damped, subset_by_index=(max(0, size - count), size - 1))[1].T


class Marquardt:
    """Levenberg-Marquardt, which keeps its damping from one step to the next.

    The normal equations cost far more than residuals do. So each step follows the curvature of
    the residuals (geodesic acceleration), then goes on with the same factor while that pays.
    """

    def __init__(
        self, damping: float = FIRST_DAMPING, equalise: float = 0.5, accelerates: bool = True
    ) -> None:
        self.damping, self._equalise, self._accelerates = damping, equalise, accelerates
        self.reach = 0.0  # the loss that the last step would have reached, were all linear

    def step(
        self,
        unknowns: Array,
        residuals: Array,
        jacobian: Array,
        residuals_at: Callable[[Array], Array],
    ) -> tuple[Array, float]:
        """The next unknowns and their loss; the same ones if no step lowers it."""
        loss = squared(residuals)
        if not 0 < loss < math.inf:
            return unknowns, loss
        equations = NormalEquations(jacobian, self._equalise)
        for trial in range(_TRIALS):
            self.damping = equations.damp(self.damping)
            step = equations.step(residuals)
            slope = step @ jacobian
            self.reach = squared(residuals + slope)
            if self._accelerates:
                probed = residuals_at(unknowns + _PROBE * step)
                step += equations.step(((probed - residuals) / _PROBE - slope) / _PROBE)
            step, reached = _chords(equations, step, lambda taken: residuals_at(unknowns + taken))
            if reached < loss:
                gain = min(1, (loss - reached) / max(loss - self.reach, 1e-300))
                boldest = max(0.02, min(0.2, reached / loss))
                self.damping *= max(boldest, 1 - (2 * gain - 1) ** 3)
                self.damping = max(self.damping, _LEAST_DAMPING)
                return unknowns + step, reached
            self.damping *= 3 + trial
        self.damping = min(self.damping, FIRST_DAMPING)
        return unknowns, loss


def squared(residuals: Array) -> float:
    """The loss, infinite if it is not a number."""
    loss = float(residuals @ residuals)
    return math.inf if math.isnan(loss) else loss


def _chords(
    equations: NormalEquations, step: Array, residuals_after: Callable[[Array], Array]
) -> tuple[Array, float]:
    residuals = residuals_after(step)
    loss = squared(residuals)
    for _ in range(_CHORDS):
        further = step + equations.step(residuals, step)
        residuals = residuals_after(further)
        if (lower := squared(residuals)) >= loss:
            break
        step, loss, paid = further, lower, lower < 0.95 * loss
        if not paid:
            break
    return step, loss
