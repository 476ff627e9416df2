"""Runs a command's job in its output folder."""

import gc
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from lampinn.study.output import OutputFolder

if TYPE_CHECKING:
    from lampinn.lam.work import Work

DONE, BAD_INPUT, MISSED_TOLERANCE, INTERRUPTED = 0, 2, 3, 130


def begin_work(
    checkpoints: Path, workers: int | None, scheduler: str | None
) -> AbstractContextManager["Work"]:
    """Also starts the garbage collector, which `main` keeps away from all that is imported."""
    from lampinn.lam.jobs import open_work

    gc.freeze()
    gc.enable()
    return open_work(checkpoints, workers, scheduler, progress=True)


def exit_status(missed: int) -> int:
    if missed:
        tasks = "One task" if missed == 1 else f"{missed:,} tasks"
        typer.echo(f"{tasks} missed the tolerance; results.csv says why.", err=True)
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
    from lampinn.lam.jobs import job_key

    def with_work(folder: Path, checkpoints: Path) -> int:
        with begin_work(checkpoints, workers, scheduler) as work:
            return job(folder, work)

    status, ran = OutputFolder(out, job_key(*inputs), writes).fill(with_work, overwrite)
    if ran:
        typer.echo(f"The results are in {out}.")
    else:
        typer.echo(f"{out} already holds this command's results. --overwrite computes them again.")
    return status
