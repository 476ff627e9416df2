"""One window of one task: compose, then refine, then add capacity or ask for a shorter window."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from lampinn.solvers.budget import Budget
from lampinn.solvers.composition import compose, pooled
from lampinn.solvers.estimate import Estimate, Spread, estimate
from lampinn.solvers.marquardt import Marquardt, squared
from lampinn.solvers.refinement import cold_start, descend
from lampinn.solvers.subproblem import Subproblem
from lampinn.solvers.surgery import grown, rescaled
from lampinn.solvers.windows import Networks, Window

MOST_WEIGHTS = 3000
POOL_UNKNOWNS = 700
_ROUND = 6  # steps between fresh points
_PATIENCE = 4  # rounds over which progress is judged
_HORIZON = 25  # rounds within which that progress must promise the target
_GROWTH = 1.4

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Attempt:
    window: Window
    guide: Window  # a single network: the solution itself, or the module that it grew from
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
        self._gain = 0.05  # the error for each unit of residual, as last seen

    def solve(self, starts: Sequence[Networks], composes: bool, may_split: bool) -> Attempt:
        """`starts` are single networks. With `may_split`, gives up where a shorter window is due."""
        sub, budget = self._sub, self._budget
        ranked = self._by_affinity(starts)
        guide = next((n for n in ranked if n.shape.size <= 2 * MOST_WEIGHTS), None)
        guide = guide or cold_start(sub, budget)
        if composes and len(ranked) > 1 and not budget.spent:
            composed, loss = compose(sub, pooled(ranked, POOL_UNKNOWNS), guide, budget)
            log.debug("composed to a loss of %.1e", loss)
            if loss < 10 * self._enough and self._judge(composed, guide).error <= self._target:
                return self._best
        while True:
            guide = self._refine(guide)
            assert self._best is not None
            if self._best.error <= self._target or budget.spent:
                return self._best
            wider = grown(guide, math.ceil(_GROWTH * guide.shape.width / 4) * 4, sub.rng)
            if may_split or wider.shape.size > MOST_WEIGHTS:
                return replace(self._best, stalled=True)
            guide = wider

    @property
    def _enough(self) -> float:
        """The loss at which the target should be met."""
        return (self._target / self._gain) ** 2

    def _by_affinity(self, starts: Sequence[Networks]) -> list[Networks]:
        if len(starts) < 2:
            return list(starts)
        bound = self._sub.collocation(0, density=0.5).bound
        return [starts[index] for index in np.argsort(self._sub.misfits(starts, bound))]

    def _refine(self, network: Networks) -> Networks:
        """Rounds of steps on fresh points, until the target is met or progress is too slow."""
        sub, budget = self._sub, self._budget
        marquardt, losses, density = Marquardt(1e-6), [], 1.0
        while True:
            network = self._in_fitting_scales(network)
            bound = sub.collocation(network.shape.size, network, density).bound
            losses.append(squared(sub.residuals([network], bound)))
            loss, aim = losses[-1], self._enough
            if loss > aim:
                network, loss = descend(sub, network, bound, marquardt, budget.at_most(_ROUND), aim)
            log.debug(
                "time %g to %g, width %d, %d rows: loss %.1e to %.1e, aiming at %.1e",
                *(sub.first, sub.last, network.shape.width, bound.rows, losses[-1], loss, aim),
            )
            done = budget.spent or not math.isfinite(loss) or self._is_slow(losses)
            if loss > aim and not done and (self._best or len(losses) != 3):
                continue
            if self._judge([network], network, loss).error <= self._target:
                return network
            if budget.spent or not math.isfinite(loss) or self._is_slow(losses):
                return network
            density = min(3, density * 1.25)

    def _is_slow(self, losses: Sequence[float]) -> bool:
        if len(losses) < _PATIENCE + 2:
            return False
        recent, before = min(losses[-_PATIENCE:]), min(losses[:-_PATIENCE])
        if not 0 < recent < before:
            return True
        return math.log(recent / self._enough) > math.log(before / recent) * _HORIZON / _PATIENCE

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

    def _judge(self, solution: Sequence[Networks], guide: Networks, loss: float = 0) -> Attempt:
        sub = self._sub
        found = estimate(sub, solution, guide, self._earlier)
        own = found.own
        if self._so_far:
            own = replace(self._so_far + own, error=own.error)
        attempt = Attempt(sub.window(solution), sub.window([guide]), found, float(own.relative))
        log.debug("estimated error %.1e at a loss of %.1e", attempt.error, found.loss)
        if loss > 0 and 0 < attempt.error < math.inf:
            self._gain = 1.2 * attempt.error / math.sqrt(loss)
        if self._best is None or attempt.error <= self._best.error:
            self._best = attempt
        return attempt
