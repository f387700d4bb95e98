"""Runs blocking work for requests: each on its own thread, or together where they share one model."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future
from typing import Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
MOST_THREADS = 256
"""For one kind of work. A call that never returns keeps its thread."""


def runner(work: Callable[[list[Item]], Sequence[Result]], batch: int | None) -> Callable[[Item], Awaitable[Result]]:
    """Without a batch size, a slow item delays no other."""
    if batch:
        return Batcher(work, batch)
    threads = Threads()
    return lambda item: threads.run(lambda: work([item])[0])


class Threads:
    """Unlike a pool's threads, these do not keep the process alive for a call that was given up on."""

    def __init__(self) -> None:
        self._slots = threading.Semaphore(MOST_THREADS)

    async def run(self, work: Callable[[], Result]) -> Result:
        future: Future[Result] = Future()

        def run() -> None:
            try:
                if future.set_running_or_notify_cancel():
                    future.set_result(work())
            except BaseException as error:
                future.set_exception(error if isinstance(error, Exception) else RuntimeError(repr(error)))
            finally:
                self._slots.release()

        while not self._slots.acquire(blocking=False):
            await asyncio.sleep(0.05)
        threading.Thread(target=run, daemon=True).start()
        return await asyncio.wrap_future(future)


class Batcher(Generic[Item, Result]):
    """Whatever arrives while one batch runs makes the next, so a lone request never waits for company."""

    def __init__(self, work: Callable[[list[Item]], Sequence[Result]], most: int) -> None:
        self._work, self._most = work, most
        self._waiting: list[tuple[Item, asyncio.Future[Result]]] = []
        self._worker: asyncio.Task[None] | None = None

    async def __call__(self, item: Item) -> Result:
        future: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._waiting.append((item, future))
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._drain())
        return await future

    async def _drain(self) -> None:
        while waiting := [entry for entry in self._waiting if not entry[1].done()]:
            self._waiting = waiting[self._most :]
            await self._run(waiting[: self._most])
        self._waiting = []

    async def _run(self, batch: list[tuple[Item, "asyncio.Future[Result]"]]) -> None:
        try:
            results = await asyncio.to_thread(self._work, [item for item, _ in batch])
        except Exception as error:
            if len(batch) > 1:  # One bad request must not fail its neighbours.
                for entry in batch:
                    await self._run([entry])
            elif not batch[0][1].done():
                batch[0][1].set_exception(error)
            return
        for (_, future), result in zip(batch, results, strict=True):
            if not future.done():
                future.set_result(result)
