"""What a solve may claim, and what it says when it cannot."""

import math

from lampinn.solvers.budget import Budget
from lampinn.solvers.marching import Outcome
from lampinn.solvers.marquardt import ROUND_OFF
from lampinn.solvers.solution import Status

MARGIN = 0.5  # the estimate must fall to this share of the tolerance
_GROSS = 0.1  # a residual, over its scale


def verdict(outcome: Outcome, error: float, tol: float, budget: Budget) -> tuple[Status, str]:
    """`error` is the estimate for the solution returned: the outcome's, or a better one's."""
    if error <= MARGIN * tol:
        return "converged", ""
    worst = max(outcome.attempts, key=lambda attempt: attempt.error).estimate
    if not math.isfinite(error):
        terms = ", ".join(name for name, size in worst.residuals.items() if not math.isfinite(size))
        return "diverged", (
            f"The residual of {terms or 'the linearised equations'} is not finite. Look for a "
            "logarithm, root or quotient of a field that can reach zero."
        )
    largest = sorted(worst.residuals.items(), key=lambda item: -item[1])[:4]
    sentences = [
        f"The estimated error is {error:.1e}, and a tolerance of {tol:g} needs {MARGIN * tol:.1e}.",
        f"The budget ran out after {len(budget.losses)} steps; `steps` sets another."
        if budget.spent
        else "Further steps and more capacity no longer help.",
        "On fresh points, the RMS residuals over their own scales are: "
        f"{', '.join(f'{name} {size:.1e}' for name, size in largest)}.",
    ]
    if not budget.spent and largest[0][1] > _GROSS and error > _GROSS**2:
        sentences.append("The problem may have no solution, or a singular one.")
    if worst.loss < 100 * ROUND_OFF:
        sentences.append("That is as far as the precision of float64 takes this solver.")
    return "budget", " ".join(sentences)
