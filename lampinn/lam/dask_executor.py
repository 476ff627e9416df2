"""Runs pieces of work on Dask workers, which need no shared disk and no family's plugin."""

import io
import json
import logging
import os
import pickle
import shutil
import signal
import sys
import threading
import uuid
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cached_property, lru_cache, partial
from multiprocessing import resource_tracker
from typing import Any

import cloudpickle
import dask.config
import distributed

from lampinn.arrays import as_array, is_tensor
from lampinn.errors import BackendError, InputError
from lampinn.lam.checkpoints import restored_tensor
from lampinn.lam.work import Arguments, Pending
from lampinn.problem.family import Family
from lampinn.problem.serialise import family_from_json, family_to_json
from lampinn.solvers.threads import on_one_thread

WAIT_FOR_WORKERS_SECONDS = 120
# Results are taken in order, so a worker needs a queue to stay busy behind one slow piece.
PIECES_PER_WORKER = 4

_TRIMMING = "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_"
_one_piece_at_a_time = threading.Lock()


class DaskExecutor:
    def __init__(self, client: distributed.Client, cleanup: ExitStack) -> None:
        self._client = client
        self._cleanup = cleanup

    @property
    def capacity(self) -> int:
        return PIECES_PER_WORKER * max(1, len(self._client.nthreads()))

    def starter(self, function: Callable[..., Any], shared: Arguments) -> Callable[..., Pending]:
        # A worker plugin, unlike scattered data, outlives a worker and reaches those that join.
        name = f"lampinn-{uuid.uuid4().hex}"
        self._client.register_plugin(_Shared(_pickled(partial(function, *shared))), name=name)
        self._cleanup.callback(self._client.unregister_worker_plugin, name)

        def start(*arguments: Any) -> Pending:
            future = self._client.submit(_run_piece, name, _pickled(arguments), pure=False)
            return partial(_result, future)

        return start


@contextmanager
def dask_executor(workers: int | None, scheduler: str | None) -> Iterator[DaskExecutor]:
    """An executor on this many new local processes, or on the scheduler at this address."""
    with ExitStack() as cleanup:
        address = _start_local_cluster(workers, cleanup) if workers else scheduler
        try:
            client = cleanup.enter_context(distributed.Client(address, set_as_default=False))
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot reach a Dask scheduler at {address}: {error}") from error
        try:
            client.wait_for_workers(1, timeout=WAIT_FOR_WORKERS_SECONDS)
        except TimeoutError as error:
            raise InputError(f"The Dask scheduler at {address} has no workers.") from error
        yield DaskExecutor(client, cleanup)


def worker_environments(workers: int, gpus: int, visible: str | None) -> list[dict[str, str]]:
    """Deals out the GPUs that this process sees, one to each worker."""
    if not gpus:
        return [{} for _ in range(workers)]
    devices = visible.split(",") if visible else [str(index) for index in range(gpus)]
    return [{"CUDA_VISIBLE_DEVICES": devices[worker % gpus]} for worker in range(workers)]


def _start_local_cluster(workers: int, cleanup: ExitStack) -> distributed.SpecCluster:
    """Ctrl-C reaches every process of the terminal, but the caller is to close the workers.

    So they start from a thread that is deaf to it, which they inherit.
    """
    resource_tracker.ensure_running()  # Starting it later would undo that.
    # Under Dask's own setting the system hands out every array anew, which doubles a solve's time.
    cleanup.enter_context(dask.config.set({_TRIMMING: None}))
    with ThreadPoolExecutor(
        1, "", signal.pthread_sigmask, (signal.SIG_BLOCK, {signal.SIGINT})
    ) as deaf:
        return deaf.submit(lambda: cleanup.enter_context(_local_cluster(workers))).result()


def _local_cluster(workers: int) -> distributed.SpecCluster:
    loopback = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
    worker = loopback | {"nthreads": 1, "memory_limit": 0, "silence_logs": logging.CRITICAL}
    environments = worker_environments(
        workers, _gpu_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    )
    return distributed.SpecCluster(
        scheduler={"cls": distributed.Scheduler, "options": loopback | {"port": 0}},
        workers={
            index: {"cls": distributed.Nanny, "options": worker | {"env": environment}}
            for index, environment in enumerate(environments)
        },
        silence_logs=logging.CRITICAL,
    )


def _gpu_count() -> int:
    if not shutil.which("nvidia-smi"):  # which spares most machines the import
        return 0
    import torch

    return torch.cuda.device_count()


class _Shared(distributed.WorkerPlugin):
    """A function and the arguments common to its pieces, unpacked once on each worker."""

    def __init__(self, pickled: bytes) -> None:
        self.pickled = pickled

    @cached_property
    def function(self) -> Callable[..., Any]:
        return pickle.loads(self.pickled)


def _run_piece(name: str, arguments: bytes) -> bytes:
    with _one_piece_at_a_time:
        # Sums round by the thread count, and results must not. torch may be imported now or later.
        os.environ.update(OMP_NUM_THREADS="1", MKL_NUM_THREADS="1")
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(1)
        shared: Any = distributed.get_worker().plugins[name]
        with warnings.catch_warnings(record=True) as caught:
            result = on_one_thread(shared.function, *pickle.loads(arguments))
        return _pickled((result, [warning.message for warning in caught]))


def _result(future: distributed.Future) -> Any:
    try:
        result, caught = pickle.loads(future.result())
    except distributed.KilledWorker as error:
        raise BackendError(
            "One piece of work ended every worker that took it, perhaps for lack of memory."
        ) from error
    except distributed.CancelledError as error:
        raise BackendError(f"The Dask scheduler dropped the work: {error}") from error
    for warning in caught:
        warnings.warn(warning, stacklevel=2)
    return result


class _Pickler(cloudpickle.Pickler):
    """Sends a family as data, without its plugin's functions, and a tensor without its GPU."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Family):
            return _family, (json.dumps(family_to_json(value)),)
        if is_tensor(value) and type(value).__name__ == "Tensor" and not value.requires_grad:
            return restored_tensor, (as_array(value), value.device.type)
        return super().reducer_override(value)


@lru_cache(maxsize=8)
def _family(text: str) -> Family:
    return family_from_json(json.loads(text))


def _pickled(value: Any) -> bytes:
    buffer = io.BytesIO()
    _Pickler(buffer).dump(value)
    return buffer.getvalue()
