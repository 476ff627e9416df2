"""The main job: train, solve the benchmark tasks, score them and report."""

from pathlib import Path
from typing import Any

from lampinn.lam.model import Model
from lampinn.lam.records import record_values
from lampinn.lam.request import Request
from lampinn.lam.settings import Settings
from lampinn.lam.work import Work
from lampinn.problem.design import random_tasks
from lampinn.problem.family import Family
from lampinn.problem.terms import Task
from lampinn.solvers.solution import Solution
from lampinn.study import results
from lampinn.study.field_files import save_fields
from lampinn.study.report import write_report
from lampinn.study.training import train_model

MODEL, REPORT = "model.lampinn", "report.html"
WRITES = (*results.WRITES, MODEL, REPORT)
TASKS_WITHOUT_BENCHMARK = 5
PIECE_TASKS = 16


def run_family(
    family: Family, settings: Settings, request: Request, folder: Path, work: Work
) -> int:
    """Returns how many tasks missed their tolerance."""
    model = train_model(family, settings, work)
    model.save(folder / MODEL)
    solutions = _solve(model, request, unseen_tasks(family, settings.seed), work)

    layout, rows = results.Layout(family), []
    with work.progress.stage("Fields and scores", len(solutions)) as advance:
        for number, solution in enumerate(solutions, start=1):
            name = save_fields(folder, solution, number, len(solutions))
            rows.append(layout.row(solution, name))
            advance(1)
    whole = ([*each.parameters.values(), *row] for each, row in zip(solutions, rows, strict=True))
    results.write_results(folder, family.parameter_names, layout.columns, [whole])
    with work.progress.stage("Report"):
        named = [dict(zip(layout.columns, row, strict=True)) for row in rows]
        write_report(folder / REPORT, model, request, solutions, named)
    return sum(not request.is_met_by(solution.status) for solution in solutions)


def unseen_tasks(family: Family, seed: int) -> list[Task]:
    count = TASKS_WITHOUT_BENCHMARK if family.parameters else 1
    return family.benchmark or random_tasks(family, count, seed)


def _solve(model: Model, request: Request, tasks: list[Task], work: Work) -> list[Solution]:
    starts = range(0, len(tasks), PIECE_TASKS)
    pieces = {str(start): (tasks[start : start + PIECE_TASKS],) for start in starts}
    solved = work.map("Solving", _solve_piece, pieces, (model, request))
    return [Solution(**parts | {"family": model.family}) for piece in solved for parts in piece]


def _solve_piece(model: Model, request: Request, tasks: list[Task]) -> list[dict[str, Any]]:
    """The solutions without their family, which a checkpoint does not hold."""
    return [record_values(each) | {"family": None} for each in model.solutions(tasks, request)]
