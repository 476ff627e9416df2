"""How long jobs say where they are: on standard error, as bars on a terminal or lines in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Protocol

Advance = Callable[[int], None]

LOG_INTERVAL_SECONDS = 10


class Progress(Protocol):
    def stage(self, name: str, total: int | None = None) -> AbstractContextManager[Advance]:
        """Shows a stage for as long as it runs, and gives a function that counts finished units."""


class Silent:
    @contextmanager
    def stage(self, name: str, total: int | None = None) -> Iterator[Advance]:
        yield lambda count: None


def terminal_progress() -> Progress:
    return _Bars() if sys.stderr.isatty() else _Lines()


class _Bars:
    def __init__(self) -> None:
        from rich import console, progress

        self._bars = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeRemainingColumn(elapsed_when_finished=True),
            console=console.Console(stderr=True),
            redirect_stdout=False,
            transient=True,
        )

    @contextmanager
    def stage(self, name: str, total: int | None = None) -> Iterator[Advance]:
        bars, outermost = self._bars, not self._bars.tasks
        started = time.perf_counter()
        bar = bars.add_task(name, total=total)
        bars.start()
        try:
            yield lambda count: bars.advance(bar, count)
        finally:
            bars.remove_task(bar)
            if outermost:
                bars.stop()
        if outermost:
            _log(name, "done", started)


class _Lines:
    @contextmanager
    def stage(self, name: str, total: int | None = None) -> Iterator[Advance]:
        started = logged = time.perf_counter()
        done = 0

        def advance(count: int) -> None:
            nonlocal done, logged
            done += count
            if time.perf_counter() - logged > LOG_INTERVAL_SECONDS:
                logged = time.perf_counter()
                _log(name, f"{done:,} of {total:,}" if total else f"{done:,}", started)

        yield advance
        _log(name, "done", started)


def _log(stage: str, state: str, started: float) -> None:
    print(f"{stage}: {state} after {time.perf_counter() - started:.1f} s", file=sys.stderr)
