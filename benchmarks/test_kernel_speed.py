"""Each operation by each contender: checked against float64 autograd, then timed."""

from dataclasses import replace
from functools import lru_cache
from time import perf_counter

import numpy as np
import pytest
import torch

import workloads
from contenders import Lampinn, contender
from lampinn.kernels import Kernel
from ratios import AUTOGRAD, COMPILED, FUSED, ONE_THREAD

TOLERANCES = {"float64": 1e-10, "float32": 1e-4, "tf32": 3e-2}
# On the CPU no other layout of `Layout` was more than 2% faster; --layouts times any of them.
LAYOUTS = {"cpu": "transposed", "cuda": "stacked+batched,stacked"}


def pytest_generate_tests(metafunc):
    option = metafunc.config.getoption
    device, family = option("device"), option("family")
    if option("grid"):
        cases = workloads.grid_cases()
    elif device == "cuda":
        cases = workloads.gpu_cases(family or "elasticity")
    elif family:
        cases = workloads.family_cases(family)
    else:
        cases = workloads.standard_cases() + workloads.grid_cases()
    layouts = (option("layouts") or LAYOUTS[device]).split(",")
    peers = [f"{peer}/{layout}" for peer in COMPILED for layout in layouts]

    def names(size, operation):
        if device == "cuda":
            return [FUSED, *peers, *(f"{p}/tf32" for p in peers if size.precision == "float32")]
        return [
            FUSED,
            *([ONE_THREAD] if operation in ("gradient", "normal_equations") else []),
            *peers,
            *([] if size.on_grid else [AUTOGRAD]),
        ]

    runs = [(*case, name) for case in cases for name in names(*case)]
    metafunc.parametrize(("size", "operation", "name"), runs, ids=str)


@pytest.fixture(autouse=True)
def restored_settings():
    threads = torch.get_num_threads()
    yield
    torch.set_num_threads(threads)
    torch.set_float32_matmul_precision("highest")


def computed(workload, backend, operation):
    entrant = Lampinn(workload, backend, torch.float64, workloads.CHECKED_STEPS)
    return entrant.arrays(operation, getattr(entrant, operation)()())


def assert_agreement(found, truth, precision):
    for array, true in zip(found, truth, strict=True):
        assert np.isfinite(array).all()
        error = np.linalg.norm(array.reshape(true.shape) - true)
        assert error <= TOLERANCES[precision] * np.linalg.norm(true)


@lru_cache(maxsize=1)
def expected(workload, operation):
    if not workload.size.on_grid:
        return computed(workload, "torch", operation)
    # Autograd needs tens of gigabytes at the grid's far corner. On fewer points it vouches for
    # the fused float64 kernel, which every peer must then match.
    few = workloads.Workload(replace(workload.size, points=100), workload.device)
    assert_agreement(*(computed(few, name, operation) for name in (few.device, "torch")), "float64")
    return computed(workload, workload.device, operation)


def synchronised(call):
    def waiting():
        result = call()
        torch.cuda.synchronize()
        return result

    return waiting


def product_operations(workload):
    """Those that a gradient's matrix products really do, first layers left out."""
    layers, size = workload.shape.layers, workload.size
    firsts = {layer.branch: layer for layer in reversed(layers) if layer.branch is not None}
    products = sum(layer.fan_in * layer.fan_out for layer in layers if layer not in firsts.values())
    program = Kernel(workload.family, backend="torch").program
    rows = sum(
        (3 * code.jet.channels - 2 * max(0, code.jet.leaves - program.fields)) * len(points)
        for code, points in zip(program.terms, workload.points[0].values(), strict=True)
    )
    return 2 * products * rows * size.tasks


@pytest.mark.benchmark(min_rounds=3, max_time=1.0)
def test_speed(benchmark, results, device, size, operation, name):
    """The least time counts: a busy host only ever adds to it, and for seconds on end."""
    workload = workloads.workload(size, device)
    truth = expected(workload, operation)
    if name == ONE_THREAD:
        torch.set_num_threads(1)

    started = perf_counter()
    entrant = contender(name, workload)
    call = getattr(entrant, operation)()
    call = synchronised(call) if device == "cuda" else call
    result = call()
    first_call = perf_counter() - started

    precision = "tf32" if name.endswith("/tf32") else size.precision
    assert_agreement(entrant.arrays(operation, result), truth, precision)

    benchmark.group = f"{size} {operation}"
    benchmark.extra_info["first_call"] = first_call
    benchmark(call)
    if benchmark.enabled:
        steps = workload.steps if operation == "training" else 1
        results.add(size, operation, name, benchmark.stats["min"] / steps, first_call)
        if operation in ("gradient", "training"):
            results.operations[size, operation] = product_operations(workload)
