"""Sets a job up: what identifies it, where its finished pieces go and where it runs."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from lampinn import __version__
from lampinn.errors import InputError
from lampinn.lam.checkpoints import Checkpoints
from lampinn.lam.progress import Silent, terminal_progress
from lampinn.lam.records import is_record
from lampinn.lam.settings import checked_number
from lampinn.lam.work import Executor, InProcess, Work
from lampinn.problem.family import Family
from lampinn.problem.serialise import family_to_json

MAX_WORKERS = 1024


def job_key(*inputs: Any) -> str:
    """A name for the job with these inputs: families, settings, files (by content) and JSON."""
    text = json.dumps([__version__, inputs], default=_identity, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:24]


@contextmanager
def open_work(
    checkpoints: Path | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = False,
) -> Iterator[Work]:
    with _executor(workers, scheduler) as executor:
        shown = terminal_progress() if progress else Silent()
        yield Work(shown, Checkpoints(checkpoints) if checkpoints else None, executor)


def _executor(workers: int | None, scheduler: str | None) -> AbstractContextManager[Executor]:
    if workers is None and scheduler is None:
        return nullcontext(InProcess())
    if workers is not None and scheduler is not None:
        raise InputError(
            "Give workers, for local processes, or scheduler, for a cluster: not both."
        )
    if workers is not None:
        checked_number("workers", workers, int, 1, MAX_WORKERS)
    if find_spec("distributed") is None:
        raise InputError("workers and scheduler need Dask: install the `cluster` extra.")
    from lampinn.lam.dask_executor import dask_executor

    return dask_executor(workers, scheduler)


def _identity(value: Any) -> Any:
    if isinstance(value, Family):
        return family_to_json(value)
    if is_record(type(value)):
        return asdict(value)
    if isinstance(value, Path):
        with value.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    raise TypeError(f"{type(value)} cannot identify a job.")
