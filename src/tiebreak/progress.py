"""Progress on standard error: a bar in a terminal, a line every few seconds in a log, nothing in library use."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

log = logging.getLogger("tiebreak")
SECONDS_BETWEEN_LINES = 10


@contextmanager
def progress(task: str, total: int | Callable[[], int | None] | None = None) -> Iterator[Callable[[int], None]]:
    """Yield a function that counts finished work. It is shown when the `tiebreak` logger is at INFO."""
    size = total if callable(total) else lambda: total
    if log.isEnabledFor(logging.INFO) and sys.stderr.isatty():
        bars = _bars()
        bars.start()
        bar = bars.add_task(task, total=size())
        try:
            yield lambda count: bars.update(bar, advance=count, total=size())
        finally:
            bars.remove_task(bar)
            if not bars.tasks:
                bars.stop()
        return

    done, shown = 0, time.monotonic()

    def advance(count: int) -> None:
        nonlocal done, shown
        done += count
        if time.monotonic() - shown > SECONDS_BETWEEN_LINES:
            shown = time.monotonic()
            log.info("%s: %s%s", task, f"{done:,}", f" of {size():,}" if size() else "")

    yield advance


@cache
def _bars() -> "Progress":
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    return Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
