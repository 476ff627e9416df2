"""Means, spreads and 95% intervals of a comparison's rows."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from scipy.stats import gmean
from scipy.stats import t as student

from lampinn.study.comparison.cases import Row

LABEL = ("method", "variant", "solver")
FAILURES = ("failed", "diverged")
COSTS = ("weights", "training_evaluations", "training_seconds", "evaluations", "seconds")


def grouped(rows: Iterable[Row], *names: str) -> dict[tuple[Any, ...], list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row[name] for name in names)].append(row)
    return groups


def label_of(row: Row) -> str:
    """A row's method as a reader sees it."""
    variant = "" if row["variant"] == "published" else f" ({row['variant']})"
    return row["method"] + variant


def measure_of(rows: Iterable[Row]) -> str:
    """The MSE where the reference gives one, and otherwise the physics loss on fresh points."""
    return "mse" if any(math.isfinite(row.get("mse", math.nan)) for row in rows) else "loss"


def summarised(rows: Iterable[Row], measure: str, *by: str) -> list[Row]:
    """A row for each method and each value of `by`. One failed task leaves it without a mean."""
    names = (*LABEL, *by)
    return [
        dict(zip(names, key, strict=True)) | _summary(group, measure)
        for key, group in grouped(rows, *names).items()
    ]


def ratios(ours: Iterable[Row], others: Sequence[Row], measure: str) -> list[Row]:
    """How many times lower each of our methods' mean is than each other's, paired by seed."""
    found = []
    for key, own in grouped(ours, *LABEL).items():
        for other_key, other in grouped(others, *LABEL).items():
            if key == other_key or not (_is_whole(own, measure) and _is_whole(other, measure)):
                continue
            with np.errstate(all="ignore"):
                logs = np.log(_means(other, measure, "seed") / _means(own, measure, "seed"))
            middle, margin = logs.mean(), _margin(logs)
            found.append(
                dict(zip(LABEL, key, strict=True))
                | {"steps": own[0]["steps"], "against": label_of(other[0])}
                | {"against_steps": other[0]["steps"], "ratio": math.exp(middle)}
                | _interval(np.exp(middle - margin), np.exp(middle + margin))
            )
    return found


def _summary(rows: list[Row], measure: str) -> Row:
    failed = [row for row in rows if row["status"] in FAILURES]
    message = next((row["message"] for row in (*failed, *rows) if row.get("message")), "")
    summary = {"status": "failed" if failed else "done", "measure": measure, "message": message}
    for name in ("steps", *COSTS):
        if values := [row[name] for row in rows if name in row]:
            summary[name] = values[0] if len(set(values)) == 1 else float(np.mean(values))
    if not _is_whole(rows, measure):
        return summary
    by_task, by_seed = _means(rows, measure, "task"), _means(rows, measure, "seed")
    mean = float(by_seed.mean())
    # Student's interval, carried to the logarithm by the delta method, stays above zero.
    factor = math.exp(_margin(by_seed) / mean) if mean else math.nan
    return (
        summary
        | {"mean": mean, "sd": float(by_task.std(ddof=1)) if len(by_task) > 1 else None}
        | _interval(mean / factor, mean * factor)
        | {"geometric_mean": float(gmean([row[measure] for row in rows]))}
    )


def _is_whole(rows: list[Row], measure: str) -> bool:
    return all(row["status"] not in FAILURES and row.get(measure) is not None for row in rows)


def _means(rows: list[Row], measure: str, by: str) -> np.ndarray:
    groups = grouped(rows, by).values()
    return np.array([np.mean([row[measure] for row in group]) for group in groups])


def _margin(values: np.ndarray) -> float:
    """Half of Student's 95% interval for the mean; NaN for a single value."""
    if len(values) < 2:
        return math.nan
    return float(student.ppf(0.975, len(values) - 1) * values.std(ddof=1) / math.sqrt(len(values)))


def _interval(low: float, high: float) -> Row:
    return {} if math.isnan(high) else {"low_95": float(low), "high_95": float(high)}
