"""The default solver beside other starts, scikit-fem and DeepXDE. Each asserts its accuracy."""

import time
from bisect import bisect_left
from dataclasses import replace
from functools import cache, partial
from statistics import median

import numpy as np
import pytest
import torch
from lampinn_plugins.families._plate_elements import SolvedPlate

import lampinn as lp
from lampinn.problem.design import random_tasks
from lampinn.solvers.modules import Module, Modules, nearest_first
from lampinn.solvers.newton import NewtonSolver
from lampinn.solvers.scoring import relative_l2, score, score_against, scoring_points
from lampinn.solvers.windows import Networks

SHOCK = {"alpha": 1.0, "nu": 0.01 / np.pi, "A": 1.0}


def timed(function, *arguments, clock=time.perf_counter):
    began = clock()
    return function(*arguments), clock() - began


@cache
def trained(name, device, clusters=0):
    """The model after its first solve, and the seconds that training took."""
    model, seconds = timed(lambda: lp.train(name, backend=device, clusters=clusters))
    model.solve(model.family.centre)
    return model, seconds


def median_seconds(solver_for, tasks):
    found = [timed(solver_for(task).solve, task) for task in tasks]
    assert all(score(solution, solution.family)[1] <= 1e-4 for solution, _ in found)
    return median(seconds for _, seconds in found)


@pytest.mark.parametrize("name", ["elasticity", "helmholtz", "burgers"])
def test_what_the_learning_buys(name, device, results):
    model, training = trained(name, device)
    family, modules = model.family, model.modules

    def among(members):
        return NewtonSolver(family, replace(modules, members=tuple(members), bases=()), device)

    shape = modules.members[0].networks[0].shape
    weights = shape.initial(np.random.default_rng(0), frequency=4)
    untrained = Module(family.centre, (1.0,), (Networks(shape, weights[None]),))
    routed, unlearned = among(modules.members[:1]), among([untrained])
    starts = {
        "the nearest module": lambda task: among(nearest_first(family, modules.members, task)[:1]),
        "the routed reference": lambda task: routed,
        "untrained features": lambda task: unlearned,
        "cold": lambda task: NewtonSolver(family, Modules(), device),
    }
    warm = median_seconds(lambda task: model.newton, family.benchmark)
    tasks = family.benchmark if name == "burgers" else family.benchmark[1::2]  # which are alike
    seconds = {key: median_seconds(start, tasks) for key, start in starts.items()}
    results.notes.append(
        f"{name}: training {training:.0f} s, {len(modules.members)} modules, {modules.recipe}, "
        f"{len(modules.bases)} bases; "
        f"a task {warm:.3g} s, from {', '.join(f'{k} {s:.3g} s' for k, s in seconds.items())}; "
        f"training pays after {training / (seconds['cold'] - warm):.0f} designs"
    )


@pytest.mark.parametrize("name", ["elasticity", "helmholtz", "burgers"])
def test_without_clusters_or_routing(name, device, results):
    model, training = trained(name, device, clusters=1)
    warm = median_seconds(lambda task: model.newton, model.family.benchmark)
    results.notes.append(f"{name}, unrouted: training {training:.0f} s, a task {warm:.3g} s")


@pytest.mark.parametrize(
    ("name", "designs"), [("elasticity", 1000), ("plate-with-hole", 100), ("burgers", 100)]
)
def test_a_table(name, designs, device, results):
    model, _ = trained(name, device)
    solutions, seconds = timed(model.solve_many, random_tasks(model.family, designs, seed=1))
    assert sum(each.status == "converged" for each in solutions) >= 0.95 * designs
    results.notes.append(
        f"{name}: {seconds / designs * 1e3:.3g} ms a design in a table of {designs}"
    )


def coarsest_mesh(task, error, points, reference):
    """The fewest quadratic cells a side that bring the displacement within this error."""
    loads = task["E"], task["f"], task.get("k", 5)

    def suffices(cells):
        found = SolvedPlate(task.get("r", 0), cells).displacement(*loads, points)
        return relative_l2(dict(zip("uv", found, strict=True)), reference) <= error

    return 2 * bisect_left(range(30), True, lo=1, key=lambda half: suffices(2 * half))


