"""Linear spaces of functions on a set of points, in which solutions and corrections are sought."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from lampinn.kernels import Bound
from lampinn.problem.terms import Term
from lampinn.solvers.subproblem import Subproblem
from lampinn.solvers.surgery import times
from lampinn.solvers.windows import Networks

Jets = Mapping[Term, Tensor]  # the scaled fields' derivatives [F, C, N] on each term's points


class Features:
    """The last hidden layers of some networks, and a constant. Each field has a head over them."""

    def __init__(self, sub: Subproblem, pool: Sequence[Networks], bound: Bound) -> None:
        self._pool, self._fields = pool, len(sub.family.fields)
        self._tables: dict[Term, Tensor] = {}  # [features, C, N], the constant left out
        for term, points in bound.points.items():
            scaled, orders = bound.scales.scaled(points.coordinates), sub.kernel.derivatives(term)
            parts = [sub.jets(each, scaled, orders, hidden=True).flatten(0, 1) for each in pool]
            self._tables[term] = torch.cat(parts) if len(parts) > 1 else parts[0]
        self._interior = self._tables[sub.family.terms[0]]
        self.size = self._fields * (len(self._interior) + 1)

    def head_of_first(self) -> Tensor:
        """The coefficients that give the pool's first network."""
        shape, weights = self._pool[0]
        weight, bias = shape.split(weights[0]).meta[-1]
        heads = self._interior.new_zeros(self._fields, len(self._interior) + 1)
        heads[:, : shape.width], heads[:, -1] = weight, bias
        return heads.flatten()

    def jets(self, coefficients: Tensor) -> Jets:
        heads = coefficients.view(self._fields, -1)
        jets = {}
        for term, table in self._tables.items():
            jets[term] = (heads[:, :-1] @ table.flatten(1)).unflatten(1, table.shape[1:])
            jets[term][:, 0] += heads[:, -1:]
        return jets

    def jacobian(self, bound: Bound, jets: Jets) -> Tensor:
        """[size, rows], of the residuals where the fields have these jets."""
        jacobian = self._interior.new_zeros(self._fields, len(self._interior) + 1, bound.rows)
        for term, table in self._tables.items():
            slopes = bound.linearise(term, jets[term])[1]
            block = jacobian[:, :, bound.spans[term]].unflatten(2, (len(slopes), -1))
            block[:, -1] = slopes[:, :, 0].transpose(0, 1)
            for row, field, order in slopes.any(dim=-1).nonzero().tolist():
                block[field, :-1, row].addcmul_(table[:, order], slopes[row, field, order])
        return jacobian.flatten(0, 1)

    def values(self, coefficients: Tensor) -> Tensor:
        """The fields [T, F, N] at the interior points, for coefficients [T, size]."""
        heads = coefficients.unflatten(-1, (self._fields, -1))
        return heads[..., :-1] @ self._interior[:, 0] + heads[..., -1:]

    def networks(self, coefficients: Tensor) -> list[Networks]:
        counts = [shape.width * len(weights) for shape, weights in self._pool]
        *heads, constant = coefficients.view(self._fields, -1).split([*counts, 1], dim=1)
        found = []
        for (shape, weights), head in zip(self._pool, heads, strict=True):
            weights, last = weights.to(head, copy=True), shape.layers[-1]
            by_network = head.unflatten(1, (len(weights), shape.width)).transpose(0, 1)
            weights[:, last.weight], weights[:, last.bias] = by_network.flatten(1), 0
            found.append(Networks(shape, weights))
        found[-1].weights[0, last.bias] = constant[:, 0]
        return found


class Tangent:
    """The changes that a small step of one network's weights makes to its fields."""

    _STEP = 1e-5

    def __init__(self, sub: Subproblem, network: Networks, bound: Bound) -> None:
        self._sub, self._points = sub, sub.interior(bound)
        self._shape, self._weights = network.shape, network.weights.to(sub.kernel.device)
        self.size = self._shape.size

    def jacobian(self, bound: Bound, solution: Sequence[Networks] = ()) -> Tensor:
        """[size, rows], of the residuals about `solution`, or else about the network itself."""
        sub = self._sub
        if solution:
            bound = sub.based(bound, [*solution, times(Networks(self._shape, self._weights), -1)])
        return sub.kernel.jacobian(self._shape, self._weights, [bound])[1][0]

    def values(self, coefficients: Tensor) -> Tensor:
        value = [(0,) * self._points.shape[1]]
        (pairs,) = self.networks(coefficients)
        fields = self._sub.jets(pairs, self._points, value, hidden=False)[:, :, 0]
        return fields.unflatten(0, (2, -1)).sum(dim=0)

    def networks(self, coefficients: Tensor) -> list[Networks]:
        """Each change as a central difference of two networks."""
        directions = coefficients.reshape(-1, self.size)
        steps = self._STEP / directions.abs().amax(dim=1, keepdim=True).clamp(min=1e-100)
        steps = torch.cat([steps, -steps])
        weights = self._weights + steps * directions.repeat(2, 1)
        return [times(Networks(self._shape, weights), 0.5 / steps)]


def jets_of(sub: Subproblem, networks: Sequence[Networks], bound: Bound) -> Jets:
    jets = {}
    for term, points in bound.points.items():
        scaled, orders = bound.scales.scaled(points.coordinates), sub.kernel.derivatives(term)
        jets[term] = torch.cat([sub.jets(n, scaled, orders, hidden=False) for n in networks]).sum(0)
    return jets


def residuals_of(bound: Bound, jets: Jets) -> Tensor:
    return torch.cat([bound.linearise(term, jets[term])[0].flatten() for term in bound.blocks])
