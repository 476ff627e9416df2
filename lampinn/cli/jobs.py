"""Runs a command's job in its output folder."""

import gc
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from lampinn.study.output import OutputFolder

if TYPE_CHECKING:
    from lampinn.lam.work import Work

DONE, BAD_INPUT, MISSED_TOLERANCE, INTERRUPTED = 0, 2, 3, 130


def import_libraries() -> None:
    """Hides their objects from the garbage collector, which saves a quarter of a start."""
    gc.disable()
    import_module("lampinn.lam.model")
    gc.freeze()
    gc.enable()


def exit_status(missed: int) -> int:
    if missed:
        typer.echo(f"{missed:,} task(s) missed the tolerance; results.csv says why.", err=True)
    return MISSED_TOLERANCE if missed else DONE


def run_job(
    job: Callable[[Path, "Work"], int],
    *,
    inputs: Sequence[Any],
    writes: Sequence[str],
    out: Path,
    overwrite: bool,
    workers: int | None = None,
    scheduler: str | None = None,
) -> int:
    """Calls `job(folder, work)` and returns its exit status.

    The job goes on from unfinished work with the same `inputs`. `writes` are globs of its files.
    """
    from lampinn.lam.jobs import job_key, open_work

    def with_work(folder: Path, checkpoints: Path) -> int:
        with open_work(checkpoints, workers, scheduler, progress=True) as work:
            return job(folder, work)

    status, ran = OutputFolder(out, job_key(*inputs), writes).fill(with_work, overwrite)
    if ran:
        typer.echo(f"The results are in {out}.")
    else:
        typer.echo(f"{out} already holds this command's results. --overwrite computes them again.")
    return status
