"""`lampinn solve`."""

from pathlib import Path
from typing import Annotated

import typer

from lampinn.cli import options
from lampinn.cli.jobs import exit_status, run_job

OUTPUT_HELP = (
    "Put this field or output in results.csv and write no field files: its value at each --at "
    "point, or else its least and greatest value. May be repeated."
)


def solve(
    model: options.ModelFile,
    out: options.Out,
    assignments: options.Assignments = None,
    tasks: Annotated[Path | None, options.input_file("A table with a design in each row.")] = None,
    at: options.At = None,
    output: Annotated[list[str] | None, typer.Option(metavar="NAME", help=OUTPUT_HELP)] = None,
    no_fields: Annotated[bool, typer.Option("--no-fields", help="Write no field files.")] = False,
    data: Annotated[Path | None, options.input_file("Measurements to fit as well.")] = None,
    tol: options.Tolerance = None,
    solver: options.Solver = None,
    steps: options.Steps = None,
    backend: options.Backend = "auto",
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    overwrite: options.Overwrite = False,
) -> int:
    """Solve one task, or one for each row of a table."""
    fixed = options.named_numbers("--set", assignments)
    from lampinn.lam.model import load
    from lampinn.lam.request import Request
    from lampinn.problem.measurements import measurement_terms
    from lampinn.study.designs import Designs
    from lampinn.study.field_files import check_points
    from lampinn.study.results import WRITES, Layout
    from lampinn.study.solving import CarriedFile, Order, solve_designs

    loaded = load(model, backend)
    request = Request.of(loaded.settings, tol, solver, steps)
    check_points(loaded.family, at)
    layout = Layout.choosing(loaded.family, output or (), at)
    field_files = not (output or no_fields)
    if data is not None:
        measurement_terms(loaded.family, data, None)
    carried = map(CarriedFile.of, (at if field_files else None, data))
    order = Order(loaded, request, layout, field_files, *carried)
    designs = Designs(loaded.family, tasks, fixed)
    return run_job(
        lambda folder, work: exit_status(solve_designs(order, designs, folder, work)),
        inputs=("solve", model, fixed, tasks, at, output, no_fields, data, request, backend),
        writes=WRITES,
        out=out,
        overwrite=overwrite,
        workers=workers,
        scheduler=scheduler,
    )
