"""The figures that only a comparison has."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lampinn.lam.engine import STEPS_PER_DRAW
from lampinn.problem.family import Family
from lampinn.problem.terms import Array
from lampinn.solvers.plotting import draw
from lampinn.solvers.solution import Solution
from lampinn.study.comparison.cases import Row
from lampinn.study.comparison.statistics import grouped, label_of
from lampinn.study.figures import PAGE_INCHES, panels
from lampinn.study.page import literal

MEASURES = {"mse": "mean MSE", "loss": "mean held-out loss"}
_COLOURS = [*colormaps["tab10"].colors, *colormaps["Dark2"].colors]  # type: ignore[attr-defined]
_DASHES = ("-", "--", ":", "-.")
_MARKERS = "osD^vP"

Styles = Mapping[tuple[str, str], dict]


def styles_of(rows: Sequence[Row]) -> Styles:
    """A colour and marker for each method, and a dash for each of its variants."""
    styles = {}
    for index, ((method,), own) in enumerate(grouped(rows, "method").items()):
        ours = method == "lam"
        for order, (variant,) in enumerate(grouped(own, "variant")):
            styles[method, variant] = {
                "color": "black" if ours else _COLOURS[index % len(_COLOURS)],
                "linestyle": _DASHES[order % len(_DASHES)],
                "marker": _MARKERS[(order if ours else index) % len(_MARKERS)],
                "markersize": 4,
                "linewidth": 2 if ours else 1,
                "zorder": 3 if ours else 2,
            }
    return styles


def ranking_figure(summary: Sequence[Row], measure: str) -> Figure:
    """Each method's mean with its interval, and its geometric mean, best at the top."""
    rows = sorted((row for row in summary if "mean" in row), key=lambda row: -row["mean"])
    figure, (panel,) = panels(1, height=1.2 + 0.26 * len(rows))
    figure.set_figwidth(0.8 * PAGE_INCHES)
    means, places = np.array([row["mean"] for row in rows]), range(len(rows))
    typical = [row["geometric_mean"] for row in rows]
    ends = [[row.get(end, row["mean"]) for row in rows] for end in ("low_95", "high_95")]
    panel.errorbar(means, places, xerr=abs(ends - means), fmt="o", label="mean, 95% interval")
    panel.plot(typical, places, "|", color="C1", markersize=9, label="geometric mean")
    panel.set_yticks(places, [literal(label_of(row)) for row in rows])
    _logarithmic(panel, "x", means)
    panel.set_xlabel(MEASURES[measure].removeprefix("mean "))
    panel.grid(alpha=0.3)
    figure.legend(loc="outside upper right", ncols=2, frameon=False)
    return figure


def curves_figure(curves: Sequence[Row], measure: str, styles: Styles) -> Figure:
    figure, (by_steps, by_seconds) = panels(2, height=5.2)
    _lines(by_steps, [row for row in curves if row["solver"] == "adam"], "steps", styles)
    _lines(by_seconds, curves, "seconds", styles)
    by_steps.set(xlabel="gradient evaluations a task", ylabel=MEASURES[measure], xscale="log")
    by_seconds.set(xlabel="CPU seconds a task", xscale="log")
    _legend(figure, by_seconds)
    return figure


def reach_figure(rows: Sequence[Row], measure: str, styles: Styles) -> Figure:
    figure, (panel,) = panels(1, height=4.8)
    figure.set_figwidth(0.8 * PAGE_INCHES)
    _lines(panel, rows, "reach", styles)
    reaches = sorted({row["reach"] for row in rows})
    panel.set_xticks(reaches, [f"{reach:.0%}" for reach in reaches])
    panel.set(xlabel="width of the ranges", ylabel=MEASURES[measure])
    _legend(figure, panel)
    return figure


def layers_figure(rows: Sequence[Row], measure: str) -> Figure:
    figure, (moving, freezing) = panels(2, height=3.6)
    runs = grouped(rows, "frozen")
    free = runs["none",]
    for index, ((frozen,), run) in enumerate(runs.items()):
        steps, colour = [row["steps"] for row in run], f"C{index - 1}" if index else "black"
        freezing.plot(steps, [row[measure] for row in run], color=colour, label=frozen)
        if index:
            magnitudes = np.array([row[frozen] for row in free])
            moving.plot(steps, magnitudes / magnitudes[0], color=colour, label=frozen)
    _logarithmic(freezing, "y", np.array([row[measure] for row in rows]))
    moving.set(ylabel="mean |weight|, over its first value", title="Nothing frozen")
    freezing.set(ylabel=MEASURES[measure], title="One layer frozen")
    for panel in (moving, freezing):
        panel.set_xscale("symlog", linthresh=STEPS_PER_DRAW)
        panel.set(xlabel="step", xlim=(0, None))
    figure.legend(*freezing.get_legend_handles_labels(), loc="outside right upper", frameon=False)
    return figure


def fields_figure(family: Family, solutions: Mapping[str, Solution]) -> tuple[Figure, list[Row]]:
    """The first field of one task, a row for each method, and the numbers that are drawn."""
    first, columns = next(iter(solutions.values())), {}

    def values_at(xs: Array) -> dict[str, Array]:
        points = dict(zip(family.coordinate_names, xs.T, strict=True))
        known = family.reference_values(first.parameters, points) if family.reference else {}
        name, shown = next(iter(known or family.field_names)), {}
        for label, solution in solutions.items():
            shown[f"{name}, {label}"] = found = solution.evaluate(points, name)[name]
            if known:
                shown[f"reference, beside {label}"] = known[name]
                shown[f"error, {label}"] = found - known[name]
        columns.update(points | shown)
        return shown

    figure = draw(Figure(), first, values_at)
    cells = zip(*(values.tolist() for values in columns.values()), strict=True)
    return figure, [dict(zip(columns, row, strict=True)) for row in cells]


def _lines(panel: Axes, rows: Sequence[Row], across: str, styles: Styles) -> None:
    whole = [row for row in rows if "mean" in row]
    for key, line in grouped(whole, "method", "variant").items():
        xs, ys = ([row[name] for row in line] for name in (across, "mean"))
        panel.plot(xs, ys, label=literal(label_of(line[0])), **styles[key])
    _logarithmic(panel, "y", np.array([row["mean"] for row in whole]))


def _logarithmic(panel: Axes, axis: str, values: Array) -> None:
    if np.any(values > 0):
        panel.set(**{f"{axis}scale": "log"})


def _legend(figure: Figure, panel: Axes) -> None:
    entries = panel.get_legend_handles_labels()
    figure.legend(*entries, loc="outside right upper", frameon=False, fontsize=9, handlelength=3)
