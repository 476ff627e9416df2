"""One window of one task: compose, then refine, then add capacity or ask for a shorter window."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from lampinn.solvers.budget import Budget
from lampinn.solvers.composition import compose, guides_among
from lampinn.solvers.estimate import Estimate, Spread, estimate
from lampinn.solvers.marquardt import Marquardt, squared
from lampinn.solvers.modules import Recipe, guide_of
from lampinn.solvers.refinement import cold_start, descend
from lampinn.solvers.spaces import unknowns_of
from lampinn.solvers.subproblem import Subproblem
from lampinn.solvers.surgery import grown, rescaled
from lampinn.solvers.windows import Networks, Window

MOST_WEIGHTS = 3000
_MOST_UNKNOWNS = 3000
_ROUND = 6  # steps between fresh points
_PATIENCE = 4  # rounds over which progress is judged
_HORIZON = 25  # rounds within which that progress must promise the target
_GROWTH = 1.4

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Attempt:
    window: Window
    estimate: Estimate
    error: float  # relative, of this window's own making
    stalled: bool = False


class WindowSolver:
    def __init__(
        self,
        sub: Subproblem,
        target: float,
        budget: Budget,
        earlier: Estimate | None = None,
        so_far: Spread | None = None,
    ) -> None:
        """`earlier` is the previous window's estimate, and `so_far` sums all the earlier ones."""
        self._sub, self._target, self._budget = sub, target, budget
        self._earlier, self._so_far = earlier, so_far
        self._best: Attempt | None = None
        self._gain = 1.0  # the error for each unit of residual, as last seen
        self._density = 1.0  # of the points

    def solve(self, starts: Sequence[Networks], may_split: bool, may_grow: bool) -> Attempt:
        """`starts` are single networks. It stalls if a shorter window is due, or nothing helps."""
        sub, recipe = self._sub, self._sub.problem.recipe
        starts = [start for start in starts if start.shape.size <= 2 * MOST_WEIGHTS]
        guide, *others = guides_among(sub, starts) or [self._cold_start()]
        marquardt, losses = Marquardt(1e-6), []
        # Composing about a guide gains a digit or so, which refinement need not supply.
        aim = self._enough * (100 if recipe else 1)
        composes = bool(starts)
        while not self._is_done:
            slow = self._is_slow(losses, aim)
            if recipe and composes:
                shortfall = self._compose([guide, *others], recipe, slow)
                if losses:
                    aim = losses[-1] / min(max(2 * shortfall**2, 4), 1000)
                others = []
            elif losses:
                self._judge([guide], losses[-1])
                aim = self._enough
            if self._is_done:
                return self._best or self._judge([guide])
            if slow:
                wider = grown(guide, math.ceil(_GROWTH * guide.shape.width / 4) * 4, sub.rng)
                if may_split or not may_grow or wider.shape.size > MOST_WEIGHTS:
                    return replace(self._best or self._judge([guide]), stalled=True)
                guide, marquardt, losses, self._density = wider, Marquardt(1e-6), [], 1.0
            guide, composes = self._refine(guide, marquardt, losses, aim), True
        self._judge([guide])
        assert self._best is not None
        return self._best

    @property
    def _is_done(self) -> bool:
        return self._budget.spent or bool(self._best and self._best.error <= self._target)

    @property
    def _enough(self) -> float:
        """The loss at which the target should be met."""
        return (self._target / self._gain) ** 2

    def _cold_start(self) -> Networks:
        previous = self._sub.previous
        # In the new window's scales, the previous guide is the same motion one window later.
        return cold_start(
            self._sub, self._budget, [guide_of(previous.networks)] if previous else []
        )

    def _compose(self, guides: list[Networks], recipe: Recipe, last_resort: bool) -> float:
        """Over larger and larger pools while that looks likely to do; the error over the target."""
        while True:
            arguments = (guides, recipe, self._density, self._budget, self._enough)
            composed, loss = compose(self._sub, *arguments)
            shortfall = math.sqrt(loss / self._enough)
            log.debug("composed over %s to a loss of %.1e", recipe, loss)
            if shortfall < 3 or last_resort or self._budget.spent:
                shortfall = self._judge(composed, loss).error / self._target
            recipe = recipe.doubled()
            promising = shortfall < (10 if last_resort or recipe.waves > recipe.variations else 4)
            if self._is_done or not promising or 2 * unknowns_of(composed) > _MOST_UNKNOWNS:
                return shortfall

    def _refine(
        self, network: Networks, marquardt: Marquardt, losses: list[float], aim: float
    ) -> Networks:
        """Rounds of steps on fresh points, until the loss is at its aim or falls too slowly."""
        sub, budget = self._sub, self._budget
        while True:
            if losses:
                network = self._in_fitting_scales(network)
            bound = sub.collocation(network.shape.size, [network], self._density).bound
            loss = fresh = squared(sub.residuals([network], bound))
            if fresh > aim:
                network, loss = descend(sub, network, bound, marquardt, budget.at_most(_ROUND), aim)
            losses.append(loss)
            log.debug(
                "time %g to %g, width %d, %d rows: loss %.1e to %.1e, aiming at %.1e",
                *(sub.first, sub.last, network.shape.width, bound.rows, fresh, loss, aim),
            )
            if loss <= aim or budget.spent or self._is_slow(losses, aim):
                return network

    def _is_slow(self, losses: Sequence[float], aim: float) -> bool:
        if losses and not 0 < losses[-1] < math.inf:
            return True
        if len(losses) < _PATIENCE + 1:
            return False
        recent, before = min(losses[-_PATIENCE:]), min(losses[:-_PATIENCE])
        if not 0 < recent < before:
            return True
        return math.log(recent / aim) > math.log(before / recent) * _HORIZON / _PATIENCE

    def _in_fitting_scales(self, network: Networks) -> Networks:
        """Corrects scales that the solution has outgrown, or that it clearly falls short of."""
        sub = self._sub
        values = sub.fields([network], sub.spot_checks)
        sizes = np.ptp(values, axis=1) / 2
        outgrown = np.abs(values).max(axis=1) > 5
        dwarfed = (sizes < 0.1) & self._resolved(sizes)
        if not np.isfinite(values).all() or not (outgrown | dwarfed).any():
            return network
        old = sub.scales
        sub.rescale(values, outgrown | dwarfed)
        log.debug("amplitudes %s become %s", old.amplitude, sub.scales.amplitude)
        return rescaled(sub.family, network, old, sub.scales)

    def _resolved(self, sizes: np.ndarray) -> np.ndarray:
        if self._best is None or self._so_far:
            return np.zeros(len(sizes), bool)
        spread = self._best.estimate.own
        return spread.deviation > 20 * spread.error

    def _judge(self, solution: Sequence[Networks], loss: float = 0) -> Attempt:
        sub = self._sub
        found = estimate(sub, solution, self._density, self._earlier)
        own = found.own
        if self._so_far:
            own = replace(self._so_far + own, error=own.error)
        attempt = Attempt(sub.window(solution), found, float(own.relative))
        log.debug("estimated error %.1e, residuals %s", attempt.error, found.residuals)
        if loss > 0 and 0 < attempt.error < math.inf:
            self._gain = 1.2 * attempt.error / math.sqrt(loss)
            self._density = min(3, 1.25 * self._density)
        if self._best is None or attempt.error <= self._best.error:
            self._best = attempt
        return attempt
