"""`lampinn compare` from end to end: the study, its CSV files and its report.html."""

import warnings
from collections.abc import Mapping, Sequence, Sized
from pathlib import Path

import numpy as np

from lampinn.errors import InputError
from lampinn.lam.settings import Settings
from lampinn.lam.work import Work
from lampinn.problem.family import Family
from lampinn.solvers.solution import Solution
from lampinn.study.comparison import figures
from lampinn.study.comparison.cases import Row, solution_of
from lampinn.study.comparison.plan import CONVENTIONAL, CONVENTIONAL_FACTOR, Plan
from lampinn.study.comparison.rates import LEVEL, RUNG
from lampinn.study.comparison.statistics import grouped, label_of, measure_of
from lampinn.study.comparison.study import Findings, run_study
from lampinn.study.comparison.tables import Tables, tables_of, write_tables
from lampinn.study.figures import routing_figure
from lampinn.study.page import Picture, Section, Table, write_page
from lampinn.study.report import Block, cluster_blocks, problem_blocks

METHODS_DRAWN = 4


def compare_methods(
    family: Family, settings: Settings, plan: Plan, folder: Path, work: Work
) -> None:
    findings = run_study(family, settings, plan, work)
    tables, measure = tables_of(findings), measure_of(findings.results)
    write_tables(folder, tables)
    for row in tables["summary"]:
        if row["message"]:
            warnings.warn(f"{label_of(row)}, {row['status']}: {row['message']}", stacklevel=2)
    with work.progress.stage("Report"):
        sections = {
            "Results": _results(tables, measure),
            "The paper's claim": _claims(tables["claims"]),
            "Convergence": _convergence(tables, measure),
            "Fields": _fields(findings, tables["summary"], folder),
            "Clusters": _clusters(findings, tables),
            "Routing": _routing(tables["routing"]),
            "Ablations": _ablations(tables["ablations"]),
            "Layers": _layers(tables["layers"], measure),
            "Beyond the ranges": _extrapolation(tables, measure),
            "Protocol": _protocol(findings, tables["rates"]),
        }
        shown = [Section(title, blocks) for title, blocks in sections.items() if blocks]
        title = f"{family.name}: methods compared"
        write_page(folder / "report.html", title, _summary(findings, measure), shown)


def _summary(findings: Findings, measure: str) -> str:
    protocol, settings = findings.protocol, findings.protocol.settings
    scored = {
        "mse": "The MSE is against the family's reference, which nothing else sees.",
        "loss": "With no reference for the MSE, the measure is the physics loss on fresh points.",
    }
    return (
        f"Each method trains on {_counted(findings.surveyed.tasks, 'design task')} within "
        f"{settings.budget:,} gradient evaluations, then adapts to "
        f"{_counted(protocol.cases, 'unseen task')} with {settings.transfer_steps:,} each, for "
        f"{_counted(protocol.seeds, 'seed')}. "
        f"{scored[measure]}"
    )


def _results(tables: Tables, measure: str) -> list[Block]:
    summary = sorted(tables["summary"], key=lambda row: row.get("mean", np.inf))
    costs = {
        "weights": "weights",
        "training steps": "training_evaluations",
        "training seconds": "training_seconds",
        "steps a task": "steps",
        "seconds a task": "seconds",
    }
    caption = (
        "SD is between tasks, and the interval between seeds. Seconds are the processor's. The "
        f"{CONVENTIONAL} PINN has {CONVENTIONAL_FACTOR} times the steps. The default and cold rows "
        "are lampinn's Gauss-Newton solver, with the steps that fit in the first method's seconds "
        f"and in {CONVENTIONAL_FACTOR} times those, and with one at least. (summary.csv)"
    )
    blocks: list[Block] = [_means_table(summary, costs, caption)]
    blocks += [f"{label_of(row)}: {row['message']}" for row in summary if row["message"]]
    if "mean" in summary[0]:
        caption = "The hardest tasks rule the mean; the geometric mean weighs all tasks alike."
        blocks.append(Picture(figures.ranking_figure(summary, measure), caption))
    return blocks


def _claims(claims: list[Row]) -> list[Block]:
    by_rival, ours = grouped(claims, "against", "against_steps"), grouped(claims, "variant")
    rows = []
    for (rival, steps), found in by_rival.items():
        cells = {row["variant"]: f"{row['ratio']:.3g} {_interval(row, '.3g')}" for row in found}
        rows.append([rival, steps, *(cells.get(variant) for (variant,) in ours)])
    header = ["against", "its steps", *(label_of(own[0]) for own in ours.values())]
    caption = (
        "How many times lower LAM-PINN's mean is, paired by seed, with the 95% interval. Below 1, "
        "it loses. The paper reports 19.7, at a tenth of a conventional PINN's steps. (claims.csv)"
    )
    return [Table(header, rows, caption)] if rows else []


def _convergence(tables: Tables, measure: str) -> list[Block]:
    curves = tables["curves"]
    if not any("mean" in row for row in curves):
        return []
    caption = (
        "Each point is a run of its own, whose rate falls to zero at that step. What a start costs "
        "is among its steps and seconds. (curves.csv)"
    )
    return [Picture(figures.curves_figure(curves, measure, figures.styles_of(curves)), caption)]


