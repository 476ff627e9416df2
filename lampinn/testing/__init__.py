"""Checks for the tests of a plugin. Each raises AssertionError with what is wrong."""

import json

import numpy as np
import torch

from lampinn import registry
from lampinn.kernels.physics_loss import PhysicsLoss
from lampinn.lam.clusters import Clusterer
from lampinn.lam.context import Context
from lampinn.lam.method import Method
from lampinn.lam.settings import preset
from lampinn.network.modules import RoutedNetwork
from lampinn.problem.design import random_tasks
from lampinn.problem.family import Family
from lampinn.problem.serialise import family_from_json, family_to_json
from lampinn.problem.terms import Task
from lampinn.testing.reference import reference_misfits

_EXACT_TOLERANCE, _NUMERICAL_TOLERANCE, _KERNEL_TOLERANCE = 1e-9, 5e-3, 1e-10


def check_family(
    family: Family | str, tolerance: float | None = None, backend: str = "cpu"
) -> None:
    """Its reference satisfies its equations, its kernel agrees with autograd, and it can be saved.

    `tolerance` bounds the reference's scaled residuals: by default 1e-9 for expressions, and 5e-3
    for a function, whose derivatives are estimated from its values.
    """
    family = registry.family(family)
    # Not the centre, where a parameter of 1 or 0 can hide a mistake.
    (task,) = random_tasks(family, 1, seed=0)
    if family.reference is not None:
        default = _NUMERICAL_TOLERANCE if callable(family.reference) else _EXACT_TOLERANCE
        misfits = reference_misfits(family, task)
        missed = [f"{k} by {v:.1e}" for k, v in misfits.items() if not v <= (tolerance or default)]
        _require(not missed, f"the reference of {family.name} at {task} misses {', '.join(missed)}")
    _check_kernel(family, task, backend)
    stored = family_from_json(json.loads(json.dumps(family_to_json(family))))
    _require(stored.terms == family.terms, f"{family.name} changes when it is saved and loaded")


def check_clusterer(clusterer: Clusterer | str) -> None:
    """It finds three distant groups, gives one label a row, and repeats itself for a seed."""
    clusterer = registry.clusterer(clusterer) if isinstance(clusterer, str) else clusterer
    rng = np.random.default_rng(0)
    groups = rng.permutation(27) % 3
    distant = 3 * np.eye(3, 6)[groups] + 0.1 * rng.normal(size=(27, 6))
    labels = np.asarray(clusterer.fit(distant, 3, 0))
    name = f"the clusterer {clusterer.name!r}"
    _require(labels.shape == (27,), f"{name} gives the shape {labels.shape} for 27 rows")
    same = np.array_equal(labels[:, None] == labels, groups[:, None] == groups)
    _require(same, f"{name} does not find three distant groups")
    shapeless = rng.normal(size=(27, 6))
    for k in (2, 6):
        first, second = (clusterer.fit(shapeless.copy(), k, 1) for _ in range(2))
        _require(np.array_equal(first, second), f"{name} gives other labels for the same seed")
        _require(len(np.unique(first)) <= k, f"{name} gives more than {k} clusters")


def check_method(method: Method | str, family: Family | str = "burgers", budget: int = 600) -> None:
    """Each variant keeps to the budget, and its starts train without changing one another."""
    method = registry.method(method) if isinstance(method, str) else method
    family = registry.family(family)
    settings = preset("paper", width=8, interior=64, boundary=16, budget=budget)
    (task,) = random_tasks(family, 1, seed=0)
    for variant in method.variants():
        name = f"the method {variant.name!r} ({variant.variant})"
        context = Context(family, settings, registry.clusterer(settings.clusterer))
        state = variant.train(context)
        _require(context.spent <= budget + 1, f"{name} spends {context.spent:g} of {budget}")
        first, second = (variant.start(context, state, task) for _ in range(2))
        _require(isinstance(first, torch.nn.Module), f"{name} must start from a torch.nn.Module")
        with torch.no_grad():
            before = context.losses([first], [task]), context.losses([second], [task])
        variant.adapt(context, [first], [task], 30, context.rate)
        with torch.no_grad():
            after = context.losses([first], [task]), context.losses([second], [task])
        _require(bool(before[0].isfinite()), f"{name} starts from a loss that is not finite")
        _require(bool(after[0] != before[0]), f"{name} starts from a network that does not train")
        _require(
            bool(after[1] == before[1]),
            f"{name} shares trained weights between tasks; return a copy from start()",
        )


def _check_kernel(family: Family, task: Task, backend: str) -> None:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        network = RoutedNetwork(family, clusters=2, width=7, input_depth=1, meta_depth=2).double()
    network.to("cuda" if backend == "cuda" else "cpu")
    results = []
    for each in (backend, "torch"):
        loss = PhysicsLoss(family, interior=50, boundary=13, backend=each)(network, task)
        gradients = torch.autograd.grad(loss, list(network.parameters()))
        results.append((loss.detach(), torch.cat([part.flatten() for part in gradients])))
    for what, fused, oracle in zip(("loss", "gradient"), *results, strict=True):
        error = float((fused - oracle).norm() / oracle.norm())
        _require(
            error <= _KERNEL_TOLERANCE,
            f"the {backend} kernel's {what} for {family.name} is {error:.1e} from autograd's",
        )


def _require(holds: bool, fault: str) -> None:
    if not holds:
        raise AssertionError(fault)
