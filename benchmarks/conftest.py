import ctypes
import os
import platform

import pytest
import torch

import lampinn as lp
from ratios import Results

# JAX would otherwise take most of the GPU's memory from torch when it starts.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

RESULTS = pytest.StashKey[Results]()
M_TRIM_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX = -1, -4, -8


def pytest_addoption(parser):
    group = parser.getgroup("lampinn")
    group.addoption("--device", choices=("cpu", "cuda"), default="cpu")
    group.addoption("--family", help="time this installed family's kernels")
    group.addoption("--grid", action="store_true", help="time the kernels on the grid alone")
    group.addoption("--layouts", help="for the peers, as in plain,stacked+batched+transposed")


def pytest_configure(config):
    if config.getoption("device") == "cuda" and not torch.cuda.is_available():
        raise pytest.UsageError("--device cuda: torch sees no GPU")
    if family := config.getoption("family"):
        try:
            lp.family(family)
        except lp.InputError as error:
            raise pytest.UsageError(f"--family: {error}") from None
    config.stash[RESULTS] = Results()
    # JAX uses every core that the process may, so torch and lampinn do too; taskset sets fewer.
    cores = os.sched_getaffinity(0) if platform.system() == "Linux" else range(os.cpu_count())
    torch.set_num_threads(len(cores))
    if platform.libc_ver()[0] == "glibc":
        # Keeping freed memory spares the peers the page faults of their large temporaries.
        libc = ctypes.CDLL(None)
        for option, value in (M_MMAP_MAX, 0), (M_ARENA_MAX, 1), (M_TRIM_THRESHOLD, 2**31 - 1):
            libc.mallopt(option, value)


def pytest_collection_modifyitems(config, items):
    """--family and --grid choose problems for the kernels; the other benchmarks have their own."""
    if config.getoption("family") or config.getoption("grid"):
        kept = [item for item in items if item.originalname in ("test_speed", "test_gemm_rate")]
        config.hook.pytest_deselected(items=[item for item in items if item not in kept])
        items[:] = kept


@pytest.fixture(scope="session")
def device(pytestconfig):
    return pytestconfig.getoption("device")


@pytest.fixture(scope="session")
def results(pytestconfig):
    """What the closing table is made from."""
    return pytestconfig.stash[RESULTS]


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter, config):
    if lines := config.stash[RESULTS].report():
        terminalreporter.section("lampinn beside its peers")
        terminalreporter.write_line("\n".join(lines))
