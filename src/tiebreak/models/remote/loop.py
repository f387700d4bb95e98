"""Requests run on an event loop in the background, so that one can be cut short at any point."""

import asyncio
import os
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from functools import cache
from typing import Any, TypeVar

Result = TypeVar("Result")
_STARTING = threading.Lock()


@cache
def _loop(process: int) -> asyncio.AbstractEventLoop:
    """One for each process, since a fork does not copy threads."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="tiebreak-requests", daemon=True).start()
    return loop


def start(work: Coroutine[Any, Any, Result]) -> Future[Result]:
    with _STARTING:
        return asyncio.run_coroutine_threadsafe(work, _loop(os.getpid()))


def wait_for(future: Future[Result]) -> Result:
    """Ctrl-C ends the wait, and the requests with it."""
    try:
        return future.result()
    finally:
        future.cancel()
