"""Every built-in family compiles to machine code, which needs no GPU."""

import re

import pytest
import torch

import lampinn as lp
from lampinn.arrays import precision_of
from lampinn.kernels import Kernel
from lampinn.kernels.cuda import nvrtc
from lampinn.kernels.cuda.plan import Chip, plan_for
from lampinn.network import Shape

CHIPS = [Chip("A100", 80, 108, 163 * 1024), Chip("H100", 90, 132, 227 * 1024)]
FAMILIES = ["burgers", "elasticity", "helmholtz", "helmholtz-3d", "plate-with-hole"]
# As the paper's preset trains, and as the default solver works.
KERNELS = {
    "train": (torch.float32, (32, 2, 3, 3)),
    "jacobian": (torch.float64, (16, 1, 2, 3)),
    "evaluate": (torch.float64, (16, 1, 2, 3)),
}


@pytest.mark.parametrize("kind", KERNELS)
@pytest.mark.parametrize("chip", CHIPS, ids=lambda chip: f"sm_{chip.architecture}")
@pytest.mark.parametrize("name", FAMILIES)
def test_kernels_compile(name, chip, kind, record_property):
    family, (dtype, sizes) = lp.family(name), KERNELS[kind]
    plan = plan_for(
        Kernel(family, backend="torch").program, Shape.of(family, *sizes), precision_of(dtype), chip
    )
    cubin, report = nvrtc.build(plan.source(kind), chip.architecture)
    registers = int(re.search(r"Used (\d+) registers", report)[1])
    spills = int(re.search(r"(\d+) bytes spill stores", report)[1])
    record_property(
        "cuda",
        f"{name:16} {kind:9} sm_{chip.architecture} {plan.threads:4} threads "
        f"{registers:4} registers {plan.shared_bytes:7} B shared {spills:5} B spilled",
    )
    assert cubin.startswith(b"\x7fELF")
    assert f"for 'sm_{chip.architecture}'" in report
    assert registers * plan.threads <= 65_536
    assert plan.shared_bytes <= chip.shared_bytes


def test_a_failed_build_gives_the_log_and_keeps_the_source(tmp_path, monkeypatch):
    monkeypatch.setenv("LAMPINN_CACHE", str(tmp_path))
    with pytest.raises(lp.BackendError, match=r"(?s)nonsense.*source: "):
        nvrtc.compiled("nonsense;", 90)
    assert [path.read_text() for path in tmp_path.rglob("*.cu")] == ["nonsense;"]
