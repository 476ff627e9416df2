import pytest
import torch

from kernel_cases import CHECKS, random_case, small_case

SEEDS = [*range(8), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(8, 60))]
each_check = pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.__name__)


@each_check
@pytest.mark.parametrize("dtype", [torch.float64, torch.float32], ids=["float64", "float32"])
@pytest.mark.parametrize("seed", SEEDS)
def test_fused_kernels_agree_with_autograd_by_hand(seed, dtype, check):
    check(random_case(seed), "cpu", dtype)


@each_check
@pytest.mark.parametrize("seed", [0, 2, 3])
def test_torch_backend_agrees_with_autograd_by_hand(seed, check):
    check(small_case(seed), "torch", torch.float64)
