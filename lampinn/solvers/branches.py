"""Keeps to one branch of solutions, where nonlinear equations may have several."""

from dataclasses import replace

import numpy as np

from lampinn.problem.design import tasks_at, unit_coordinates
from lampinn.problem.family import Family
from lampinn.solvers.budget import Budget
from lampinn.solvers.collocation import Collocation
from lampinn.solvers.composition import is_linear
from lampinn.solvers.handover import can_march
from lampinn.solvers.marquardt import Marquardt
from lampinn.solvers.modules import Module
from lampinn.solvers.refinement import descend
from lampinn.solvers.subproblem import Problem, Subproblem

_STRIDE = 0.25  # the most that a field may change in one, over its own deviation
_SHORTEST = 1 / 32  # of the whole way
_STEPS, _ROUGH_LOSS = 6, 1e-5


def may_branch(family: Family) -> bool:
    """An initial value problem has one solution, as has a linear one."""
    return not (is_linear(family) or can_march(family))


def continued(problem: Problem, start: Module, budget: Budget) -> Module:
    """A rough solution, by strides from the start's task that each change it little.

    A single leap may land on another branch, such as one with a negative concentration.
    """
    family, (network,) = problem.family, start.networks
    first, last = unit_coordinates(family, [start.task, problem.task])
    done, stride = 0.0, 1.0
    while done < 1 and not budget.spent:
        share = min(1, done + stride)
        (task,) = tasks_at(family, [first + share * (last - first)])
        sub = Subproblem(replace(problem, task=task))
        bound = Collocation(sub, network.shape.size, [network], density=0.6).bound
        moved, _ = descend(sub, network, bound, Marquardt(), budget.at_most(_STEPS), _ROUGH_LOSS)
        before, after = (sub.fields([each], sub.spot_checks) for each in (network, moved))
        change = np.max((after - before).std(axis=1) / (after.std(axis=1) + 0.01))
        taken = share - done
        if not change > _STRIDE or taken <= 1.01 * _SHORTEST:
            network, done = moved, share
        stride = max(_SHORTEST, taken * np.fmin(2, 0.7 * _STRIDE / change))
    return replace(start, task=problem.task, networks=(network,))
