"""The default Gauss-Newton solver beside the Adam methods, with as many seconds for each task."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from statistics import mean

from lampinn.problem.family import Family
from lampinn.solvers.modules import Modules
from lampinn.solvers.newton import NewtonSolver
from lampinn.study.comparison.cases import Case, Row


def within_time(
    family: Family, cases: Sequence[Case], backend: str, seconds: float, modules: Modules, seed: int
) -> list[list[Row]]:
    """The cases' rows for each doubling of the steps, for as long as that fits in the time.

    The solver counts steps, not seconds. Its first rung stays even if it takes longer.
    """
    solver = NewtonSolver(
        family, replace(modules, sizes=replace(modules.sizes, seed=seed)), backend
    )
    solver.solve(cases[0].task, steps=1)  # compiles
    rungs: list[list[Row]] = []
    for steps in (2**power // 2 for power in count()):
        solutions = [solver.solve(case.task, steps=steps) for case in cases]
        if rungs and mean(solution.seconds for solution in solutions) > seconds:
            break
        rungs.append(
            [
                {"task": number, "steps": steps}
                | {name: getattr(solution, name) for name in ("status", "seconds", "backend")}
                | case.errors(solution)
                for number, (case, solution) in enumerate(zip(cases, solutions, strict=True), 1)
            ]
        )
        if all(solution.steps < steps or solution.status == "converged" for solution in solutions):
            break
    return rungs
