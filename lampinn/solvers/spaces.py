"""The linear space in which solutions are composed and corrected."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate, pairwise

import numpy as np

from lampinn.kernels import Bound, derivatives
from lampinn.problem.family import Family
from lampinn.problem.terms import Array, Term
from lampinn.solvers.modules import guide_of
from lampinn.solvers.powers import Powers
from lampinn.solvers.singular import admitted
from lampinn.solvers.subproblem import Subproblem
from lampinn.solvers.windows import Networks, Orders, Pool, Window, by_kind

Jets = Mapping[Term, Array]  # the scaled fields' derivatives [F, C, N] on each term's points


class Space:
    """Some functions and a constant, tabulated. Each field has a linear head over all of them."""

    def __init__(self, tables: Mapping[Term, Sequence[Array]], barred: np.ndarray) -> None:
        """Each term has the same blocks [functions, C, N]. The first term is the interior.

        `barred` [F, functions + 1] marks those that a field goes without.
        """
        self._tables, self._barred, self._fields = tables, barred, len(barred)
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
        jacobian[self._barred] = 0
        return jacobian.reshape(-1, bound.rows)

    def values(self, heads: Array) -> Array:
        """The fields [..., F, N] at the interior points."""
        parts, constant = self._split(heads)
        pairs = zip(parts, self._interior, strict=True)
        values = sum((part @ table[:, 0] for part, table in pairs), constant)
        return values.reshape(*heads.shape[:-1], self._fields, -1)

    def moments(self, functions: Array) -> Array:
        """The transpose of `values`: heads [..., unknowns] for functions [..., F, N]."""
        rows = functions.reshape(-1, functions.shape[-1])
        columns = [*(rows @ table[:, 0].T for table in self._interior), rows.sum(axis=1)]
        return np.column_stack(columns).reshape(*functions.shape[:-2], -1) * ~self._barred.ravel()

    def embedded(self, heads: Array) -> Array:
        """Heads [T, ...] over the first blocks alone, as heads over them all."""
        short = heads.reshape(len(heads) * self._fields, -1)
        whole = np.zeros((len(short), self._count))
        whole[:, : short.shape[1] - 1], whole[:, -1] = short[:, :-1], short[:, -1]
        return whole.reshape(len(heads), -1)

    def _split(self, heads: Array) -> tuple[list[Array], Array]:
        """With a row for each field: the columns for each block, and the constant's."""
        if self._barred.any():
            heads = heads * ~self._barred.ravel()
        rows = heads.reshape(-1, self._count)
        return [rows[:, span] for span in self._spans], rows[:, -1:]


def features(sub: Subproblem, pool: Pool, bound: Bound) -> Space:
    """The pool's powers and the last hidden layers of its networks, on a task's points."""
    tables = {term: tabulated(sub.family, pool, *at) for term, at in _places(sub, bound).items()}
    barred = np.zeros((len(sub.family.fields), sum(map(_count, pool)) + 1), bool)
    for part, span in zip(pool, _spans(map(_count, pool)), strict=True):
        if isinstance(part, Powers):
            barred[:, span] = ~admitted(sub.family, part)
    return Space(tables, barred)


def tabulated(
    family: Family, pool: Pool, scaled: Array, orders: Orders, backend: str
) -> list[Array]:
    """For each of the pool, these derivatives [features, C, N]."""
    parts = (
        part.features(scaled, orders)
        if isinstance(part, Powers)
        else derivatives(family, *part, scaled, orders, hidden=True, backend=backend)
        for part in pool
    )
    return [part.reshape(-1, len(orders), len(scaled)) for part in parts]


def solution_jets(
    family: Family, pool: Pool, heads: Array, scaled: Array, orders: Orders, backend: str
) -> Array:
    """These derivatives [S, F, C, N] of several solutions, from their heads [S, unknowns]."""
    rows = heads.reshape(len(heads) * len(family.fields), -1)
    parts = tabulated(family, pool, scaled, orders, backend)
    jets = np.tensordot(rows[:, :-1], np.concatenate(parts), 1)
    jets[:, [not any(order) for order in orders]] += rows[:, -1, None, None]
    return jets.reshape(len(heads), -1, *jets.shape[1:])


def window_rows(sub: Subproblem, window: Window, bound: Bound) -> Array:
    """The residuals of a whole solution."""
    jets = {
        term: window.scaled_jets(sub.family, *place) for term, place in _places(sub, bound).items()
    }
    return residual_rows(bound, jets)


def _places(sub: Subproblem, bound: Bound) -> dict[Term, tuple[Array, Orders, str]]:
    """Each term's scaled points, the derivatives that it needs, and the backend."""
    kernel = sub.kernel
    return {
        term: (bound.scales.scaled(points.coordinates), kernel.derivatives(term), kernel.backend)
        for term, points in bound.points.items()
    }


def heads_of(pool: Pool) -> Array:
    """The heads over its features that give the sum of the pool's parts."""
    columns, constant = [], 0
    for part in pool:
        if isinstance(part, Powers):
            columns.append(part.heads)
        else:
            weight, bias = part.shape.split(part.weights).meta[-1]
            columns.append(np.hstack(weight))
            constant += bias.sum(axis=0)
    return np.column_stack([*columns, constant]).ravel()


def with_heads(pool: Pool, heads: Array) -> Pool:
    """The pool's first network as it is, then what these heads add to it."""
    guide = guide_of(pool)
    rows = heads.reshape(guide.shape.outputs, -1)
    spans = _spans(map(_count, pool))
    found = [_headed(part, rows[:, span]) for part, span in zip(pool, spans, strict=True)]
    first, head = by_kind(found[:1])[0][0].weights[0], guide.shape.layers[-1]
    first[head.bias] = rows[:, -1]
    first[head.span] -= guide.weights[0, head.span]
    return [guide, *found]


def _headed(part: Networks | Powers, rows: Array) -> Networks | Powers:
    if isinstance(part, Powers):
        return part._replace(heads=rows.copy())
    shape, weights, last = part.shape, part.weights.copy(), part.shape.layers[-1]
    by_network = rows.reshape(len(rows), len(weights), shape.width).swapaxes(0, 1)
    weights[:, last.weight], weights[:, last.bias] = by_network.reshape(len(weights), -1), 0
    return Networks(shape, weights)


def unknowns_of(pool: Pool) -> int:
    return guide_of(pool).shape.outputs * sum(map(_count, pool))


def _count(part: Networks | Powers) -> int:
    """Of its features."""
    if isinstance(part, Powers):
        return part.heads.shape[1]
    return part.shape.width * len(part.weights)


def residual_rows(bound: Bound, jets: Jets) -> Array:
    return np.concatenate([bound.residuals(term, jets[term]).ravel() for term in bound.blocks])


def _spans(counts: Iterable[int]) -> list[slice]:
    return [slice(*span) for span in pairwise(accumulate(counts, initial=0))]
