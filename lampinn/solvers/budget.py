"""How much a solve may still do. It counts steps and arithmetic, never time, so that it repeats."""

import math
from dataclasses import dataclass, field

from lampinn.solvers.threads import stop_if_abandoned


@dataclass
class Budget:
    steps: float = math.inf
    work: float = math.inf  # in operations; one core does some 3e10 a second
    parent: "Budget | None" = None
    losses: list[float] = field(default_factory=list)  # after each step

    @property
    def spent(self) -> bool:
        return self.steps < 1 or self.work <= 0

    def share(self, fraction: float) -> "Budget":
        """A part of what is left, whose spending counts here too."""
        steps = min(self.steps, max(1, self.steps * fraction))
        return Budget(steps, self.work * fraction, self)

    def at_most(self, steps: int) -> "Budget":
        return Budget(min(steps, self.steps), self.work, self)

    def spend(self, columns: int, rows: int, loss: float | None = None) -> None:
        """For normal equations of this size; a step, if it has a loss."""
        stop_if_abandoned()
        self.work -= (rows + columns) * columns * (columns + 400)
        if loss is not None:
            self.steps -= 1
            self.losses.append(loss)
        if self.parent:
            self.parent.spend(columns, rows, loss)
