"""Other instruction sets, sanitizers, thread counts, and no compiler at all."""

import os
import platform
import shlex
import subprocess
import sys
import sysconfig
import warnings
from pathlib import Path

import numpy as np
import pybind11
import pytest
import torch

import lampinn as lp
from kernel_cases import TOLERANCES, Case, assert_close, check_gradient, check_jacobian, random_case
from lampinn.kernels import gram

CSRC = Path(__file__).resolve().parents[2] / "csrc"
COMPILER = shlex.split(os.environ.get("CXX") or "c++")
SANITIZERS = ("-fsanitize=address,undefined", "-fno-sanitize-recover=all")


@pytest.mark.parametrize(
    ("target", "feature", "seed", "dtype"),
    [
        ("x86-64-v3", "AVX2", 2, torch.float32),
        ("x86-64", "SSE2", 0, torch.float64),
        ("x86-64-v4", "AVX512_SKX", 2, torch.float32),
    ],
    ids=str,
)
def test_instruction_sets(monkeypatch, target, feature, seed, dtype):
    if not np._core._multiarray_umath.__cpu_features__.get(feature):
        pytest.skip(f"this processor has no {feature}")
    monkeypatch.setenv("LAMPINN_CXXFLAGS", f"-march={target}")
    for check in (check_gradient, check_jacobian):
        check(random_case(seed), "cpu", dtype)


# A new thread for each check gets scratch memory of just the size that its call asks for.
SANITIZED_RUN = """
import sys, torch
from concurrent.futures import ThreadPoolExecutor
import _runtime
sys.modules["lampinn.kernels._runtime"] = _runtime
from kernel_cases import CHECKS, Case, check_linearisation

torch.set_num_threads(2)
for width, depth in (1, 0), (13, 1):
    sizes = {"width": width, "input_depth": 1 + depth, "meta_depth": depth, "clusters": 2}
    case = Case(5, counts=(1, 25, 97), **sizes)
    for check in CHECKS:
        if check is not check_linearisation:  # it runs in torch
            with ThreadPoolExecutor(1) as thread:
                thread.submit(check, case, "cpu", getattr(torch, sys.argv[1])).result()
print("checked")
"""


def compiler_library(name):
    command = [*COMPILER, f"-print-file-name={name}"]
    path = subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    if platform.system() != "Linux" or not Path(path).is_absolute():
        pytest.skip(f"the compiler has no {name}")
    return path


@pytest.mark.parametrize("precision", ["float32", pytest.param("float64", marks=pytest.mark.slow)])
def test_sanitizers_find_nothing_in_the_kernels_or_the_runtime(tmp_path, precision):
    preloaded = " ".join(map(compiler_library, ("libasan.so", "libstdc++.so")))
    includes = (
        f"-I{path}" for path in (CSRC, pybind11.get_include(), sysconfig.get_path("include"))
    )
    options = "-std=c++17", "-shared", "-fPIC", "-pthread", *SANITIZERS, *includes
    source, runtime = CSRC / "runtime" / "module.cpp", tmp_path / "_runtime.so"
    subprocess.run([*COMPILER, *options, source, "-o", runtime], check=True)
    variables = {
        "LD_PRELOAD": preloaded,
        "ASAN_OPTIONS": "detect_leaks=0:malloc_context_size=0",  # Python frees little at exit
        "LAMPINN_CXXFLAGS": shlex.join(["-O1", *SANITIZERS]),
        "PYTHONPATH": os.pathsep.join([str(tmp_path), str(Path(__file__).parent)]),
    }
    command = [sys.executable, "-c", SANITIZED_RUN, precision]
    run = subprocess.run(
        command, env=os.environ | variables, capture_output=True, text=True, check=False
    )
    assert (run.returncode, run.stdout) == (0, "checked\n"), run.stderr


@pytest.fixture
def restored_threads():
    threads = torch.get_num_threads()
    yield
    torch.set_num_threads(threads)


def every_result(case, dtype, tasks):
    kernel, weights, bounds = case.bound("cpu", dtype)
    arguments = case.shape, weights[tasks], [bounds[task] for task in tasks]
    rates = [1e-3] * (len(case.shape.layers) + 1)
    residuals, transposed = kernel.jacobian(*arguments)
    results = [residuals, transposed, gram(transposed), *kernel.gradient(*arguments)]
    return [*results, kernel.adam(*arguments, rates, [1.0] * 3)[0], arguments[1]]


@pytest.mark.usefixtures("restored_threads")
@pytest.mark.parametrize("dtype", TOLERANCES, ids=str)
def test_results_depend_on_neither_the_threads_nor_the_batch(dtype):
    case = Case(0, counts=(613, 2500), width=7, input_depth=1, meta_depth=1)
    torch.set_num_threads(1)
    alone = every_result(case, dtype, [1])
    for threads, tasks in (1, [0, 1]), (2, [1]), (2, [0, 1]), (3, [0, 1]), (7, [0, 0, 1]):
        torch.set_num_threads(threads)
        for found, expected in zip(every_result(case, dtype, tasks), alone, strict=True):
            assert torch.equal(found[-1], expected[0])


@pytest.fixture(params=["missing", "failing"])
def no_compiler(request, tmp_path, monkeypatch):
    """The name of a compiler that does not exist, or that answers but builds nothing."""
    compiler = tmp_path / f"{request.param}-compiler"
    if request.param == "failing":
        compiler.write_text('#!/bin/sh\ncase "$*" in *-shared*) echo no linker; exit 1;; esac\n')
        compiler.chmod(0o755)
    monkeypatch.setenv("CXX", str(compiler))
    monkeypatch.setenv("LAMPINN_CACHE", str(tmp_path / "cache"))
    return compiler.name


def burgers_loss(backend):
    family = lp.family("burgers")
    torch.manual_seed(0)
    network = lp.RoutedNetwork(family, clusters=1, width=4).double()
    loss = lp.PhysicsLoss(family, interior=30, boundary=5, backend=backend)
    return loss(network, family.centre).detach(), loss.backend


def test_the_cpu_backend_without_a_compiler_fails_and_names_it(no_compiler):
    with pytest.raises(lp.BackendError, match=no_compiler):
        burgers_loss("cpu")


def test_auto_without_a_compiler_warns_once_and_falls_back(no_compiler):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        losses, backends = zip(burgers_loss("auto"), burgers_loss("auto"), strict=True)
    assert [no_compiler in str(warning.message) for warning in caught] == [True]
    assert backends == ("torch", "torch")
    assert_close(losses[0], burgers_loss("torch")[0], torch.float64)
