"""One window of one task: compose, then refine, then add capacity or ask for a shorter window."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from lampinn.solvers.budget import Budget
from lampinn.solvers.collocation import Collocation
from lampinn.solvers.composition import compose, guides_among, is_rough
from lampinn.solvers.estimate import Estimate, Spread, estimate
from lampinn.solvers.holes import holes_of
from lampinn.solvers.marquardt import ROUND_OFF, Marquardt, squared
from lampinn.solvers.modules import MOST_WEIGHTS, Recipe
from lampinn.solvers.refinement import cold_start, descend
from lampinn.solvers.spaces import unknowns_of
from lampinn.solvers.subproblem import Subproblem
from lampinn.solvers.surgery import grown, rescaled
from lampinn.solvers.windows import Networks, Pool, Window, has_corners

_ROUND = 6  # steps between fresh points
_PATIENCE = 3  # rounds over which progress is judged
_HORIZON = 20  # rounds within which that progress must promise the aim
_STUCK = 0.02  # a round that changes the loss by less needs no patience
_GROWTH = 1.4
_PAYS = 0.6  # the share to which a wider network must cut the error, if another is to follow
_MOST_DENSITY = 5
_WARM_DAMPING = 1e-6

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Attempt:
    window: Window
    estimate: Estimate
    error: float  # relative, of this window's own making
    stalled: bool = False


class WindowSolver:
    """Losses say when an error estimate is worth its cost. Only an estimate ends the work."""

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
        self._tries_corners = False  # even weak ones, once a composition has missed
        self._gain = 1.0  # the error for each unit of residual, as last seen
        self._begin_afresh()

    def solve(
        self, starts: Sequence[Networks], splits: Callable[[float], bool], may_grow: bool
    ) -> Attempt:
        """From single networks. It stalls at an error that `splits`, or if nothing helps."""
        sub, recipe = self._sub, self._sub.problem.recipe
        starts = [start for start in starts if start.shape.size <= 2 * MOST_WEIGHTS]
        guide, *others = guides_among(sub, starts) or [cold_start(sub, self._budget)]
        if (
            recipe
            and (starts or sub.corners or holes_of(sub.family) or is_rough(sub.problem))
            and not self._budget.spent
        ):
            self._compose([guide, *others], recipe, last_resort=False)
        # Composing about a guide gains a digit or so, which refinement need not supply.
        aim = self._enough * (100 if recipe else 1)
        narrower_error = math.inf
        while not self._is_done:
            guide, loss = self._refine(guide, aim)
            slow = loss > aim
            if recipe and not self._budget.spent:
                excess = self._compose([guide], recipe, last_resort=slow)
            else:
                excess = self._judge([guide], loss).error / self._target
            aim = loss / min(max(2 * excess**2, 4), max(10, excess)) if recipe else self._enough
            exhausted = not ROUND_OFF < loss < math.inf
            if (slow or exhausted) and not self._is_done:
                wider = grown(guide, math.ceil(_GROWTH * guide.shape.width / 4) * 4, sub.rng)
                best = self._best or self._judge([guide])
                pays = best.error <= _PAYS * narrower_error and not exhausted
                if splits(best.error) or not (may_grow and pays) or wider.shape.size > MOST_WEIGHTS:
                    return replace(best, stalled=True)
                guide, narrower_error = wider, best.error
                self._begin_afresh()
        return self._best or self._judge([guide])

    def _begin_afresh(self) -> None:
        self._marquardt = Marquardt(_WARM_DAMPING)
        self._fresh_losses: list[float] = []  # at the start of each round
        # Of the points. Beyond five digits, even a faint corner must be resolved.
        self._density = 1.0 if self._target > 5e-6 else 2.0

    @property
    def _is_done(self) -> bool:
        return self._budget.spent or bool(self._best and self._best.error <= self._target)

    @property
    def _enough(self) -> float:
        """The loss at which the target should be met."""
        return (self._target / self._gain) ** 2

    def _compose(self, guides: list[Networks], recipe: Recipe, last_resort: bool) -> float:
        """Again on more points or features while that looks likely to do; error over target."""
        # At a step or a corner, more features gain what no refinement of a smooth network does.
        smaller_loss, rough = math.inf, is_rough(self._sub.problem)
        while True:
            recipe = replace(recipe, corners=True) if self._tries_corners else recipe
            density = self._density
            composed, loss = compose(self._sub, guides, recipe, density, self._budget, self._enough)
            log.debug("composed over %s to a loss of %.1e", recipe, loss)
            excess = promised = math.sqrt(loss / self._enough)
            # Steps that are about to run out may not bring refinement as far as this.
            ends_soon = self._budget.spent or self._budget.steps < _PATIENCE * _ROUND
            # The noise in measurements keeps the loss up, however good the solution.
            if excess < 3 or last_resort or rough or ends_soon or self._sub.problem.data:
                excess = self._judge(composed, loss).error / self._target
            if self._is_done:
                return excess
            if self._density > density and min(promised, excess / 3) < 1:
                continue
            if not (has_corners(composed) or self._tries_corners) and self._sub.corners:
                self._tries_corners = True
                continue
            # A larger pool cuts the error no more than the last enlargement did.
            most = 100 if recipe.is_smooth or rough else 3
            hope = min(math.sqrt(smaller_loss / max(loss, 1e-300)), most)
            if excess > hope or 2 * unknowns_of(composed) > MOST_WEIGHTS:
                return excess
            recipe, smaller_loss = recipe.enlarged(), loss

    def _refine(self, network: Networks, aim: float) -> tuple[Networks, float]:
        """Rounds of steps on fresh points, until the loss is at its aim or falls too slowly."""
        sub, budget, trained = self._sub, self._budget, math.inf
        while True:
            bound = Collocation(sub, network.shape.size, [network], self._density**0.6).bound
            loss = fresh = squared(sub.residuals(network, bound))
            self._fresh_losses.append(fresh)
            if fresh > 4 * trained:
                self._add_points()
            if fresh > aim:
                steps = budget.at_most(_ROUND)
                network, loss = descend(sub, network, bound, self._marquardt, steps, aim)
            log.debug(
                "time %g to %g, width %d, %d rows: loss %.1e to %.1e, aiming at %.1e",
                *(sub.first, sub.last, network.shape.width, bound.rows, fresh, loss, aim),
            )
            if not ROUND_OFF < loss < math.inf or budget.spent:
                return network, loss
            fitted, trained = self._in_fitting_scales(network), loss
            if fitted is network and (loss <= aim or self._is_slow(aim)):
                return network, loss
            network = fitted

    def _add_points(self) -> None:
        self._density = min(_MOST_DENSITY, 1.7 * self._density)

    def _is_slow(self, aim: float) -> bool:
        losses = self._fresh_losses
        if len(losses) < _PATIENCE + 2:
            return len(losses) > 2 and math.isclose(losses[-1], losses[-2], rel_tol=_STUCK)
        recent, before = min(losses[-_PATIENCE:]), min(losses[:-_PATIENCE])
        if not 0 < recent < before:
            return True
        return math.log(recent / aim) > math.log(before / recent) * _HORIZON / _PATIENCE

    def _in_fitting_scales(self, network: Networks) -> Networks:
        """Corrects scales that the solution has outgrown, or that it clearly falls short of."""
        sub = self._sub
        values = sub.fields([network], sub.spot_checks)
        misfit = np.abs(values).max(axis=1) > 5
        if self._best and not self._so_far:
            spread = self._best.estimate.own
            sizes = np.ptp(values, axis=1) * sub.scales.amplitude
            resolved = np.minimum(spread.deviation, sizes) > 20 * spread.error
            misfit |= resolved & (sizes < 0.2 * sub.scales.amplitude)
        if not np.isfinite(values).all() or not misfit.any():
            return network
        old = sub.scales
        sub.rescale(values, misfit)
        if np.allclose(old.amplitude / sub.scales.amplitude, 1) and np.abs(values).max() <= 5:
            sub.scales = old
            return network
        log.debug("amplitudes %s become %s", old.amplitude, sub.scales.amplitude)
        self._fresh_losses.clear()
        return rescaled(sub.family, network, old, sub.scales)

    def _judge(self, solution: Pool, loss: float = 0) -> Attempt:
        sub = self._sub
        found = estimate(sub, solution, self._density, self._earlier)
        self._budget.spend(*found.size)
        own = found.own
        if self._so_far:
            own = replace(self._so_far + own, error=own.error)
        attempt = Attempt(sub.window(solution), found, float(own.relative))
        log.debug("estimated error %.1e at a loss of %.1e", attempt.error, found.loss)
        if 0 < loss < math.inf and 0 < attempt.error < math.inf:
            self._gain = attempt.error / math.sqrt(max(loss, found.loss))
            if found.loss > 2 * loss:
                self._add_points()
        if self._best is None or attempt.error <= self._best.error:
            self._best = attempt
        return attempt
