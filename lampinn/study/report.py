"""report.html of a run: its results, clusters, convergence, routing and fields."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import sympy as sp

from lampinn.errors import InputError
from lampinn.lam.model import Model
from lampinn.lam.request import Request
from lampinn.lam.settings import Settings
from lampinn.lam.trained import Trained
from lampinn.problem.family import Family
from lampinn.problem.terms import Array
from lampinn.solvers.solution import Solution
from lampinn.study import figures
from lampinn.study.page import Picture, Section, Table, write_page

Rows = Sequence[Mapping[str, Any]]
Block = str | Table | Picture

MAX_TASKS_SHOWN = 100


def write_report(
    path: Path, model: Model, request: Request, solutions: Sequence[Solution], rows: Rows
) -> None:
    shown = solutions[:MAX_TASKS_SHOWN]
    sections = [
        Section("Results", [_results(shown, rows)]),
        Section("Fields", _fields(solutions, rows)),
        Section("Clusters", cluster_blocks(model.family, model.trained)),
        Section("Convergence", _convergence(model, shown)),
        Section("Routing", _routing(model, shown)),
        Section("Problem and settings", problem_blocks(model.family, model.settings)),
    ]
    write_page(path, model.family.name, _summary(model, request, rows), sections)


def _summary(model: Model, request: Request, rows: Rows) -> str:
    statuses = Counter(row["status"] for row in rows)
    aim = "Adam" if request.solver == "adam" else f"Gauss-Newton to a tolerance of {request.tol:g}"
    text = (
        f"Trained with the {model.settings.preset} preset on {len(model.trained.tasks)} design "
        f"task(s), then solved {len(rows)} task(s) by {aim}: "
        f"{', '.join(f'{count} {status}' for status, count in statuses.items())}."
    )
    if model.family.reference is None:
        return f"{text} The family has no reference solution to score against."
    return (
        f"{text} Against the reference, the mean MSE is {np.mean([r['mse'] for r in rows]):.2e} "
        f"and the largest relative L2 error is {np.max([r['rel_l2'] for r in rows]):.2e}."
    )


def _results(solutions: Sequence[Solution], rows: Rows) -> Table:
    def says_something(name: str) -> bool:
        return name != "fields" and any(str(row[name]) not in ("", "false", "nan") for row in rows)

    names = list(filter(says_something, rows[0]))
    return Table(
        ["task", *solutions[0].parameters, *names],
        [
            [number, *solution.parameters.values(), *(row[name] for name in names)]
            for number, (solution, row) in enumerate(zip(solutions, rows, strict=False), start=1)
        ],
        "The error estimate uses no reference. results.csv has every task, with all digits.",
    )


def _fields(solutions: Sequence[Solution], rows: Rows) -> list[Block]:
    measure = "rel_l2" if "rel_l2" in rows[0] else "error_estimate"
    solved = [index for index, solution in enumerate(solutions) if solution.status != "diverged"]
    if not solved:
        return ["Every task diverged, so there are no fields to show."]
    ranked = sorted(solved, key=lambda index: rows[index][measure])
    blocks: list[Block] = []
    for index, rank in {ranked[len(ranked) // 2]: "median", ranked[-1]: "largest"}.items():
        known = len(solved) > 1 and np.isfinite(rows[index][measure])
        caption = f"Task {index + 1}" + (f", which has the {rank} {measure}." if known else ".")
        try:
            blocks.append(Picture(figures.fields_figure(solutions[index]), caption))
        except InputError as error:
            blocks.append(f"Task {index + 1} cannot be drawn: {error}.")
    return blocks


def cluster_blocks(family: Family, trained: Trained) -> list[Block]:
    clusters = trained.clusters
    if len(trained.tasks) == 1:
        return ["The design has one task, so there is nothing to cluster."]
    caption = (
        "The design tasks, embedded by their parameters and by how a short transfer to each went. "
        "On the right, a larger dot stands for more tasks."
    )
    blocks: list[Block] = [Picture(figures.clusters_figure(family, trained), caption)]
    if clusters.scores:
        scores = [[score.k, score.separation, score.stability] for score in clusters.scores]
        caption = (
            f"K = {clusters.count} is used. Separation is the silhouette, and stability the mean "
            "adjusted Rand index between seeds."
        )
        blocks.append(Table(["K", "separation", "stability"], scores, caption))
    return blocks


def _convergence(model: Model, solutions: Sequence[Solution]) -> list[Block]:
    blocks: list[Block] = []
    if stages := {name: curve for name, curve in model.trained.curves.items() if len(curve)}:
        blocks.append(Picture(figures.stages_figure(stages), "The loss in each stage of training."))
    tasks = {
        f"task {number}": np.asarray(solution.history)
        for number, solution in enumerate(solutions, start=1)
        if solution.history is not None and len(solution.history)
    }
    if tasks:
        blocks.append(Picture(figures.tasks_figure(tasks), "The loss on the new tasks."))
    if without := len(solutions) - len(tasks):
        blocks.append(
            f"{without} of the {len(solutions)} tasks needed no iteration, and have no curve."
        )
    return blocks


def _routing(model: Model, solutions: Sequence[Solution]) -> list[Block]:
    count = model.trained.shape.clusters
    routes = np.array([_route(solution, count) for solution in solutions])
    if not np.isfinite(routes).any():
        return ["No task's solution has routing weights."]
    caption = (
        "The weight of each cluster's input network in the network that a solution is built on. "
        "A task that needs no iteration keeps the weights that it starts from."
    )
    return [Picture(figures.routing_figure(routes), caption)]


def _route(solution: Solution, clusters: int) -> Array:
    for window in solution.windows[:1]:
        for shape, weights in window.networks:
            if shape.clusters == clusters:
                return weights[0, shape.routing]
    return np.full(clusters, np.nan)


def problem_blocks(family: Family, settings: Settings) -> list[Block]:
    terms = [
        [term.name, f"{_Subscripts().doprint(residual)} = 0"]
        for term in family.terms
        for residual in term.residuals
    ]
    ranges = [[p.name, p.low, p.high, p.scale] for p in family.parameters]
    listed = ", ".join(f"{name} {value}" for name, value in asdict(settings).items())
    return [
        Table(["where", "equation"], terms),
        *([Table(["parameter", "low", "high", "scale"], ranges)] if ranges else []),
        f"Settings: {listed}.",
    ]


class _Subscripts(sp.StrPrinter):
    """Writes u_xx for Derivative(u(x, y), (x, 2))."""

    def _print_AppliedUndef(self, field: sp.Expr) -> str:
        return field.name

    def _print_Derivative(self, derivative: sp.Derivative) -> str:
        return f"{self._print(derivative.expr)}_{''.join(map(str, derivative.variables))}"

    def _print_Float(self, number: sp.Float) -> str:
        return f"{float(number):.6g}"
