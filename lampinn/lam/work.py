"""The one way that training and studies run their pieces: here or on Dask, and only once."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol, TypeVar

from lampinn.lam.checkpoints import MISSING, Checkpoints
from lampinn.lam.progress import Progress, Silent

Result = TypeVar("Result")
Arguments = tuple[Any, ...]
Pending = Callable[[], Any]  # waits for a piece and returns its result


class Executor(Protocol):
    @property
    def capacity(self) -> int:
        """How many pieces are worth having under way at once."""

    def starter(self, function: Callable[..., Any], shared: Arguments) -> Callable[..., Pending]:
        """A function that starts `function(*shared, *arguments)`, given the arguments."""


class InProcess:
    capacity = 1

    def starter(self, function: Callable[..., Any], shared: Arguments) -> Callable[..., Pending]:
        return lambda *arguments: partial(function, *shared, *arguments)


@dataclass(frozen=True)
class Work:
    """Runs named pieces. With checkpoints, a piece that an earlier run finished is read instead.

    A piece therefore depends on its arguments alone, seeds included, and changes none of them.
    What is kept of it is plain data, arrays, tensors, and lampinn's own dataclasses of these.
    """

    progress: Progress = field(default_factory=Silent)
    checkpoints: Checkpoints | None = None
    executor: Executor = field(default_factory=InProcess)
    scope: str = ""

    def within(self, name: str) -> "Work":
        """The same, for a part of the job whose names would clash with another part's."""
        return Work(self.progress, self.checkpoints, self.executor, f"{self.scope}{name}/")

    def once(self, name: str, function: Callable[..., Result], *arguments: Any) -> Result:
        """One piece, in this process."""
        kept = self._kept(name)
        return self._keep(name, function(*arguments)) if kept is MISSING else kept

    def map(
        self,
        stage: str,
        function: Callable[..., Any],
        pieces: Mapping[str, Arguments],
        shared: Arguments = (),
        finish: Callable[[str, Any], Any] | None = None,
    ) -> list[Any]:
        """`stream`, gathered into a list under a progress bar."""
        results = []
        with self.progress.stage(stage, len(pieces)) as advance:
            for result in self.stream(stage, function, pieces.items(), shared, finish):
                results.append(result)
                advance(1)
        return results

    def stream(
        self,
        stage: str,
        function: Callable[..., Any],
        pieces: Iterable[tuple[str, Arguments]],
        shared: Arguments = (),
        finish: Callable[[str, Any], Any] | None = None,
    ) -> Iterator[Any]:
        """`function(*shared, *arguments)` for each independent piece, in order.

        `shared` travels to each worker once. `finish(name, result)` runs in this process, where
        the references and the disk are, and what it returns is kept in the result's place.
        """
        start = self.executor.starter(function, shared)
        work = self.within(stage)

        def conclude(name: str, pending: Pending) -> Any:
            return work._keep(name, finish(name, pending()) if finish else pending())

        def begin(name: str, arguments: Arguments) -> Pending:
            kept = work._kept(name)
            return partial(conclude, name, start(*arguments)) if kept is MISSING else lambda: kept

        under_way: deque[Pending] = deque()
        for name, arguments in pieces:
            under_way.append(begin(name, arguments))
            if len(under_way) >= self.executor.capacity:
                yield under_way.popleft()()
        while under_way:
            yield under_way.popleft()()

    def _kept(self, name: str) -> Any:
        return self.checkpoints.read(self.scope + name) if self.checkpoints else MISSING

    def _keep(self, name: str, result: Result) -> Result:
        if self.checkpoints:
            self.checkpoints.write(self.scope + name, result)
        return result
