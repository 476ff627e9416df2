"""The figures of a run's report."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from lampinn.lam.trained import Trained
from lampinn.problem.design import unit_coordinates
from lampinn.problem.family import Family
from lampinn.problem.terms import Array
from lampinn.solvers.plotting import draw
from lampinn.solvers.solution import Solution
from lampinn.study.page import literal

PAGE_INCHES = 10.0
MAX_CURVE_POINTS = 2000
MAX_LEGEND_ENTRIES = 10


def panels(count: int, height: float = 3.2) -> tuple[Figure, Sequence[Axes]]:
    """A row of panels, no wider than the page."""
    figure = Figure(figsize=(min(PAGE_INCHES, 6.5 * count), height), layout="constrained")
    axes = figure.subplots(1, count, squeeze=False)[0]
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, axes


def clusters_figure(family: Family, trained: Trained) -> Figure:
    """The design tasks along the embedding's two main directions, and across the parameters."""
    figure, (embedded, ranges) = panels(2, height=3.6)
    left, singular, _ = np.linalg.svd(trained.embedding, full_matrices=False)
    projected = np.pad(left * singular, ((0, 0), (0, 1)))[:, :2]
    places = unit_coordinates(family, trained.tasks)
    labels, count = trained.clusters.labels, trained.clusters.count
    for cluster in range(count):
        members = labels == cluster
        name = f"cluster {cluster + 1} ({members.sum()})"
        embedded.scatter(*projected[members].T, color=f"C{cluster}", label=name)
        columns = np.arange(places.shape[1]) + 0.6 * (cluster + 0.5) / count - 0.3
        for column, values in zip(columns, places[members].T, strict=True):
            levels, tasks = np.unique(values.round(9), return_counts=True)
            sizes = 300 * tasks / len(labels) + 8
            ranges.scatter(np.full(len(levels), column), levels, sizes, color=f"C{cluster}")
    embedded.set(xlabel="first principal component", ylabel="second", title="Embedding")
    ranges.set_xticks(range(places.shape[1]), map(literal, family.parameter_names))
    ranges.set_yticks([0, 0.5, 1], ["low", "middle", "high"])
    ranges.set(title="Parameters", xlim=(-0.5, places.shape[1] - 0.5))
    figure.legend(loc="outside right upper", frameon=False)
    return figure


def stages_figure(curves: Mapping[str, Array]) -> Figure:
    figure, axes = panels(len(curves))
    for panel, (name, curve) in zip(axes, curves.items(), strict=True):
        _draw_curve(panel, curve)
        panel.set_title(name.capitalize())
    axes[0].set_ylabel("loss")
    return figure


def tasks_figure(curves: Mapping[str, Array]) -> Figure:
    figure, (panel,) = panels(1, height=3.6)
    for name, curve in curves.items():
        _draw_curve(panel, curve, name)
    panel.set_ylabel("loss")
    if len(curves) <= MAX_LEGEND_ENTRIES:
        figure.legend(loc="outside right upper", frameon=False)
    return figure


def routing_figure(routes: Array) -> Figure:
    """Bars for the routing weights [tasks, clusters]."""
    figure, (panel,) = panels(1)
    figure.set_figwidth(PAGE_INCHES)
    tasks, count = np.arange(1, len(routes) + 1), routes.shape[1]
    for cluster, weights in enumerate(routes.T):
        middles = tasks + 0.8 * ((cluster + 0.5) / count - 0.5)
        panel.bar(middles, weights, 0.8 / count, label=f"cluster {cluster + 1}")
    panel.set(xlabel="task", ylabel="routing weight λ")
    panel.xaxis.set_major_locator(MaxNLocator(nbins=30, integer=True, min_n_ticks=1))
    panel.set_xlim(0.4, len(routes) + 0.6)
    figure.legend(loc="outside right upper", frameon=False)
    return figure


def fields_figure(solution: Solution) -> Figure:
    """Each field as predicted and, where the family has a reference, beside it and their gap."""
    family = solution.family

    def values_at(xs: Array) -> dict[str, Array]:
        points = dict(zip(family.coordinate_names, xs.T, strict=True))
        if family.reference is None:
            return solution.evaluate(points)
        reference = family.reference_values(solution.parameters, points)
        shown = {}
        for name, found in solution.evaluate(points, reference).items():
            shown[f"{name}, predicted"] = found
            shown[f"{name}, reference"] = reference[name]
            shown[f"{name}, error"] = found - reference[name]
        return shown

    return draw(Figure(), solution, values_at)


def _draw_curve(panel: Axes, losses: Array, label: str | None = None) -> None:
    steps = np.unique(np.linspace(0, len(losses) - 1, MAX_CURVE_POINTS).astype(int))
    drawn = np.where(np.isfinite(losses) & (losses > 0), losses, np.nan)[steps]
    panel.plot(steps + 1, drawn, "." if len(steps) == 1 else "-", linewidth=1, label=label)
    panel.set(xlabel="step", yscale="log" if np.isfinite(drawn).any() else "linear")
    panel.xaxis.set_major_locator(MaxNLocator(nbins=6, integer=True, min_n_ticks=1))
