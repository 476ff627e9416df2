"""What a transfer or meta-learning method must provide."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Sequence

    from torch import nn

    from lampinn.lam.context import Context
    from lampinn.problem.terms import Task


class Method(ABC):
    """A way to start a new task well. It holds no state, and trains through a `Context` alone."""

    name: str
    variant: str = "published"

    @abstractmethod
    def train(self, context: Context) -> Any:
        """Learn the family within `context.budget`, and return whatever `start` needs."""

    @abstractmethod
    def start(self, context: Context, state: Any, task: Task) -> nn.Module:
        """A new network for the task. The engine trains whatever in it requires a gradient."""

    def adapt(
        self,
        context: Context,
        networks: Sequence[nn.Module],
        tasks: Sequence[Task],
        steps: int,
        rate: float,
    ) -> None:
        """Trains the starts in place, with at most `steps` gradient evaluations for each."""
        context.fit_many(networks, tasks, steps, rate)

    def variants(self) -> list[Method]:
        """Every form of the method that has a row of its own in a comparison."""
        return [self]
