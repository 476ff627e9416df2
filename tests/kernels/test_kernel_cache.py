"""Faults of the build cache. Each job runs in a new process, which has loaded no kernel yet."""

import multiprocessing
import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from types import SimpleNamespace

import pytest
import torch

import lampinn as lp
from kernel_cases import Case, check_gradient

PATIENCE = 60  # seconds before a process counts as hung
FORKSERVER = multiprocessing.get_context("forkserver")
FORKSERVER.set_forkserver_preload(["lampinn.kernels.kernel", "lampinn.problem.scaling", "pytest"])

# Notes each build, can pose as another processor, and can kill its caller half-way. To save time
# it compiles each source once. The arguments end in SOURCE -o LIBRARY.
COMPILER = """#!/usr/bin/env bash
[[ " $* " == *" -shared "* ]] || exec {real} "$@" ${{PROCESSOR:+-D$PROCESSOR}}
library=${{@: -1}} kept="{log}-$(cksum < "${{@: -3:1}}")"
[[ -e $kept ]] || {{ {real} "$@" -O0 && cp "$library" "$kept"; }} || exit
echo built >> "{log}"
head -c 900 "$kept" > "$library"
[[ -z $VICTIM ]] || exec kill -9 "$VICTIM"
sleep 0.2
cp "$kept" "$library"
"""


@cache
def problem():
    case = Case(0, lp.family("burgers"), (400,), width=4, input_depth=1, meta_depth=1, clusters=1)
    # On one thread, as torch itself hangs in a forked child once it has used more.
    torch.set_num_threads(1)
    assert case.truth
    torch.set_num_threads(2)
    return case


def compute():
    check_gradient(problem(), "cpu", torch.float64)


def die_while_building():
    os.environ["VICTIM"] = str(os.getpid())
    compute()


def compute_in_threads():
    problem()
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda _: compute(), range(12)))


def compute_before_and_after_fork():
    compute()
    assert exit_codes([compute] * 2, {}, multiprocessing.get_context("fork")) == [0, 0]
    compute()


def with_variables(job, variables):
    os.environ.update(variables)
    job()


def exit_codes(jobs, variables, context=FORKSERVER):
    processes = [context.Process(target=with_variables, args=(job, variables)) for job in jobs]
    for process in processes:
        process.start()
    for process in processes:
        process.join(PATIENCE)
        process.kill()
    return [process.exitcode for process in processes]


def machine_in(folder):
    kernels, log, compiler = folder / "cache", folder / "builds", folder / "compiler"
    log.touch()
    compiler.write_text(COMPILER.format(real=os.environ.get("CXX") or "c++", log=log))
    compiler.chmod(0o755)
    settings = {"CXX": str(compiler), "LAMPINN_CACHE": str(kernels), "TMPDIR": str(folder)}

    def run(*jobs, context=FORKSERVER, **variables):
        """Runs jobs side by side, and counts the libraries that they built."""
        log.write_text("")
        codes = exit_codes(jobs, settings | variables, context)
        assert codes == [-signal.SIGKILL if job is die_while_building else 0 for job in jobs]
        return len(log.read_text().splitlines())

    return SimpleNamespace(cache=kernels, run=run)


@pytest.fixture(scope="module")
def first_use(tmp_path_factory):
    folder = tmp_path_factory.mktemp("machine")
    machine = machine_in(folder)
    machine.libraries = machine.run(compute)
    assert machine.libraries > 0
    return machine, machine.cache.rename(folder / "filled")


@pytest.fixture
def cold(first_use):
    machine, _ = first_use
    yield machine
    shutil.rmtree(machine.cache, ignore_errors=True)


@pytest.fixture
def warm(cold, first_use):
    shutil.copytree(first_use[1], cold.cache)
    return cold


def test_eight_processes_build_one_kernel_at_once(cold):
    assert cold.run(*[compute] * 8) >= cold.libraries
    assert cold.run(compute) == 0


def test_threads_build_and_run_one_kernel_at_once(cold):
    assert cold.run(compute_in_threads) == cold.libraries


def test_a_killed_build_does_not_hinder_the_next(cold):
    assert cold.run(die_while_building) > 0
    assert cold.run(compute) > 0


def replace_with_folder(path):
    path.unlink()
    path.mkdir()


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def leave_half_written(path):
    os.truncate(path, path.stat().st_size // 2)
    path.rename(path.with_name(f"draft-{path.name}"))


@pytest.mark.parametrize("damage", [lambda p: os.truncate(p, 900), flip_a_bit, leave_half_written])
def test_a_damaged_cache_is_repaired(warm, damage):
    for library in list(warm.cache.rglob("*.so")):
        damage(library)
    assert warm.run(compute) == warm.libraries
    assert warm.run(compute) == 0


def test_a_cache_that_cannot_be_repaired_is_passed_over(warm):
    for library in list(warm.cache.rglob("*.so")):
        replace_with_folder(library)
    assert warm.run(compute) == warm.libraries


def test_a_filled_cache_is_only_read(warm):
    def times():
        return {path: path.stat().st_mtime_ns for path in (warm.cache, *warm.cache.rglob("*"))}

    before = times()
    assert warm.run(compute) == 0
    assert times() == before


def test_a_cache_that_cannot_be_written_is_passed_over(cold, tmp_path):
    (tmp_path / "file").touch()  # not even root can make a folder beneath a file
    assert cold.run(compute, LAMPINN_CACHE=str(tmp_path / "file" / "cache")) == cold.libraries


def test_different_processors_share_a_cache_but_no_library(warm):
    assert warm.run(compute, PROCESSOR="ANOTHER_INSTRUCTION_SET") == warm.libraries
    assert warm.run(compute, PROCESSOR="ANOTHER_INSTRUCTION_SET") == 0
    assert warm.run(compute) == 0


def test_forked_children_of_a_threaded_run(warm):
    assert warm.run(compute_before_and_after_fork) == 0


def test_a_spawned_process_finds_the_same_kernel(warm):
    assert warm.run(compute, context=multiprocessing.get_context("spawn")) == 0