@pytest.mark.parametrize("name", ["elasticity", "plate-with-hole"])
def test_beside_finite_elements(name, device, results):
    """A new design: for them new nodes, assembly and a solve, on the coarsest mesh that will do.

    They keep their grid and loads, and we our tables. They are told their error; we estimate ours.
    """
    model, _ = trained(name, device)
    family = model.family
    for task in random_tasks(family, 20, seed=2):
        model.solve(task, tol=1e-3)
    rows = {1e-3: [], 1e-4: []}
    for task in family.benchmark:
        points = {x: values[:1000] for x, values in scoring_points(family, task).items()}
        radius, loads = task.get("r", 0), (task["E"], task["f"], task.get("k", 5))
        fine = SolvedPlate(radius, 80).displacement(*loads, points)
        reference = dict(zip("uv", fine, strict=True))
        for tol, found in rows.items():
            solution, ours = timed(partial(model.solve, tol=tol), task)
            error = score_against(solution, points, reference)[1]
            assert error <= tol
            meshes = [coarsest_mesh(task, each, points, reference) for each in (tol, error)]
            theirs = [min(timed(SolvedPlate, radius, n)[1] for _ in range(2)) for n in meshes]
            found.append([ours * 1e3, error, *meshes, *np.multiply(theirs, 1e3)])
    for tol, found in rows.items():
        ours, error, few, many, quick, slow = np.median(found, axis=0)
        results.notes.append(
            f"{name}, tol={tol:g}: {ours:.3g} ms (at most {np.max(found, axis=0)[0]:.3g}) "
            f"to an error of {error:.1e}; scikit-fem "
            f"{quick:.3g} ms to the tolerance ({few:.0f} cells a side), "
            f"{slow:.3g} ms to that error ({many:.0f})"
        )


def deepxde_shock(dde):
    """DeepXDE's own Burgers example, in float64."""
    dde.config.set_default_float("float64")
    dde.config.set_random_seed(0)

    def equation(xt, u):
        u_x, u_t = (dde.grad.jacobian(u, xt, j=axis) for axis in (0, 1))
        return u_t + u * u_x - SHOCK["nu"] * dde.grad.hessian(u, xt, i=0, j=0)

    domain = dde.geometry.GeometryXTime(dde.geometry.Interval(-1, 1), dde.geometry.TimeDomain(0, 1))
    conditions = [
        dde.icbc.DirichletBC(domain, lambda xt: 0, lambda _, on: on),
        dde.icbc.IC(domain, lambda xt: -np.sin(np.pi * xt[:, :1]), lambda _, on: on),
    ]
    counts = {"num_domain": 2540, "num_boundary": 80, "num_initial": 160}
    network = dde.nn.FNN([2, 20, 20, 20, 1], "tanh", "Glorot normal")
    model = dde.Model(dde.data.TimePDE(domain, equation, conditions, **counts), network)
    model.compile("adam", lr=1e-3)
    model.train(iterations=15_000)
    model.compile("L-BFGS")
    model.train()
    return model


@pytest.mark.slow
def test_beside_deepxde(results, monkeypatch):
    """One core each, in CPU seconds."""
    monkeypatch.setenv("DDE_BACKEND", "pytorch")
    dde, threads = pytest.importorskip("deepxde"), torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        model, training = timed(lambda: lp.train("burgers", backend="cpu"), clock=time.process_time)
        solution, ours = timed(model.solve, SHOCK, clock=time.process_time)
        peer, theirs = timed(deepxde_shock, dde, clock=time.process_time)
    finally:
        torch.set_num_threads(threads)
        torch.set_default_dtype(torch.float32)
    points = scoring_points(model.family, SHOCK)
    reference = model.family.reference_values(SHOCK, points)
    error = score_against(solution, points, reference)[1]
    found = peer.predict(np.column_stack([points["x"], points["t"]]))[:, 0]
    peer_error = relative_l2({"u": found}, reference)
    assert error < peer_error
    results.notes.append(
        f"the shock: {ours:.2f} s to {error:.1e} after {training:.0f} s of training; "
        f"DeepXDE {theirs:.0f} s to {peer_error:.1e}"
    )
