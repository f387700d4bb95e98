"""Divides work into batches, and spreads what is mostly Python over the cores."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

MOST_WORKERS = 8
"""A container may see all its host's cores and memory, and have the use of few."""
_work: list[Callable[[Any], Any]] = []


def batched(items: Iterable[Item], size: int, load: Callable[[Item], float] = lambda _: 0) -> Iterator[list[Item]]:
    """At most `size` items a batch. A batch also ends once its items' loads add up to 1."""
    batch, total = list[Item](), 0.0
    for item in items:
        batch.append(item)
        total += load(item)
        if len(batch) >= size or total >= 1:
            yield batch
            batch, total = [], 0
    if batch:
        yield batch


def _workers() -> int:
    """A fork is safe only on Linux, and while no other thread could hold a lock."""
    if sys.platform != "linux" or threading.active_count() > 1 or multiprocessing.current_process().daemon:
        return 1
    # Each may grow as large as this process is, and together they get half of the machine's memory.
    held = int(Path("/proc/self/statm").read_text().split()[1])
    return max(1, min(len(os.sched_getaffinity(0)), MOST_WORKERS, os.sysconf("SC_PHYS_PAGES") // (2 * held)))


def map_in_forks(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map`, in forked processes, which share all that `work` refers to. Only items and results are pickled.

    With one worker, the work is done here. Either way each item gets one thread, so the results are the same.
    """
    rest = iter(items)
    first, libraries = list(islice(rest, _workers())), ThreadpoolController()

    def on_one_thread(item: Item) -> Result:
        with libraries.limit(limits=1):
            return work(item)

    if len(first) < 2:
        yield from map(on_one_thread, chain(first, rest))
        return
    pool = ProcessPoolExecutor(len(first), multiprocessing.get_context("fork"), _start, (on_one_thread,))
    try:
        # Only a few items are read ahead, so a stream of any length takes the same memory.
        running = deque(pool.submit(_run, item) for item in chain(first, islice(rest, 2 * len(first))))
        while running:
            running.extend(pool.submit(_run, item) for item in islice(rest, 1))
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _start(work: Callable[[Any], Any]) -> None:
    gc.freeze()  # Collecting would write to, and so copy, every page that is shared with the parent.
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends a worker at once, and without a traceback of its own.
    threading.Thread(target=_end_with_parent, daemon=True).start()
    _work.append(work)


def _end_with_parent() -> None:
    """A worker that outlived a killed run would keep that run's claim on its output."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _run(item: Any) -> Any:
    return _work[-1](item)
