"""The CUDA kernels on a real GPU."""

import copy

import pytest
import torch

import lampinn as lp
from kernel_cases import (
    CHECKS,
    Case,
    assert_close,
    check_adam,
    check_gradient,
    check_jacobian,
    check_residuals,
    random_case,
)
from lampinn.kernels import Kernel

pytestmark = pytest.mark.gpu
each_precision = pytest.mark.parametrize("dtype", [torch.float64, torch.float32], ids=str)


@each_precision
@pytest.mark.parametrize("seed", range(13))
def test_kernels_agree_with_autograd_by_hand(seed, dtype):
    for check in CHECKS:
        check(random_case(seed), "cuda", dtype)


@each_precision
@pytest.mark.parametrize("width", [20, 64, 136], ids=["resident", "staged", "direct"])
def test_each_placement_of_the_weights(width, dtype):
    """Small enough to run under compute-sanitizer."""
    sizes = {"width": width, "input_depth": 2, "meta_depth": 2, "clusters": 2}
    case = Case(3, lp.family("burgers"), counts=(70,), **sizes)
    for check in (check_residuals, check_gradient, check_adam, *[check_jacobian] * (width < 99)):
        check(case, "cuda", dtype)


@pytest.fixture(scope="module")
def large_case():
    sizes = {"width": 64, "input_depth": 2, "meta_depth": 3, "clusters": 3}
    return Case(0, lp.family("elasticity"), counts=(9_001,), **sizes)


@each_precision
def test_many_blocks_and_steps_match_the_cpu_and_repeat_exactly(large_case, dtype):
    def trajectory(backend, dtype):
        kernel, weights, bounds = large_case.bound(backend, dtype)
        rates = [1e-4] * len(large_case.shape.select())
        return kernel.adam(large_case.shape, weights, bounds, rates, [1.0] * 5)[0], weights

    first, second = trajectory("cuda", dtype), trajectory("cuda", dtype)
    for found, again, true in zip(first, second, trajectory("cpu", torch.float64), strict=True):
        assert torch.equal(found, again)
        assert_close(found, true, dtype)


def test_more_tasks_than_the_chip_runs_at_once():
    case = random_case(0)
    kernel, weights, bounds = case.bound("cuda", torch.float64)
    losses, gradient = kernel.gradient(case.shape, weights.repeat(1500, 1), bounds * 1500)
    assert_close(losses, case.truth[0].repeat(1500, 1), torch.float64)
    assert_close(gradient, case.truth[1].repeat(1500, 1), torch.float64)


def test_launches_follow_torchs_current_stream():
    case = random_case(0)
    kernel, weights, bounds = case.bound("cuda", torch.float64)
    kernel.gradient(case.shape, weights, bounds)
    late = torch.zeros_like(weights)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)  # a launch on another stream would overtake the copy
        late.copy_(weights)
        gradient = kernel.gradient(case.shape, late, bounds)[1].cpu()
    assert_close(gradient, case.truth[1], torch.float64)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("device", ["cuda", "cpu"])
def test_a_users_loop_gets_the_same_loss_on_every_backend(device):
    family = lp.family("burgers")
    network = lp.RoutedNetwork(family, width=24).double()
    results = {}
    for backend in ("torch", "cuda", "auto"):
        own = copy.deepcopy(network).to("cpu" if backend == "torch" else device)
        loss_fn = lp.PhysicsLoss(family, interior=20_000, boundary=100, backend=backend)
        loss = loss_fn(own, family.centre)
        loss.backward()
        assert loss_fn.backend == backend.replace("auto", "cuda")
        results[backend] = torch.cat(
            [loss.detach()[None], *(p.grad.flatten() for p in own.parameters())]
        )
    assert_close(results["cuda"], results["torch"], torch.float64)
    assert_close(results["auto"], results["torch"], torch.float64)


def test_auto_picks_the_gpu():
    assert Kernel(lp.family("burgers")).backend == "cuda"
