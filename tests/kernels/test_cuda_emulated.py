"""The CUDA source and its launch path, on the host."""

from functools import cache

import pytest
import torch

import lampinn as lp
from cuda_emulation import build, emulated_gpu
from kernel_cases import CHECKS, Case, assert_close
from lampinn.arrays import precision_of
from lampinn.kernels import Kernel
from lampinn.kernels.cuda.plan import plan_for

FEW_POINTS = (1, 7, 33, 70)
# Between them: each placement of the weights, both kinds of product, teams of one block and of
# several, and more tasks than blocks.
SETUPS = {
    0: (torch.float64, "resident", {"architecture": 90}),
    1: (torch.float32, "resident", {"architecture": 86, "multiprocessors": 2}),
    2: (torch.float32, "staged", {"architecture": 80, "shared_bytes": 60_000}),
    4: (torch.float64, "direct", {"architecture": 75, "shared_bytes": 32_000}),
}
MORE = {
    seed: (
        (torch.float32, torch.float64)[seed % 2],
        None,
        {"architecture": (90, 86)[seed // 2 % 2]},
    )
    for seed in range(5, 29)
}


@pytest.fixture
def use_gpu(monkeypatch):
    def use(gpu):
        monkeypatch.setattr("lampinn.kernels.cuda.device.open_device", lambda preferred: gpu)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        return gpu

    return use


@cache
def setup_of(seed):
    return Case(seed, counts=FEW_POINTS), emulated_gpu(**(SETUPS | MORE)[seed][2])


@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.__name__)
@pytest.mark.parametrize(
    "seed", [*SETUPS, *(pytest.param(s, marks=pytest.mark.slow) for s in MORE)]
)
def test_emulated_kernels_agree_with_autograd_by_hand(seed, check, use_gpu):
    (case, gpu), (dtype, placement, _) = setup_of(seed), (SETUPS | MORE)[seed]
    plan = plan_for(
        Kernel(case.family, case.terms).program, case.shape, precision_of(dtype), gpu.chip
    )
    assert placement in (None, plan.placement)
    use_gpu(gpu)
    check(case, "cuda", dtype)


def test_many_tasks_and_steps_take_one_launch(use_gpu):
    case, gpu = setup_of(0)
    use_gpu(gpu)
    kernel, weights, bounds = case.bound("cuda", torch.float64)
    gpu.driver.launches.clear()
    history, _ = kernel.adam(
        case.shape, weights, bounds, [1e-3] * len(case.shape.select()), [1] * 5
    )
    assert len(gpu.driver.launches) == 1
    assert (history[:, -1] < history[:, 0]).all()


def auto_gradient(case):
    kernel = Kernel(case.family, case.terms)
    bounds = [kernel.bind(*problem, {"condition": 7.0, "data": 0.3}) for problem in case.problems]
    return kernel, kernel.gradient(case.shape, case.weights, bounds)[1]


def test_auto_checks_a_kernel_once(use_gpu, monkeypatch, tmp_path):
    case, _ = setup_of(0)
    launches = []
    for _ in range(2):  # as two processes would
        gpu = use_gpu(emulated_gpu())
        monkeypatch.setattr(gpu, "driver_version", str(tmp_path))
        kernel, gradient = auto_gradient(case)
        assert kernel.backend == "cuda"
        assert_close(gradient, case.truth[1], torch.float64)
        launches.append(len(gpu.driver.launches))
    assert launches == [3, 1]


def test_auto_does_not_trust_a_wrong_kernel(use_gpu, monkeypatch, tmp_path):
    def miscompile(source, architecture):
        assert "return 2 * residual;" in source
        return build(
            source.replace("return 2 * residual;", "return 2.01 * residual;"), architecture
        )

    case, _ = setup_of(0)
    monkeypatch.setattr(use_gpu(emulated_gpu(build=miscompile)), "driver_version", str(tmp_path))
    with pytest.warns(RuntimeWarning, match="differs from autograd"):
        kernel, gradient = auto_gradient(case)
    assert kernel.backend == "torch"
    assert_close(gradient, case.truth[1], torch.float64)


def test_a_shape_beyond_the_chip_is_refused_with_the_limit(use_gpu):
    use_gpu(emulated_gpu())
    case = Case(0, counts=(2,), width=1000, input_depth=1, meta_depth=0)
    kernel, weights, bounds = case.bound("cuda", torch.float64)
    with pytest.raises(lp.BackendError, match=r"width 1000.*limit on the emulated GPU is 232,448"):
        kernel.gradient(case.shape, weights, bounds)


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_cuda_by_name_fails_without_a_gpu():
    with pytest.raises(lp.BackendError, match="CUDA backend cannot run here"):
        Kernel(setup_of(0)[0].family, backend="cuda")
