"""The learning-affinity embedding: a task's parameters, and how a short transfer to it went."""

from collections.abc import Sequence

import numpy as np

from lampinn.problem.design import unit_coordinates
from lampinn.problem.family import Family
from lampinn.problem.terms import Array, Task

# How far log(1 + μ) may move a task from its place in the declared range, as a share of the range.
MAX_DISTORTION = 0.3


def loss_statistics(history: Array) -> Array:
    """The first, last and mean loss [T, 3] of each row of a history [T, steps]."""
    return np.column_stack([history[:, 0], history[:, -1], history.mean(axis=1)])


def embed(family: Family, tasks: Sequence[Task], losses: Array) -> Array:
    """Standardised log(1 + [μ, L¹, L², L³]), one row a task."""
    places = unit_coordinates(family, tasks)
    parameters = [
        _compressed_parameter(np.array([task[parameter.name] for task in tasks]), places[:, index])
        for index, parameter in enumerate(family.parameters)
    ]
    return standardised(np.column_stack([*parameters, _compressed_losses(losses)]))


def standardised(columns: Array) -> Array:
    """Each column less its mean, over its population deviation; a constant one becomes zero."""
    spans = np.ptp(columns, axis=0)
    # Brought to unit span first, since the squares of tiny differences underflow.
    columns = (columns - columns.min(axis=0)) / np.where(spans > 0, spans, 1)
    return (columns - columns.mean(axis=0)) / np.where(spans > 0, columns.std(axis=0), 1)


def _compressed_parameter(values: Array, places: Array) -> Array:
    """log(1 + μ) where that keeps the tasks apart, otherwise their places in the declared range.

    The logarithm is undefined from -1 down, merges 1e-9 with 1e-6, and beside 0 it merges 1e11
    with 2e11.
    """
    if values.min() <= -1:
        return places
    logs = np.log1p(values)
    if np.ptp(logs) == 0:
        return places
    moved = places.min() + (logs - logs.min()) / np.ptp(logs) * np.ptp(places)
    return logs if np.abs(moved - places).max() <= MAX_DISTORTION else places


def _compressed_losses(losses: Array) -> Array:
    """log(1 + L) in units of the smallest last loss. A probe that diverged counts as the worst."""
    finite = np.isfinite(losses)
    losses = np.where(finite, losses, losses.max(axis=0, where=finite, initial=0))
    last = losses[:, 1]
    unit = last.min(where=last > 0, initial=last.max() or 1)
    return np.log(losses + unit) - np.log(unit)  # The quotient itself can overflow.
