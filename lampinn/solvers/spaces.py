"""The linear space in which solutions are composed and corrected."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise

import numpy as np

from lampinn.kernels import Bound
from lampinn.problem.terms import Array, Term
from lampinn.solvers.modules import guide_of
from lampinn.solvers.subproblem import Subproblem
from lampinn.solvers.windows import Networks

Jets = Mapping[Term, Array]  # the scaled fields' derivatives [F, C, N] on each term's points


class Features:
    """The last hidden layers of some networks, and a constant, tabulated on a task's points.

    Each field has a linear head over all of them. `heads` gives the sum of the networks.
    """

    def __init__(self, sub: Subproblem, pool: Sequence[Networks], bound: Bound) -> None:
        self._pool, self._fields = pool, len(sub.family.fields)
        ends = list(accumulate((shape.width * len(weights) for shape, weights in pool), initial=0))
        self._spans = [slice(*span) for span in pairwise(ends)]  # in a head; the constant follows
        self._count = ends[-1] + 1
        self._tables: dict[Term, list[Array]] = {}  # for each of the pool, [features, C, N]
        for term, points in bound.points.items():
            scaled, orders = bound.scales.scaled(points.coordinates), sub.kernel.derivatives(term)
            parts = (sub.jets(each, scaled, orders, hidden=True) for each in pool)
            self._tables[term] = [part.reshape(-1, *part.shape[2:]) for part in parts]
        self._interior = self._tables[sub.family.terms[0]]
        lasts = [shape.split(weights).meta[-1] for shape, weights in pool]
        constant = sum(bias.sum(axis=0) for _, bias in lasts)
        self.heads = np.column_stack(
            [*(np.hstack(weight) for weight, _ in lasts), constant]
        ).ravel()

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
        """Heads [T, ...] over the first networks of the pool alone, as heads over all of it."""
        short = heads.reshape(len(heads) * self._fields, -1)
        whole = np.zeros((len(short), self._count))
        whole[:, : short.shape[1] - 1], whole[:, -1] = short[:, :-1], short[:, -1]
        return whole.reshape(len(heads), -1)

    def solution(self, heads: Array) -> list[Networks]:
        """The pool's first network as it is, then what these heads add to it."""
        parts, constant = self._split(heads)
        found = []
        for (shape, weights), part in zip(self._pool, parts, strict=True):
            weights, last = weights.copy(), shape.layers[-1]
            by_network = part.reshape(self._fields, len(weights), shape.width).swapaxes(0, 1)
            weights[:, last.weight], weights[:, last.bias] = by_network.reshape(len(weights), -1), 0
            found.append(Networks(shape, weights))
        found[-1].weights[0, last.bias] = constant[:, 0]
        guide = guide_of(self._pool)
        head = guide.shape.layers[-1].span
        found[0].weights[0, head] -= guide.weights[0, head]
        return [guide, *found]

    def _split(self, heads: Array) -> tuple[list[Array], Array]:
        """With a row for each field: the columns for each of the pool, and the constant's."""
        rows = heads.reshape(-1, self._count)
        return [rows[:, span] for span in self._spans], rows[:, -1:]


def unknowns_of(pool: Sequence[Networks]) -> int:
    return sum(shape.width * shape.outputs * len(weights) for shape, weights in pool)


def residuals_of(bound: Bound, jets: Jets) -> Array:
    return np.concatenate([bound.residuals(term, jets[term]).ravel() for term in bound.blocks])
