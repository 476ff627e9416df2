"""How many threads a fused call takes on the CPU."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_alone: ContextVar[bool] = ContextVar("alone", default=False)


def thread_count() -> int:
    """As many as torch has or, until it is imported, as `OMP_NUM_THREADS` or the cores allow."""
    if _alone.get():
        return 1
    if torch_count := getattr(sys.modules.get("torch"), "get_num_threads", None):
        return torch_count()
    if (asked := os.environ.get("OMP_NUM_THREADS", "")).isdecimal():
        return max(1, int(asked))
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


@contextmanager
def one_thread() -> Iterator[None]:
    """For the calling thread alone, while others do work of their own."""
    token = _alone.set(True)
    try:
        yield
    finally:
        _alone.reset(token)
