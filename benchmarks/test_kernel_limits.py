"""The hardware's rate of matrix products, the time of a cold build, and memory against points."""

import ctypes
import multiprocessing
import platform
import re
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from time import perf_counter

import numpy as np
import pytest
import torch

from contenders import Lampinn
from workloads import AUTHORS, SMALL, Workload


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


@pytest.fixture
def on_cpu(device):
    if device != "cpu":
        pytest.skip("measures the CPU kernels")


@pytest.mark.benchmark(group="GEMM", max_time=0.5)
@pytest.mark.parametrize("precision", ["float32", "float64"])
@pytest.mark.parametrize("library", ["torch", "numpy"])
def test_gemm_rate(benchmark, results, device, library, precision):
    """The libraries bring different BLAS builds, and the faster one counts."""
    if device == "cuda" and library == "numpy":
        pytest.skip("NumPy has no GPU")
    side = 8192 if device == "cuda" else 1536
    matrices = torch.randn(2, side, side, dtype=getattr(torch, precision), device=device)
    left, right = matrices.numpy() if library == "numpy" else matrices
    corner = benchmark(lambda: float((left @ right)[0, 0]))  # reading it waits for the GPU
    assert corner == pytest.approx(float(left[0] @ right[:, 0]), abs=1e-2)
    if benchmark.enabled:
        rate = 2 * side**3 / benchmark.stats["min"]
        results.gemm_rates[precision] = max(rate, results.gemm_rates.get(precision, 0))


def first_gradient_seconds(size):
    workload = Workload(size, "cpu")
    started = perf_counter()
    losses, _ = Lampinn(workload).gradient()()
    assert np.isfinite(losses).all()
    return perf_counter() - started


@pytest.mark.usefixtures("on_cpu")
def test_cold_build(results, tmp_path, monkeypatch):
    monkeypatch.setenv("LAMPINN_CACHE", str(tmp_path))
    cold, warm = (in_new_process(first_gradient_seconds, AUTHORS) for _ in range(2))
    results.notes.append(f"first gradient of {AUTHORS}: {cold:.1f} s cold, {warm:.1f} s cached")


def status_bytes(name):
    return 1024 * int(re.search(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def gradient_bytes(backend, counts):
    """How far a gradient raises the resident memory above that of the bound points."""
    Lampinn(Workload(SMALL, "cpu"), backend).gradient()()
    rises = {}
    for count in counts:
        call = Lampinn(Workload(replace(SMALL, points=count), "cpu"), backend).gradient()
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        before = status_bytes("VmRSS")
        call()
        rises[count] = status_bytes("VmHWM") - before
    return rises


@pytest.mark.usefixtures("on_cpu")
@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="reads Linux's memory counters")
@pytest.mark.parametrize(
    ("backend", "counts"), [("cpu", (2_500, 50_000, 1_000_000)), ("torch", (2_500, 50_000))]
)
def test_memory(results, backend, counts):
    rises = in_new_process(gradient_bytes, backend, counts)
    figures = ", ".join(f"{rise / 2**20:.1f} MiB at {count:,}" for count, rise in rises.items())
    results.notes.append(f"a gradient's memory beyond the points, {backend} backend: {figures}")
    if backend == "cpu":
        assert max(rises.values()) < 8 * 2**20
