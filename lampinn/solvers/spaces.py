"""The linear space in which solutions are composed and corrected."""

from collections.abc import Mapping, Sequence
from functools import reduce
from operator import add

import torch
from torch import Tensor

from lampinn.kernels import Bound
from lampinn.problem.terms import Term
from lampinn.solvers.modules import guide_of
from lampinn.solvers.subproblem import Subproblem
from lampinn.solvers.windows import Networks

Jets = Mapping[Term, Tensor]  # the scaled fields' derivatives [F, C, N] on each term's points


class Features:
    """The last hidden layers of some networks, and a constant, tabulated on a task's points.

    Each field has a linear head over all of them. `heads` gives the sum of the networks.
    """

    def __init__(self, sub: Subproblem, pool: Sequence[Networks], bound: Bound) -> None:
        self._pool, self._fields = pool, len(sub.family.fields)
        self._counts = [shape.width * len(weights) for shape, weights in pool]
        self._tables: dict[Term, list[Tensor]] = {}  # for each of the pool, [features, C, N]
        for term, points in bound.points.items():
            scaled, orders = bound.scales.scaled(points.coordinates), sub.kernel.derivatives(term)
            parts = (sub.jets(each, scaled, orders, hidden=True) for each in pool)
            self._tables[term] = [part.flatten(0, 1) for part in parts]
        self._interior = self._tables[sub.family.terms[0]]
        lasts = [shape.split(weights.to(sub.kernel.device)).meta[-1] for shape, weights in pool]
        constant = torch.cat([bias for _, bias in lasts]).sum(dim=0)
        by_field = [weight.transpose(0, 1).flatten(1) for weight, _ in lasts]
        self.heads = torch.column_stack([*by_field, constant]).flatten()

    def jets(self, heads: Tensor) -> Jets:
        *parts, constant = self._split(heads)
        jets = {}
        for term, tables in self._tables.items():
            pairs = zip(parts, tables, strict=True)
            jets[term] = reduce(add, (torch.tensordot(part, table, 1) for part, table in pairs))
            jets[term][:, 0] += constant
        return jets

    def jacobian(self, bound: Bound, jets: Jets) -> Tensor:
        """[heads, rows], of the residuals where the fields have these jets."""
        jacobian = self.heads.new_zeros(self._fields, sum(self._counts) + 1, bound.rows)
        for term, tables in self._tables.items():
            slopes = bound.linearise(term, jets[term])[1]
            rows = jacobian[:, :, bound.spans[term]].unflatten(2, (len(slopes), -1))
            *blocks, constant = rows.split([*self._counts, 1], dim=1)
            constant[:, 0] = slopes[:, :, 0].transpose(0, 1)
            for row, field, order in slopes.any(dim=-1).nonzero().tolist():
                for block, table in zip(blocks, tables, strict=True):
                    block[field, :, row].addcmul_(table[:, order], slopes[row, field, order])
        return jacobian.flatten(0, 1)

    def values(self, heads: Tensor) -> Tensor:
        """The fields [..., F, N] at the interior points."""
        *parts, constant = self._split(heads)
        pairs = zip(parts, self._interior, strict=True)
        return sum((part @ table[:, 0] for part, table in pairs), constant)

    def embedded(self, heads: Tensor) -> Tensor:
        """Heads [T, ...] over the first networks of the pool alone, as heads over all of it."""
        short = heads.unflatten(-1, (self._fields, -1))
        whole = short.new_zeros(*short.shape[:-1], sum(self._counts) + 1)
        whole[..., : short.shape[-1] - 1], whole[..., -1] = short[..., :-1], short[..., -1]
        return whole.flatten(-2)

    def solution(self, heads: Tensor) -> list[Networks]:
        """The pool's first network as it is, then what these heads add to it."""
        *parts, constant = self._split(heads)
        found = []
        for (shape, weights), part in zip(self._pool, parts, strict=True):
            weights, last = weights.to(part, copy=True), shape.layers[-1]
            by_network = part.unflatten(1, (len(weights), shape.width)).transpose(0, 1)
            weights[:, last.weight], weights[:, last.bias] = by_network.flatten(1), 0
            found.append(Networks(shape, weights))
        found[-1].weights[0, last.bias] = constant[:, 0]
        guide = guide_of(self._pool)
        head = guide.shape.layers[-1].span
        found[0].weights[0, head] -= guide.weights[0, head].to(heads)
        return [guide, *found]

    def _split(self, heads: Tensor) -> tuple[Tensor, ...]:
        return heads.unflatten(-1, (self._fields, -1)).split([*self._counts, 1], dim=-1)


def unknowns_of(pool: Sequence[Networks]) -> int:
    return sum(shape.width * shape.outputs * len(weights) for shape, weights in pool)


def residuals_of(bound: Bound, jets: Jets) -> Tensor:
    return torch.cat([bound.linearise(term, jets[term])[0].flatten() for term in bound.blocks])
