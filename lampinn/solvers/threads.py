"""Where the solver's arithmetic runs, so that no result depends on the number of cores."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

import numpy as np
import scipy.linalg  # noqa: F401  Its BLAS must be loaded for the controller to find it.
from threadpoolctl import ThreadpoolController

from lampinn.kernels.threads import one_thread, thread_count

Result = TypeVar("Result")


class _SerialBlas:
    """Holds the process's BLAS libraries to one thread, for as long as any solve runs."""

    def __init__(self) -> None:
        self._libraries = ThreadpoolController().select(user_api="blas")
        self._lock, self._solves, self._limit = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._solves:
                self._limit.enter_context(self._libraries.limit(limits=1))
            self._solves += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._solves -= 1
            if not self._solves:
                self._limit.close()


_SERIAL_BLAS = _SerialBlas()
_abandoned: ContextVar[threading.Event | None] = ContextVar("abandoned", default=None)


@contextmanager
def solving() -> Iterator[None]:
    """Only the kernels use the cores: BLAS rounds by its thread count, and its idle threads spin.

    Overflow is silent, since a trial step may leave the reals and is then refused.
    """
    with _SERIAL_BLAS, np.errstate(all="ignore"):
        yield


def on_one_thread(function: Callable[..., Result], *arguments: Any) -> Result:
    with solving(), one_thread():
        return function(*arguments)


@contextmanager
def pool() -> Iterator[ThreadPoolExecutor]:
    """A worker for each core. On leaving, as by Ctrl-C, their work is dropped."""
    abandoned = threading.Event()
    executor = ThreadPoolExecutor(thread_count(), initializer=_abandoned.set, initargs=(abandoned,))
    try:
        yield executor
    finally:
        abandoned.set()
        executor.shutdown(cancel_futures=True)


def stop_if_abandoned() -> None:
    if (abandoned := _abandoned.get()) and abandoned.is_set():
        raise CancelledError
