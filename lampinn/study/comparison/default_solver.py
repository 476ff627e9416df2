"""The default Gauss-Newton solver beside the Adam methods, with as many seconds for each task."""

import time
from dataclasses import replace
from itertools import count
from statistics import mean

from lampinn.errors import InputError
from lampinn.lam.modules import train_modules
from lampinn.lam.settings import preset
from lampinn.lam.work import Work
from lampinn.solvers.modules import Modules
from lampinn.solvers.newton import NewtonSolver
from lampinn.study.comparison.cases import Row
from lampinn.study.comparison.protocol import Protocol

Rungs = list[list[Row]]  # for each budget of steps, a row for each task

_REPORTED = ("status", "error_estimate", "seconds", "backend")


def rungs_of(protocol: Protocol, seeds: range, seconds: float, work: Work) -> list[Rungs]:
    """For the trained and the cold solver, with each seed of its points. It trains only once."""
    starts: dict[tuple[str, str], tuple[Modules | str, float]] = {
        ("lam", "default"): work.once("default", _train, protocol, work.within("default")),
        ("scratch", "cold"): (Modules(), 0.0),
    }
    pieces, labels = {}, []
    for (method, variant), (modules, training_seconds) in starts.items():
        for seed in seeds:
            pieces[f"{variant}/{seed}"] = (modules, seed)
            label = {"method": method, "variant": variant, "solver": "newton", "seed": seed}
            labels.append(label | {"training_seconds": training_seconds})
    found = work.map("Default solver", _within_time, pieces, (protocol, seconds))
    return [
        [[label | row for row in rung] for rung in rungs]
        for label, rungs in zip(labels, found, strict=True)
    ]


def _train(protocol: Protocol, work: Work) -> tuple[Modules | str, float]:
    """The modules, or why there are none, and the seconds that this took."""
    given, started = protocol.settings, time.perf_counter()
    settings = preset("default", seed=given.seed, backend=given.backend, clusterer=given.clusterer)
    try:
        _, modules = train_modules(protocol.family, settings, protocol.clusterer, work)
    except InputError as error:
        return str(error), 0.0
    return modules, time.perf_counter() - started


def _within_time(protocol: Protocol, seconds: float, modules: Modules | str, seed: int) -> Rungs:
    """Doubles the steps for as long as that fits in the time, since the solver counts no seconds.

    The first rung stays even if it takes longer.
    """
    if isinstance(modules, str):
        return [protocol.failure(0, modules)]
    cases, seeded = protocol.cases, replace(modules, sizes=replace(modules.sizes, seed=seed))
    solver = NewtonSolver(protocol.family, seeded, protocol.settings.backend)
    solver.solve(cases[0].task, steps=1)  # compiles, and prepares what all tasks share
    rungs: Rungs = []
    for steps in (2**power // 2 for power in count()):
        solutions = [solver.solve(case.task, steps=steps) for case in cases]
        if rungs and mean(solution.seconds for solution in solutions) > seconds:
            break
        rungs.append(
            [
                {"task": number, "steps": steps}
                | {name: getattr(solution, name) for name in _REPORTED}
                | case.errors(solution)
                for number, (case, solution) in enumerate(zip(cases, solutions, strict=True), 1)
            ]
        )
        if all(solution.steps < steps or solution.status == "converged" for solution in solutions):
            break
    return rungs
