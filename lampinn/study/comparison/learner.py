"""A method after its training: it adapts to tasks, and what that costs is counted."""

import math
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from lampinn.lam.context import Context
from lampinn.lam.method import Method
from lampinn.problem.terms import Task
from lampinn.solvers.solution import Window
from lampinn.study.comparison.cases import Case, Row, solution_of, window_of

HELD_OUT = 1000  # the draw of points that no method trains on
HELD_OUT_DENSITY = 4  # times the usual points


class Learner:
    """Its seconds are the processor's, which other jobs on the machine do not lengthen."""

    def __init__(self, method: Method, context: Context) -> None:
        self._method, self._context = method, context
        _warm_up(context)
        # For methods that draw from the global generators.
        torch.manual_seed(context.settings.seed)
        np.random.seed(context.settings.seed)
        started = time.process_time()
        self._state: Any = method.train(context)
        self.cost = {
            "training_evaluations": round(context.spent),
            "training_seconds": round(time.process_time() - started, 3),
        }
        overspent = self.cost["training_evaluations"] > context.budget
        self._message = f"Training went over its budget of {context.budget}." if overspent else ""

    def adapt(
        self, tasks: Sequence[Task], steps: int, rate: float
    ) -> tuple[list[nn.Module], list[Row]]:
        """What a start costs is taken from the steps."""
        context = self._context
        context.steps_taken = 0  # every method meets the same points in the same order
        for draw in range(context.draws):
            context.bounds(tasks, draw)
        before, started = context.spent, time.process_time()
        networks = [self._method.start(context, self._state, task) for task in tasks]
        _check_starts(networks)
        charge = math.ceil(round((context.spent - before) / len(tasks), 6))
        self._method.adapt(context, networks, tasks, max(0, steps - charge), rate)
        shared = {
            "steps": steps,
            "evaluations": round((context.spent - before) / len(tasks), 2),
            "seconds": (time.process_time() - started) / len(tasks),
            "backend": context.kernel.backend,
            "message": self._message,
        }
        if charge <= steps < shared["evaluations"]:  # type: ignore[operator]
            shared["message"] = f"Adapting went over its budget of {steps}."
        losses = held_out_losses(context, networks, tasks)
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


@torch.no_grad()
def held_out_losses(
    context: Context, networks: Sequence[nn.Module], tasks: Sequence[Task]
) -> list[float]:
    """On the same points, however many steps were taken."""
    counts = [HELD_OUT_DENSITY * context.settings.interior] * len(tasks)
    return context.losses(networks, tasks, HELD_OUT - context.turn, counts).tolist()


def _check_starts(networks: Sequence[nn.Module]) -> None:
    if not all(isinstance(network, nn.Module) for network in networks):
        raise TypeError("start() must return a torch.nn.Module")
    trained = [id(p) for network in networks for p in network.parameters() if p.requires_grad]
    if len(set(trained)) < len(trained):
        raise TypeError("start() must return a copy: these tasks share trained parameters")


def _size(network: nn.Module, window: Window) -> int:
    """The weights of the network that solves a task, whatever they are computed from."""
    if window.networks:
        return window.networks[0].shape.size
    return sum(parameter.numel() for parameter in network.parameters())


def _warm_up(context: Context) -> None:
    """Compiles ahead, so that the first method's seconds are its own."""
    weights = context.initial()[None]
    for each in (weights, weights.double()):
        context.gradients(context.shape, each, [context.family.centre])
    context.generator.manual_seed(context.settings.seed)
    context.spent = 0
