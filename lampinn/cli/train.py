"""`lampinn run` and `lampinn train`."""

import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lampinn.cli import options
from lampinn.cli.jobs import DONE, begin_work, exit_status, run_job
from lampinn.errors import InputError
from lampinn.lam.settings import Settings

if TYPE_CHECKING:
    from lampinn.problem.family import Family


@options.with_settings
def run(
    family: options.FamilyName,
    out: options.Out,
    settings: Settings,
    tol: options.Tolerance = None,
    solver: options.Solver = None,
    steps: options.Steps = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    overwrite: options.Overwrite = False,
) -> int:
    """Train, then solve, score and report the benchmark tasks."""
    from lampinn import registry
    from lampinn.lam.request import Request
    from lampinn.study.run import WRITES, run_family

    request = Request.of(settings, tol, solver, steps)
    declared = registry.family(family)
    return run_job(
        lambda folder, work: exit_status(run_family(declared, settings, request, folder, work)),
        inputs=("run", declared, settings, request),
        writes=WRITES,
        out=out,
        overwrite=overwrite,
        workers=workers,
        scheduler=scheduler,
    )


@options.with_settings
def train(
    family: options.FamilyName,
    out: Annotated[Path, typer.Option(metavar="MODEL", help="The file to write.", dir_okay=False)],
    settings: Settings,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    overwrite: options.Overwrite = False,
) -> int:
    """Train on a family and save the model."""
    from lampinn import registry
    from lampinn.lam.jobs import job_key
    from lampinn.study.training import train_model

    declared = registry.family(family)
    unfinished = out.with_name(f".lampinn-{job_key('train', declared, settings, out.name)}")
    if out.exists() and not overwrite:
        if not _holds(out, declared, settings):
            raise InputError(f"{out} exists. Choose another --out, or add --overwrite.")
        typer.echo(f"{out} already holds this model. --overwrite trains it again.")
    else:
        with begin_work(unfinished, workers, scheduler) as work:
            train_model(declared, settings, work).save(out)
        typer.echo(f"The model is in {out}.")
    shutil.rmtree(unfinished, ignore_errors=True)
    return DONE


def _holds(path: Path, family: "Family", settings: Settings) -> bool:
    from lampinn.lam.jobs import job_key
    from lampinn.lam.model import load

    try:
        model = load(path, settings.backend)
    except InputError:
        return False
    return job_key(model.family, model.settings) == job_key(family, settings)
