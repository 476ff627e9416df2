"""How a task is to be solved."""

from dataclasses import dataclass
from typing import Self

from lampinn.errors import InputError
from lampinn.lam.settings import MAX_STEPS, Settings, checked_number
from lampinn.solvers.newton import TOLERANCE

SOLVERS = ("newton", "adam")


@dataclass(frozen=True)
class Request:
    solver: str
    tol: float
    steps: int | None  # None is the solver's own budget

    @classmethod
    def of(
        cls,
        settings: Settings,
        tol: float | None = None,
        solver: str | None = None,
        steps: int | None = None,
    ) -> Self:
        """These choices, checked, with the preset's own for the rest."""
        if solver is None:
            solver = "adam" if settings.preset == "paper" and tol is None else "newton"
        if solver not in SOLVERS:
            raise InputError(f"solver must be one of {', '.join(SOLVERS)}, not {solver!r}.")
        return cls(
            solver,
            TOLERANCE if tol is None else checked_number("tol", tol, float, 1e-15, 1),
            None if steps is None else checked_number("steps", steps, int, 0, MAX_STEPS),
        )

    def is_met_by(self, status: str) -> bool:
        """Adam has no tolerance to miss."""
        return status == "converged" or (status == "budget" and self.solver == "adam")
