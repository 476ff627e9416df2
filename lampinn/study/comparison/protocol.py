"""The one protocol: what all methods have in common, and how each is trained and scored."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from lampinn.lam.clusters import Clusterer
from lampinn.lam.context import Context
from lampinn.lam.method import Method
from lampinn.lam.settings import Settings
from lampinn.problem.family import Family
from lampinn.problem.terms import Task
from lampinn.registry.catalogue import describe
from lampinn.solvers.solution import Window
from lampinn.study.comparison.cases import Case, Row
from lampinn.study.comparison.learner import Learner
from lampinn.study.comparison.plan import Plan

STEP_SHARES = (0.02, 0.1, 0.3, 1.0)  # of the adaptation budget; each is a run with its own schedule


@dataclass(frozen=True)
class Entrant:
    """A method, and its budget of steps on each new task."""

    method: Method
    steps: int
    variant: str

    @property
    def label(self) -> Row:
        return {"method": self.method.name, "variant": self.variant, "solver": "adam"}

    @property
    def key(self) -> str:
        return f"{self.method.name}/{self.variant}"


@dataclass(frozen=True)
class Trial:
    """What one entrant did with one seed."""

    rows: list[Row]  # for each budget of steps and each task
    outlying: list[Row] = field(default_factory=list)
    windows: list[Window] = field(default_factory=list)  # each task's fields, at the full budget


@dataclass(frozen=True, eq=False)
class Protocol:
    """All that the entrants have in common."""

    family: Family
    settings: Settings
    clusterer: Clusterer
    plan: Plan
    cases: Sequence[Case]
    outlying: dict[float, list[Case]]  # by reach
    validation: Sequence[Task]

    @property
    def seeds(self) -> range:
        return range(self.settings.seed, self.settings.seed + self.plan.seeds)

    def context(self, **changes: Any) -> Context:
        """A new one, with these changes to the settings."""
        settings = replace(self.settings, **changes)
        return Context(self.family, settings, self.clusterer, self.plan.draws)

    def trial(self, entrant: Entrant, seed: int, rates: dict[str, float], full: bool) -> Trial:
        """Trains once and solves every case; if `full`, the outlying ones too."""
        try:
            return self._trial(entrant, self.context(seed=seed, **rates), full)
        except (Exception, SystemExit) as error:
            return Trial(self.failure(entrant.steps, describe(error)))

    def failure(self, steps: int, cause: str) -> list[Row]:
        """The rows of an entrant that gave no result."""
        failed = {"steps": steps, "status": "failed", "message": cause}
        return [{"task": number} | failed for number in range(1, len(self.cases) + 1)]

    def _trial(self, entrant: Entrant, context: Context, full: bool) -> Trial:
        learner = Learner(entrant.method, context)
        rows: list[Row] = []
        for steps in step_budgets(entrant.steps):
            windows, found = learner.score(self.cases, steps)
            # A start that costs more than a small budget has no point there.
            if steps == entrant.steps or all(row["evaluations"] <= steps for row in found):
                rows += found
        if not full:
            return Trial(rows)
        outlying = [
            {"reach": reach} | row
            for reach, cases in self.outlying.items()
            for row in learner.score(cases, entrant.steps)[1]
        ]
        return Trial(rows, outlying, [window for window in windows if window.networks])


def step_budgets(steps: int) -> list[int]:
    return sorted({math.ceil(share * steps) for share in STEP_SHARES})
