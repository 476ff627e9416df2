"""Keeps to one branch of solutions, where nonlinear equations may have several."""

from dataclasses import replace

import numpy as np

from lampinn.problem.design import tasks_at, unit_coordinates
from lampinn.problem.family import Family
from lampinn.problem.scaling import task_scales
from lampinn.problem.terms import Scales
from lampinn.solvers.budget import Budget
from lampinn.solvers.collocation import Collocation
from lampinn.solvers.composition import is_linear
from lampinn.solvers.handover import can_march
from lampinn.solvers.marquardt import Marquardt, squared
from lampinn.solvers.modules import Module
from lampinn.solvers.refinement import descend
from lampinn.solvers.subproblem import Problem, Subproblem
from lampinn.solvers.windows import Networks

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
    done, stride, scales = 0.0, 1.0, task_scales(family, start.task)
    while done < 1 and not budget.spent:
        share = min(1, done + stride)
        (task,) = tasks_at(family, [first + share * (last - first)])
        sub = Subproblem(replace(problem, task=task))
        bound = Collocation(sub, network.shape.size, [network], density=0.6).bound
        moved, _ = descend(sub, network, bound, Marquardt(), budget.at_most(_STEPS), _ROUGH_LOSS)
        change = max(_change(sub, network, moved), _rescaling(scales, sub.scales))
        taken = share - done
        if not change > _STRIDE or taken <= 1.01 * _SHORTEST:
            network, done, scales = moved, share, sub.scales
        stride = max(_SHORTEST, taken * np.fmin(2, 0.7 * _STRIDE / max(change, 1e-9)))
    return replace(start, task=problem.task, networks=(network,))


def returns_elsewhere(centre: Problem, reference: Module, start: Module, budget: Budget) -> bool:
    """Whether the way back from a module ends at another solution than the reference."""
    sub, (back,) = Subproblem(centre), continued(centre, start, budget).networks
    loss = squared(sub.residuals(back, Collocation(sub, guides=[back]).bound))
    return loss < 100 * _ROUGH_LOSS and _change(sub, reference.networks[0], back) > 2 * _STRIDE


def _rescaling(old: Scales, new: Scales) -> float:
    """A network follows its scales, which is a change too. Twice the amplitude is a full stride."""
    shift = np.abs(new.offset - old.offset) / np.maximum(old.amplitude, new.amplitude)
    return _STRIDE * float(np.max(np.abs(np.log2(new.amplitude / old.amplitude)) + shift))


def _change(sub: Subproblem, before: Networks, after: Networks) -> float:
    old, new = (sub.fields([each], sub.spot_checks) for each in (before, after))
    return float(np.max((new - old).std(axis=1) / (new.std(axis=1) + 0.01)))
