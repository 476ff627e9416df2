"""A picture of a solution, one panel a quantity."""

from collections.abc import Callable, Mapping
from math import ceil
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy as sp
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.tri import Triangulation

from lampinn.errors import InputError
from lampinn.files.meshes import as_simplices
from lampinn.problem.geometry.cells import cells_of
from lampinn.problem.symbols import finite_number
from lampinn.problem.terms import Array
from lampinn.solvers.export import space_of

if TYPE_CHECKING:
    from lampinn.solvers.solution import Solution

PANEL_INCHES = (4.2, 3.3)
PANELS_PER_ROW = 3


def plot(solution: "Solution", quantities: dict[str, sp.Expr], at: Mapping[Any, float]) -> Figure:
    import matplotlib.pyplot as plt

    def panels(xs: Array) -> dict[str, Array]:
        values = solution.masked_values(tuple(quantities.values()), xs)
        return dict(zip(quantities, values, strict=True))

    return draw(plt.figure(), solution, panels, at)


def draw(
    figure: Figure,
    solution: "Solution",
    panels: Callable[[Array], dict[str, Array]],
    at: Mapping[Any, float] | None = None,
) -> Figure:
    """`panels` gives each panel's title and its values at the points [N, D]."""
    if solution.status == "diverged":
        raise InputError("the solve diverged, so it has no fields to plot")
    family, fixed = solution.family, _section(solution, at or {})
    cells = cells_of(family.domain, solution.parameters, fixed)
    title = ", ".join(f"{key} = {value:g}" for key, value in (solution.parameters | fixed).items())
    if not len(cells.corners):
        raise InputError(f"the domain has no section at {title}")
    values = panels(cells.points)
    free = [x for x in family.coordinates if x not in fixed]
    xs = cells.points[:, [family.coordinates.index(x) for x in free]]

    columns, rows = min(len(values), PANELS_PER_ROW), ceil(len(values) / PANELS_PER_ROW)
    figure.set_size_inches(PANEL_INCHES[0] * columns, PANEL_INCHES[1] * rows)
    figure.set_layout_engine("compressed")
    figure.suptitle(title, parse_math=False)
    for index, (name, found) in enumerate(values.items(), start=1):
        panel = figure.add_subplot(rows, columns, index)
        panel.set_title(name, parse_math=False)
        panel.set_xlabel(free[0].name)
        if len(free) == 1:
            # Each segment by itself, so that a gap in the domain stays one.
            gaps = np.full((len(cells.corners), 1), np.nan)
            panel.plot(*(np.hstack([v[cells.corners], gaps]).ravel() for v in (xs[:, 0], found)))
        else:
            panel.set_ylabel(free[1].name)
            triangles = as_simplices(cells.kind, cells.corners)
            _draw_surface(panel, xs, triangles, found, to_scale=family.time not in free)
    return figure


def _section(solution: "Solution", at: Mapping[Any, float]) -> dict[Any, float]:
    """Beyond two coordinates, time is held at its end and the others in their middle."""
    family = solution.family
    by_name = dict(zip(family.coordinate_names, family.coordinates, strict=True))
    if not set(map(str, at)) < set(by_name):
        raise InputError(f"at= fixes some, but not all, of the coordinates {', '.join(by_name)}")
    fixed = {by_name[str(key)]: finite_number(value, str(key)) for key, value in at.items()}
    free = [x for x in (*space_of(family), family.time) if x is not None and x not in fixed]
    low, high = family.domain.bounds(solution.parameters)
    for x in free[2:]:
        axis = family.coordinates.index(x)
        fixed[x] = float(high[axis] if x == family.time else (low[axis] + high[axis]) / 2)
    return fixed


def _draw_surface(
    panel: Axes, xs: Array, triangles: np.ndarray, values: Array, to_scale: bool
) -> None:
    finite = np.isfinite(values)
    triangles = triangles[finite[triangles].all(axis=1)]
    if not len(triangles):
        return
    low, high = values[finite].min(), values[finite].max()
    reach = max(-low, high)
    signed = min(-low, high) > 0.2 * reach
    colours: dict[str, Any] = {"cmap": "RdBu_r", "vmin": -reach, "vmax": reach} if signed else {}
    mesh = Triangulation(xs[:, 0], xs[:, 1], triangles)
    surface = panel.tripcolor(mesh, values, shading="gouraud", rasterized=True, **colours)
    panel.figure.colorbar(surface, ax=panel)
    panel.margins(0)
    width, height = np.ptp(xs, axis=0)
    if to_scale and 0.1 < width / height < 10:
        panel.set_aspect("equal")
