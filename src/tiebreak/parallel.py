"""Spreads work that is mostly Python over the cores."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

Item = TypeVar("Item")
Result = TypeVar("Result")
_work: list[Callable[[Any], Any]] = []


def cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def map_in_forks(work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """`map`, in forked processes, which share the inputs without copying them. Only results are pickled.

    A fork is safe only on Linux, and while no other thread could hold a lock. Otherwise the work is done here.
    Either way each item gets one thread, so the results are the same.
    """
    workers, is_alone = min(cores(), len(items)), threading.active_count() == 1
    with threadpool_limits(1):
        if workers < 2 or sys.platform != "linux" or not is_alone or multiprocessing.current_process().daemon:
            yield from map(work, items)
            return
        pool = ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _start, (work,))
        try:
            yield from pool.map(_run, items)
        finally:
            pool.shutdown(cancel_futures=True)


def _start(work: Callable[[Any], Any]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends a worker at once, and without a traceback of its own.
    _work.append(work)


def _run(item: Any) -> Any:
    return _work[-1](item)
