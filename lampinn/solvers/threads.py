"""Independent tasks on every core, one thread each, so that no result depends on their number."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

import torch

Result = TypeVar("Result")


def on_one_thread(function: Callable[..., Result], *arguments: Any) -> Result:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        return function(*arguments)
    finally:
        torch.set_num_threads(threads)


@contextmanager
def pool() -> Iterator[ThreadPoolExecutor]:
    """As many workers as torch has threads. Work that has not begun is dropped on leaving."""
    threads = torch.get_num_threads()
    executor = ThreadPoolExecutor(threads)
    try:
        yield executor
    finally:
        executor.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)  # the default for new threads, which the workers changed
