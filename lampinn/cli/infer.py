"""`lampinn infer`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lampinn.cli import options
from lampinn.cli.jobs import exit_status, run_job

if TYPE_CHECKING:
    from lampinn.lam.work import Work

NOISE_HELP = "A measured column's standard deviation. By default, the misfit stands in for it."


def infer(
    model: options.ModelFile,
    data: Annotated[Path, options.input_file("A table of coordinates and measured values.")],
    out: options.Out,
    assignments: options.Assignments = None,
    noise: Annotated[list[str] | None, typer.Option(metavar="NAME=VALUE", help=NOISE_HELP)] = None,
    at: options.At = None,
    tol: options.Tolerance = None,
    backend: options.Backend = "auto",
    overwrite: options.Overwrite = False,
) -> int:
    """Estimate unknown parameters from measurements.

    The unknown ones are those that --set does not give.
    """
    known = options.named_numbers("--set", assignments)
    levels = options.named_numbers("--noise", noise)
    from lampinn.lam.model import load
    from lampinn.study.field_files import check_points
    from lampinn.study.results import WRITES, write_estimate

    loaded = load(model, backend)
    check_points(loaded.family, at)

    def job(folder: Path, work: "Work") -> int:
        with work.progress.stage("Inferring"):
            found = loaded.infer(data, known, noise=levels or None, tol=tol)
        write_estimate(folder, found, at)
        for name, error in found.standard_errors.items():
            typer.echo(f"{name} = {found.parameters[name]:.6g} ± {error:.2g}")
        return exit_status(missed=found.status != "converged")

    inputs = ("infer", model, data, known, levels, at, tol, backend)
    return run_job(job, inputs=inputs, writes=WRITES, out=out, overwrite=overwrite)
