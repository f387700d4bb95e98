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
SECONDS_BETWEEN_FRAMES = 0.1


@contextmanager
def progress(task: str, total: int | Callable[[], int | None] | None = None) -> Iterator[Callable[[int], None]]:
    """Yield a function that counts finished work. It is shown when the `tiebreak` logger is at INFO."""
    size = total if callable(total) else lambda: total
    if log.isEnabledFor(logging.INFO) and sys.stderr.isatty():
        bars = _bars()
        bars.start()
        bar = bars.add_task(task, total=size())
        drawn = 0.0

        def move(count: int) -> None:
            nonlocal drawn
            bars.update(bar, advance=count, total=size())
            if time.monotonic() - drawn > SECONDS_BETWEEN_FRAMES:
                drawn = time.monotonic()
                bars.refresh()

        try:
            yield move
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
    # It draws with no thread of its own, which would make it unsafe to fork.
    return Progress(*columns, console=Console(stderr=True), auto_refresh=False, transient=True, redirect_stdout=False)
