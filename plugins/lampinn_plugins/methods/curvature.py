"""Adam in coordinates that the task's own curvature makes even.

A PINN's loss is stiff along mixtures of weights, which Adam's one rate for each weight cannot
follow. So a share of the budget goes to the Gauss-Newton matrix, charged by its arithmetic.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

import lampinn as lp

FACTOR_SHARE = 0.35  # the most of the budget that goes to the matrices
PLAIN_SHARE = 0.2
MOST_STAGES = 8
CHECK_COST = 1  # covers the two losses that judge a stage
MOST_WEIGHTS = 4096  # each task has a full matrix
DAMPING = 0.1  # times the residuals' norm, as in Levenberg-Marquardt
ROUND_OFF = 1e-5  # of the mean curvature
MEMORY = 0.5  # of the earlier stages' curvature, which other points gave


class Preconditioned(lp.Method):
    """For a method that starts from `context.network`. A small budget goes to plain Adam."""

    def adapt(
        self,
        context: lp.Context,
        networks: Sequence[nn.Module],
        tasks: Sequence[lp.Task],
        steps: int,
        rate: float,
    ) -> None:
        shape: lp.Shape = networks[0].shape  # type: ignore[assignment]
        cholesky, solves = (context.cost_of(n * shape.size**2, shape) for n in (shape.size / 3, 2))
        factor_cost = context.curvature_cost(shape) + cholesky
        stages = min(MOST_STAGES, int(FACTOR_SHARE * steps / factor_cost))
        if not stages:
            super().adapt(context, networks, tasks, steps, rate)
            return
        if shape.size > MOST_WEIGHTS:
            raise lp.InputError(f"This variant takes {MOST_WEIGHTS:,} weights, not {shape.size:,}.")
        # A start that is far off gains nothing from its curvature, which is about to change.
        plain = int(PLAIN_SHARE * steps)
        super().adapt(context, networks, tasks, plain, rate)
        each = int(((steps - plain) / stages - factor_cost - CHECK_COST) / (1 + solves))
        context.spent += len(tasks) * stages * (cholesky + each * solves)

        tensors = [network.layers().tensors() for network in networks]  # type: ignore[operator]
        weights, matrices = torch.stack(list(map(parameters_to_vector, tensors))).detach(), None
        caution = weights.new_ones(len(tasks), 1, 1)
        for _ in range(stages):
            losses, newest = context.curvatures(shape, weights, tasks)
            matrices = newest if matrices is None else newest.lerp_(matrices, MEMORY)
            factors = damped_factors(matrices, losses.sqrt()).mul_(caution)
            moved = _descend(context, shape, weights, tasks, factors, each, rate)
            # A stage that raises a task's loss is undone, and its later steps are shorter.
            pays = context.values(shape, moved, tasks) < context.values(shape, weights, tasks)
            weights = moved.where(pays[:, None], weights)
            caution[~pays] *= 3
        for row, own in zip(weights, tensors, strict=True):
            vector_to_parameters(row, own)


def damped_factors(matrices: Tensor, misfits: Tensor) -> Tensor:
    """Cholesky's, in units such that a step along any stiff direction changes the misfit alike."""
    damped = matrices.clone()
    diagonals = damped.diagonal(dim1=1, dim2=2)
    diagonals += ((DAMPING + misfits) * misfits + ROUND_OFF * diagonals.mean(dim=1))[:, None]
    return torch.linalg.cholesky_ex(damped).L.div_(misfits[:, None, None])


def _descend(
    context: lp.Context,
    shape: lp.Shape,
    starts: Tensor,
    tasks: Sequence[lp.Task],
    factors: Tensor,
    steps: int,
    rate: float,
) -> Tensor:
    amounts = nn.Parameter(torch.zeros_like(starts[..., None]))

    def weights() -> Tensor:
        return starts + torch.linalg.solve_triangular(factors.mT, amounts, upper=True)[..., 0]

    context.minimise([amounts], lambda _: context.flat_losses(shape, weights(), tasks), steps, rate)
    return weights().detach()
