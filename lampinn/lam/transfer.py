"""The paper's transfer: Adam on every weight and on the routing, for many tasks at once."""

import math
import time
from collections.abc import Sequence

import numpy as np
from torch import Tensor

from lampinn.lam.engine import Engine
from lampinn.lam.settings import Settings
from lampinn.lam.trained import Trained
from lampinn.network import NEUTRAL_ROUTING, Shape
from lampinn.problem.family import Family
from lampinn.problem.measurements import Data
from lampinn.problem.terms import Array, Task
from lampinn.solvers.solution import Networks, Solution, Window


def transfer(
    family: Family,
    settings: Settings,
    trained: Trained,
    tasks: Sequence[Task],
    steps: int | None = None,
    data: Data | None = None,
) -> list[Solution]:
    """One batch: each task's result is what it would be alone, and its time is the mean."""
    if not tasks:
        return []
    started = time.perf_counter()
    engine, shape = Engine(family, settings, trained.scales, data), trained.shape
    steps = settings.transfer_steps if steps is None else steps
    weights = engine.tensor(trained.weights).repeat(len(tasks), 1)
    weights[:, shape.routing] = NEUTRAL_ROUTING
    rates = [settings.transfer_rate] * len(shape.layers) + [settings.routing_rate]
    histories = engine.adam(shape, weights, tasks, rates, steps)
    seconds = (time.perf_counter() - started) / len(tasks)
    return [
        adam_solution(engine, task, shape, row, history, seconds)
        for task, row, history in zip(tasks, weights, histories, strict=True)
    ]


def adam_solution(
    engine: Engine, task: Task, shape: Shape, weights: Tensor, history: Array, seconds: float
) -> Solution:
    """The solution that these weights [size] stand for, as yet without an error estimate."""
    (bound,) = engine.bounds([task])
    last = engine.kernel.losses(shape, weights[None], [bound]).sum()
    finite = np.isfinite([*history, float(last)])
    diverged = not finite.all()
    window = Window(
        -math.inf,
        math.inf,
        bound.scales,
        (Networks.single(shape, weights),),
    )
    return Solution(
        engine.family,
        task,
        (window,),
        "diverged" if diverged else "budget",
        math.nan,
        len(history),
        seconds,
        engine.kernel.backend,
        history,
        f"The loss was not finite after {finite.argmin()} steps." if diverged else "",
    )
