"""The search of learning rates, which is the same for every method."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from lampinn.lam.settings import Settings
from lampinn.study.comparison.cases import Row
from lampinn.study.comparison.learner import Learner
from lampinn.study.comparison.protocol import Entrant, Protocol

RUNG = 3  # the factor between neighbouring rates
LEVEL = 1.25  # losses within this factor differ by no more than two seeds' do


def search(protocol: Protocol, entrant: Entrant) -> list[Row]:
    """The mean held-out loss on the validation tasks, for each pair of rates that was tried."""
    settings, plan, rows = protocol.settings, protocol.plan, []
    transfer_rung, trains = 0, True

    def best_loss(rung: int) -> float:
        nonlocal transfer_rung, trains
        rate = _rate_at(settings.rate, rung)
        if not trains:  # so this rate changes nothing
            return math.inf
        learner = Learner(entrant.method, protocol.context(rate=rate))
        trains = learner.cost["training_evaluations"] > 0

        def loss_at(rung: int) -> float:
            transfer_rate = _rate_at(settings.transfer_rate, rung)
            _, found = learner.adapt(protocol.validation, entrant.steps, transfer_rate)
            loss = float(np.mean([row["loss"] for row in found]))
            rows.append({"rate": rate, "transfer_rate": transfer_rate, "loss": loss})
            return loss

        transfer_rung, loss = descend(loss_at, transfer_rung, plan.transfer_reach)
        return loss

    descend(best_loss, 0, plan.training_reach)
    return rows


def descend(loss_at: Callable[[int], float], start: int, reach: int) -> tuple[int, float]:
    """A rung, at most `reach` from 0, whose neighbours are no better; and its loss."""

    @cache
    def loss(rung: int) -> float:
        try:
            value = loss_at(rung)
        except (Exception, SystemExit):  # The trials report it, if it is not this rate's fault.
            return math.inf
        return value if math.isfinite(value) else math.inf

    def is_better(rung: int, best: int) -> bool:
        return loss(best) > loss(rung) or (loss(best) == math.inf and rung < best)

    best = start
    while True:
        neighbours = (rung for rung in (best + 1, best - 1) if abs(rung) <= reach)
        better = next((rung for rung in neighbours if is_better(rung, best)), None)
        if better is None:
            return best, loss(best)
        best = better


def best_rates(rows: list[Row], settings: Settings) -> dict[str, float]:
    """Of the pairs that are level with the lowest loss, the nearest to the settings' own.

    The very lowest is often luck, at a rate that diverges with another seed. Without a finite loss
    the answer is empty, which leaves the settings' rates.
    """
    names = ("rate", "transfer_rate")
    finite = [row for row in rows if math.isfinite(row["loss"])]
    level = LEVEL * min((row["loss"] for row in finite), default=0)

    def rungs(row: Row) -> int:
        moved = (row[name] / getattr(settings, name) for name in names if row[name])
        return sum(abs(round(math.log(factor, RUNG))) for factor in moved)

    near = (row for row in finite if row["loss"] <= level)
    best = min(near, key=lambda row: (rungs(row), row["loss"]), default={})
    return {name: best[name] for name in names if best}


def _rate_at(rate: float, rung: int) -> float:
    return float(f"{rate * RUNG**rung:.3g}")
