"""Adam along a family's own principal directions, which training finds once for all new tasks.

A PINN's loss is stiff along mixtures of weights, which Adam's one rate for each weight cannot
follow. The stiff mixtures are much the same for every task of a family.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

import lampinn as lp

MAX_WEIGHTS = 8192  # the basis is a full matrix
SOFT = 1e-2  # a direction with this share of the mean curvature takes whole steps
STEP = 3.0  # a whole step, in units of the rate: nearly all directions take less
EIGENVECTOR_OPERATIONS = 9  # times the cube of the matrix's size


def basis_costs(context: lp.Context, shape: lp.Shape) -> tuple[float, float]:
    """What a basis costs in gradient evaluations, by its arithmetic: once, and for each task."""
    size = shape.size - shape.clusters
    if size > MAX_WEIGHTS:
        raise lp.InputError(f"This variant takes up to {MAX_WEIGHTS:,} weights, not {size:,}.")
    (bound,) = context.bounds([context.family.centre])
    jets = sum(len(at) * len(context.kernel.derivatives(term)) for term, at in bound.points.items())
    gradient = 6 * size * jets
    jacobian = bound.rows / context.settings.interior
    return EIGENVECTOR_OPERATIONS * size**3 / gradient, jacobian + bound.rows * size**2 / gradient


def principal_basis(
    context: lp.Context, shape: lp.Shape, weights: Tensor, tasks: Sequence[lp.Task]
) -> Tensor:
    """The eigenvectors of the tasks' summed Gauss-Newton matrix, shorter where it is stiff.

    The routing weights are left out, so that they can still be clipped.
    """
    size, dense = shape.size - shape.clusters, shape.select(routing=False)
    once, each = basis_costs(context, shape)
    context.spent += once + each * len(tasks)
    curvature = weights.new_zeros(size, size, dtype=torch.float64)
    for row, bound in zip(weights, context.bounds(tasks), strict=True):
        (slopes,) = context.kernel.jacobian(shape, row[None], [bound], dense)[1].nan_to_num(0, 0, 0)
        curvature += slopes @ slopes.T
    stiffness, directions = torch.linalg.eigh(curvature)
    shares = stiffness.clamp_min(0) / stiffness.mean()
    return (STEP * directions * (SOFT / (SOFT + shares)).sqrt()).to(weights)


class Preconditioned(lp.LayeredNetwork):
    """Its weights are a start, plus a trained amount of each column of a basis."""

    def __init__(self, context: lp.Context, shape: lp.Shape, start: Tensor, basis: Tensor) -> None:
        super().__init__(context.family, context.scales)
        self.shape, self.start, self.basis = shape, start[: len(basis)], basis
        self.amounts = nn.Parameter(torch.zeros_like(self.start))
        self.routing = nn.Parameter(start[shape.routing].clone())
        self._sizes = [
            n for layer in shape.layers for n in (layer.fan_out * layer.fan_in, layer.fan_out)
        ]

    def layers(self) -> lp.Layers:
        shape = self.shape
        parts = self.start.addmv(self.basis, self.amounts).split(self._sizes)
        dense = [(w.view(len(b), -1), b) for w, b in zip(parts[::2], parts[1::2], strict=True)]
        depth, end = shape.input_depth, (shape.clusters + 1) * shape.input_depth
        inputs = [dense[first : first + depth] for first in range(0, end, depth)]
        return lp.Layers(inputs, dense[end:], self.routing, shape.activation)
