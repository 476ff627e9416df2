"""The default Gauss-Newton solver beside the Adam methods, with as many seconds for each task."""

import time
from dataclasses import replace
from statistics import mean

from lampinn.errors import InputError
from lampinn.lam.modules import train_modules
from lampinn.lam.settings import preset
from lampinn.lam.work import Work
from lampinn.solvers.modules import Modules
from lampinn.solvers.newton import NewtonSolver
from lampinn.study.comparison.cases import Row
from lampinn.study.comparison.plan import CONVENTIONAL_FACTOR
from lampinn.study.comparison.protocol import Protocol

_REPORTED = ("status", "error_estimate", "backend")


def default_rows(protocol: Protocol, seconds: float, work: Work) -> tuple[list[Row], list[Row]]:
    """The rows at every budget of steps, and those at the largest that fits in the time.

    The trained solver has `seconds` for a task. The cold one has a conventional PINN's, since
    neither is trained. The solver counts no seconds, so the first seed finds its steps.
    """
    with work.progress.stage("Default solver's training"):
        trained = work.once("default", _train, protocol)
    longest, (first, *others) = CONVENTIONAL_FACTOR * seconds, protocol.seeds
    runs, results = [], []
    for method, variant, (modules, training_seconds), allowed in (
        ("lam", "default", trained, seconds),
        ("scratch", "cold", (Modules(), 0.0), longest),
    ):
        label: Row = {"method": method, "variant": variant, "solver": "newton"}
        label |= {"training_seconds": training_seconds}
        with work.progress.stage(f"Default solver's steps ({variant})"):
            rungs = work.once(f"{variant} steps", _ladder, protocol, modules, first, longest)
        fitting = [rung for rung in rungs[1:] if _seconds(rung) <= allowed] or rungs[:1]
        pieces = {str(seed): (seed, fitting[-1][0]["steps"]) for seed in others}
        repeats = work.map(f"Default solver ({variant})", _solve, pieces, (protocol, modules))
        runs += [label | row for rung in (*rungs, *repeats) for row in rung]
        results += [label | row for rung in (fitting[-1], *repeats) for row in rung]
    return runs, results


def _train(protocol: Protocol) -> tuple[Modules | str, float]:
    """The modules, or why there are none, and the processor's seconds."""
    given, started = protocol.settings, time.process_time()
    settings = preset("default", seed=given.seed, backend=given.backend, clusterer=given.clusterer)
    try:
        _, modules = train_modules(protocol.family, settings, protocol.clusterer)
    except InputError as error:
        return str(error), 0.0
    return modules, time.process_time() - started


def _ladder(
    protocol: Protocol, modules: Modules | str, seed: int, seconds: float
) -> list[list[Row]]:
    """Doubles the steps until the tasks need no more, or take longer than `seconds`."""
    rungs = [_solve(protocol, modules, seed, 1)]
    while any(map(_was_cut_short, rungs[-1])) and _seconds(rungs[-1]) <= seconds:
        rungs.append(_solve(protocol, modules, seed, 2 ** len(rungs)))
    return rungs


def _solve(protocol: Protocol, modules: Modules | str, seed: int, steps: int) -> list[Row]:
    if isinstance(modules, str):
        return [row | {"seed": seed} for row in protocol.failure(steps, modules)]
    seeded = replace(modules, sizes=replace(modules.sizes, seed=seed))
    solver = NewtonSolver(protocol.family, seeded, protocol.settings.backend)
    solver.solve(protocol.family.centre, steps=1)  # compiles, and prepares what all tasks share
    rows = []
    for number, case in enumerate(protocol.cases, 1):
        started = time.process_time()
        solution = solver.solve(case.task, steps=steps)
        rows.append(
            {"seed": seed, "task": number, "steps": steps, "seconds": time.process_time() - started}
            | {"steps_taken": solution.steps}
            | {name: getattr(solution, name) for name in _REPORTED}
            | case.errors(solution)
        )
    return rows


def _was_cut_short(row: Row) -> bool:
    return row["status"] == "budget" and row["steps_taken"] >= row["steps"]


def _seconds(rows: list[Row]) -> float:
    return mean(row["seconds"] for row in rows)
