"""The linear space in which solutions are composed and corrected."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate, pairwise

import numpy as np

from lampinn.kernels import Bound
from lampinn.problem.terms import Array, Term
from lampinn.solvers.modules import guide_of
from lampinn.solvers.subproblem import Subproblem
from lampinn.solvers.windows import Networks

Jets = Mapping[Term, Array]  # the scaled fields' derivatives [F, C, N] on each term's points


class Space:
    """Some functions and a constant, tabulated. Each field has a linear head over all of them."""

    def __init__(self, tables: Mapping[Term, Sequence[Array]], fields: int) -> None:
        """Each term has the same blocks [functions, C, N]. The first term is the interior."""
        self._tables, self._fields = tables, fields
        self._interior = next(iter(tables.values()))
        self._spans = _spans(map(len, self._interior))
        self._count = self._spans[-1].stop + 1

    def jets(self, heads: Array) -> Jets:
        parts, constant = self._split(heads)
        jets = {}
        for term, tables in self._tables.items():
            pairs = zip(parts, tables, strict=True)
            flat = sum(part @ table.reshape(len(table), -1) for part, table in pairs)
            jets[term] = np.reshape(flat, (self._fields, *tables[0].shape[1:]))
            jets[term][:, 0] += constant
        return jets

    def jacobian(self, bound: Bound, jets: Jets) -> Array:
        """[heads, rows], of the residuals where the fields have these jets."""
        jacobian = np.empty((self._fields, self._count, bound.rows))
        for term, tables in self._tables.items():
            slopes = bound.slopes(term, jets[term])
            rows = jacobian[..., bound.spans[term]].reshape(*jacobian.shape[:2], len(slopes), -1)
            rows[:, -1] = slopes[:, :, 0].swapaxes(0, 1)
            for row, field in np.ndindex(slopes.shape[:2]):
                used = np.flatnonzero(slopes[row, field].any(axis=-1))
                orders = slice(used[0], used[-1] + 1) if len(used) else slice(0)
                for span, table in zip(self._spans, tables, strict=True):
                    operands = table[:, orders], slopes[row, field, orders]
                    np.einsum("kcn,cn->kn", *operands, out=rows[field, span, row])
        return jacobian.reshape(-1, bound.rows)

    def values(self, heads: Array) -> Array:
        """The fields [..., F, N] at the interior points."""
        parts, constant = self._split(heads)
        pairs = zip(parts, self._interior, strict=True)
        values = sum((part @ table[:, 0] for part, table in pairs), constant)
        return values.reshape(*heads.shape[:-1], self._fields, -1)

    def embedded(self, heads: Array) -> Array:
        """Heads [T, ...] over the first blocks alone, as heads over them all."""
        short = heads.reshape(len(heads) * self._fields, -1)
        whole = np.zeros((len(short), self._count))
        whole[:, : short.shape[1] - 1], whole[:, -1] = short[:, :-1], short[:, -1]
        return whole.reshape(len(heads), -1)

    def _split(self, heads: Array) -> tuple[list[Array], Array]:
        """With a row for each field: the columns for each block, and the constant's."""
        rows = heads.reshape(-1, self._count)
        return [rows[:, span] for span in self._spans], rows[:, -1:]


def features(sub: Subproblem, pool: Sequence[Networks], bound: Bound) -> Space:
    """The last hidden layers of the pool's networks, on a task's points."""
    tables = {
        term: tabulated(sub, pool, term, bound.scales.scaled(points.coordinates))
        for term, points in bound.points.items()
    }
    return Space(tables, len(sub.family.fields))


def tabulated(sub: Subproblem, pool: Sequence[Networks], term: Term, scaled: Array) -> list[Array]:
    """For each of the pool, the derivatives [features, C, N] that the term needs."""
    parts = (sub.jets(each, scaled, sub.kernel.derivatives(term), hidden=True) for each in pool)
    return [part.reshape(-1, *part.shape[2:]) for part in parts]


def heads_of(pool: Sequence[Networks]) -> Array:
    """The heads over its features that give the sum of the pool's networks."""
    lasts = [shape.split(weights).meta[-1] for shape, weights in pool]
    constant = sum(bias.sum(axis=0) for _, bias in lasts)
    return np.column_stack([*(np.hstack(weight) for weight, _ in lasts), constant]).ravel()


def with_heads(pool: Sequence[Networks], heads: Array) -> list[Networks]:
    """The pool's first network as it is, then what these heads add to it."""
    guide, found = guide_of(pool), []
    rows = heads.reshape(guide.shape.outputs, -1)
    spans = _spans(shape.width * len(weights) for shape, weights in pool)
    for (shape, weights), span in zip(pool, spans, strict=True):
        weights, last = weights.copy(), shape.layers[-1]
        by_network = rows[:, span].reshape(len(rows), len(weights), shape.width).swapaxes(0, 1)
        weights[:, last.weight], weights[:, last.bias] = by_network.reshape(len(weights), -1), 0
        found.append(Networks(shape, weights))
    found[-1].weights[0, last.bias] = rows[:, -1]
    head = guide.shape.layers[-1].span
    found[0].weights[0, head] -= guide.weights[0, head]
    return [guide, *found]


def unknowns_of(pool: Sequence[Networks]) -> int:
    return sum(shape.width * shape.outputs * len(weights) for shape, weights in pool)


def residuals_of(bound: Bound, jets: Jets) -> Array:
    return np.concatenate([bound.residuals(term, jets[term]).ravel() for term in bound.blocks])


def _spans(counts: Iterable[int]) -> list[slice]:
    return [slice(*span) for span in pairwise(accumulate(counts, initial=0))]
