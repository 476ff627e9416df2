"""The one protocol: how every method's rates are searched, and how it is trained and scored."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import nn

from lampinn.lam.clusters import Clusterer
from lampinn.lam.context import Context
from lampinn.lam.method import Method
from lampinn.lam.settings import Settings
from lampinn.problem.family import Family
from lampinn.problem.terms import Task
from lampinn.registry.catalogue import describe
from lampinn.solvers.solution import Window
from lampinn.study.comparison.cases import Case, Row, solution_of, window_of

HELD_OUT = 1000  # the draw of points that no method trains on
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
    cases: Sequence[Case]
    outlying: dict[float, list[Case]]  # by reach
    validation: Sequence[Task]
    training_factors: Sequence[float]  # on the settings' rates, to search
    transfer_factors: Sequence[float]

    def search(self, entrant: Entrant) -> list[Row]:
        """The held-out physics loss on the validation tasks, for each pair of rates."""
        rows = []
        for rate in (self.settings.rate * factor for factor in self.training_factors):
            transfer_rates = [self.settings.transfer_rate * f for f in self.transfer_factors]
            try:
                learner = _Learner(self, entrant.method, replace(self.settings, rate=rate))
                for transfer_rate in transfer_rates:
                    _, found = learner.adapt(self.validation, entrant.steps, transfer_rate)
                    loss = geometric_mean([row["loss"] for row in found])
                    rows.append({"rate": rate, "transfer_rate": transfer_rate, "loss": loss})
            except (Exception, SystemExit):  # The trials report it, if it is not this rate's fault.
                continue
            if not learner.cost["training_evaluations"]:
                break  # There is no training for its rate to change.
        return rows

    def trial(self, entrant: Entrant, seed: int, rates: dict[str, float], full: bool) -> Trial:
        """Trains once and solves every case; if `full`, the outlying ones too."""
        try:
            return self._trial(entrant, replace(self.settings, seed=seed, **rates), full)  # type: ignore[arg-type]
        except (Exception, SystemExit) as error:
            return Trial(self.failure(entrant.steps, describe(error)))

    def failure(self, steps: int, cause: str) -> list[Row]:
        """The rows of an entrant that gave no result."""
        failed = {"steps": steps, "status": "failed", "message": cause}
        return [{"task": number} | failed for number in range(1, len(self.cases) + 1)]

    def _trial(self, entrant: Entrant, settings: Settings, full: bool) -> Trial:
        learner = _Learner(self, entrant.method, settings)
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


def geometric_mean(values: Sequence[float]) -> float:
    with np.errstate(divide="ignore"):
        return float(np.exp(np.mean(np.log(values))))


class _Learner:
    """A method after its training."""

    def __init__(self, protocol: Protocol, method: Method, settings: Settings) -> None:
        self._method = method
        self._context = context = Context(protocol.family, settings, protocol.clusterer)
        _warm_up(context)
        # For methods that draw from the global generators.
        torch.manual_seed(settings.seed)
        np.random.seed(settings.seed)
        started = time.perf_counter()
        self._state: Any = method.train(context)
        self.cost = {
            "training_evaluations": round(context.spent),
            "training_seconds": round(time.perf_counter() - started, 3),
        }
        overspent = self.cost["training_evaluations"] > context.budget
        self._message = f"Training went over its budget of {context.budget}." if overspent else ""

    def adapt(
        self, tasks: Sequence[Task], steps: int, rate: float
    ) -> tuple[list[nn.Module], list[Row]]:
        """What a start costs is taken from the steps."""
        context = self._context
        context.bounds(tasks)
        before, started = context.spent, time.perf_counter()
        networks = [self._method.start(context, self._state, task) for task in tasks]
        if not all(isinstance(network, nn.Module) for network in networks):
            raise TypeError("start() must return a torch.nn.Module")
        trained = [id(p) for network in networks for p in network.parameters() if p.requires_grad]
        if len(set(trained)) < len(trained):
            raise TypeError("start() must return a copy: these tasks share trained parameters")
        charge = math.ceil(round((context.spent - before) / len(tasks), 6))
        context.fit_many(networks, tasks, max(0, steps - charge), rate)
        shared = {
            "steps": steps,
            "evaluations": round((context.spent - before) / len(tasks), 2),
            "seconds": (time.perf_counter() - started) / len(tasks),
            "backend": context.kernel.backend,
            "message": self._message,
        }
        with torch.no_grad():
            losses = context.losses(networks, tasks, HELD_OUT).tolist()
        return networks, [shared | self.cost | {"loss": loss} for loss in losses]

    def score(self, cases: Sequence[Case], steps: int) -> tuple[list[Window], list[Row]]:
        context, tasks = self._context, [case.task for case in cases]
        networks, rows = self.adapt(tasks, steps, context.settings.transfer_rate)
        windows = [window_of(context, *pair) for pair in zip(networks, tasks, strict=True)]
        for index, (case, network, window) in enumerate(zip(cases, networks, windows, strict=True)):
            row = rows[index]
            row |= {"task": index + 1, "status": "diverged", "weights": _size(network, window)}
            if math.isfinite(row["loss"]):
                solution = solution_of(context.family, case.task, window, row["backend"])
                row |= {"status": "budget"} | case.errors(solution)
            else:
                row |= {"loss": None, "message": "The loss is not finite."}
        return windows, rows


def _size(network: nn.Module, window: Window) -> int:
    """The weights of the network that solves a task, whatever they are computed from."""
    if window.networks:
        return window.networks[0].shape.size
    return sum(parameter.numel() for parameter in network.parameters())


def _warm_up(context: Context) -> None:
    """Compiles, imports and binds ahead, so that the first method's seconds are its own."""
    weights, tasks = context.initial()[None], [context.family.centre]
    network = context.network(weights[0])
    context.minimise(network.parameters(), lambda _: context.losses([network], tasks), 1)
    context.gradients(context.shape, weights.double(), tasks)
    context.bounds(context.tasks)
    context.generator.manual_seed(context.settings.seed)
    context.spent = 0