def _fields(findings: Findings, summary: list[Row], folder: Path) -> list[Block]:
    protocol = findings.protocol
    family, task = protocol.family, protocol.cases[0].task
    solutions: dict[str, Solution] = {}
    ranked = sorted((row for row in summary if "mean" in row), key=lambda row: row["mean"])
    for row in sorted(ranked, key=lambda row: row["method"] != "lam"):
        windows = findings.windows.get(f"{row['method']}/{row['variant']}")
        if windows and len(solutions) < METHODS_DRAWN:
            solutions[label_of(row)] = solution_of(family, task, windows[0], "auto")
    if not solutions:
        return []
    try:
        figure, rows = figures.fields_figure(family, solutions)
    except InputError as error:
        return [f"The fields cannot be drawn: {error}."]
    write_tables(folder, {"fields": rows})
    return [Picture(figure, "The first task and seed: LAM-PINN and the best others. (fields.csv)")]


def _clusters(findings: Findings, tables: Tables) -> list[Block]:
    blocks = cluster_blocks(findings.protocol.family, findings.surveyed)[:1]
    if counts := tables["clusters"]:
        scored = [row for row in counts if "k" in row]
        ks, rows = [k for (k,) in grouped(scored, "k")], []
        for (name,), own in grouped(scored, "clusterer").items():
            cells = (f"{row['separation']:.2f}, {row['stability']:.2f}" for row in own)
            rows.append([name, *cells, next((row["k"] for row in own if row["chosen"]), None)])
        caption = (
            "Separation (the silhouette) and stability (the mean adjusted Rand index between 20 "
            f"seeds). The study uses K = {findings.surveyed.clusters.count}. (clusters.csv)"
        )
        blocks.append(Table(["clusterer", *(f"K = {k}" for k in ks), "its choice"], rows, caption))
        blocks += [
            f"{row['clusterer']} failed: {row['message']}" for row in counts if "k" not in row
        ]
    if probes := tables["probes"]:
        names = ("steps", "separation", "stability", "agreement")
        caption = (
            "The probe budget: steps that measure each task's affinity. Agreement is the adjusted "
            "Rand index with the study's own clusters. (probes.csv)"
        )
        blocks.append(Table(names, [[row[name] for name in names] for row in probes], caption))
    return blocks


def _routing(rows: list[Row]) -> list[Block]:
    routes = np.array([[value for name, value in row.items() if name != "task"] for row in rows])
    caption = "The routing weights that each unseen task learned, from 0.5. (routing.csv)"
    return [Picture(routing_figure(routes), caption)] if rows else []


def _ablations(rows: list[Row]) -> list[Block]:
    caption = (
        "Clusters from the parameters alone; from random numbers in place of the three losses; "
        "and routing weights held at 0.5. (ablations.csv)"
    )
    return [_means_table(rows, {}, caption)] if rows else []


def _layers(rows: list[Row], measure: str) -> list[Block]:
    caption = "The plain reference on the unseen tasks. W1 is the input layer. (layers.csv)"
    return [Picture(figures.layers_figure(rows, measure), caption)]


def _extrapolation(tables: Tables, measure: str) -> list[Block]:
    rows, styles = tables["extrapolation"], figures.styles_of(tables["curves"])
    if not any("mean" in row for row in rows):
        return []
    caption = (
        "Tasks on the edge of the ranges, and further out in the same directions, with the first "
        "seed. (extrapolation.csv)"
    )
    return [Picture(figures.reach_figure(rows, measure, styles), caption)]


def _protocol(findings: Findings, rates: list[Row]) -> list[Block]:
    protocol = findings.protocol
    chosen = [
        [label_of(row), f"{row['rate']:.3g}", f"{row['transfer_rate']:.3g}", row["loss"]]
        for row in rates
        if row["chosen"]
    ]
    caption = (
        f"Each method's rates move by factors of {RUNG} for as long as that lowers the mean "
        f"physics loss on {_counted(protocol.validation, 'validation task')} and fresh points. "
        f"Of those within {LEVEL - 1:.0%} of the lowest, the nearest to the start wins. (rates.csv)"
    )
    table = Table(["method", "training rate", "transfer rate", "validation loss"], chosen, caption)
    return [table, *problem_blocks(protocol.family, protocol.settings)]


def _means_table(rows: Sequence[Row], columns: Mapping[str, str], caption: str) -> Table:
    def mean_cells(row: Row) -> list[str]:
        if "mean" not in row:
            return ["failed" if row["status"] == "failed" else "not measured", ""]
        spread = "" if row["sd"] is None else f" ± {row['sd']:.1e}"
        return [_unbroken(f"{row['mean']:.2e}{spread}"), _unbroken(_interval(row, ".1e"))]

    header = ["method", f"{figures.MEASURES[rows[0]['measure']]} ± SD", "95% interval", *columns]
    cells = [[label_of(row), *mean_cells(row), *map(row.get, columns.values())] for row in rows]
    return Table(header, cells, caption)


def _counted(items: Sized, noun: str) -> str:
    return f"{len(items)} {noun}{'' if len(items) == 1 else 's'}"


def _unbroken(numbers: str) -> str:
    """A browser would end a line at an exponent's hyphen or at a space."""
    return numbers.replace("-", "\N{MINUS SIGN}").replace(" ", "\N{NO-BREAK SPACE}")


def _interval(row: Row, style: str) -> str:
    return f"[{row['low_95']:{style}}, {row['high_95']:{style}}]" if "low_95" in row else ""
