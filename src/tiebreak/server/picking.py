"""Runs the selector for requests, and reports when they stop being like its training data."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Sequence
from typing import TYPE_CHECKING, TypeVar, cast

from tiebreak.answers.question import Question
from tiebreak.errors import first_line
from tiebreak.models.protocol import Failure
from tiebreak.progress import log
from tiebreak.records.record import Pick, Record
from tiebreak.selection.selector import Selector, as_pick, failed
from tiebreak.server.batching import Batcher, Threads, runner
from tiebreak.server.metrics import Metrics

if TYPE_CHECKING:
    from tiebreak.ranker.learned import Learned

Result = TypeVar("Result")
SMALL_ROW = 1 << 16
"""The most characters in a row that shares a quick selector's batch."""
SMALL_BATCH = 32


class Picker:
    def __init__(self, selector: Selector, lineages: Collection[str], timeout: float, metrics: Metrics) -> None:
        self._selector, self._lineages, self._timeout, self._metrics = selector, lineages, timeout, metrics
        self._fitted = cast("Learned", selector) if selector.is_fitted else None
        self._pick, self._has_enough = self._runner(selector.pick), self._runner(self._have_enough)
        self._threads, self._monitor = Threads(), selector.monitor()
        self._moved, self._changed = set[str](), set[str]()
        selector.warm_up()

    def _runner(self, work: Callable[[list[Record]], Sequence[Result]]) -> Callable[[Record], Awaitable[Result]]:
        """Rows share a batch only where they must wait for one model anyway, or where none can be slow."""
        usual = runner(work, self._selector.batch_size if self._selector.uses_local_model else None)
        if not self._selector.is_quick:
            return usual
        together = Batcher(work, SMALL_BATCH)
        return lambda record: together(record) if _is_small(record) else usual(record)

    async def pick(self, record: Record) -> Pick:
        try:
            return await asyncio.wait_for(self._pick(record), self._timeout)
        except Exception as error:
            log.warning("The selector failed (%s), so the default's reply was given", type(error).__name__)
            failure = Failure("error", f"the selector failed: {first_line(error)}")
            return await self._threads.run(lambda: self._default(record, failure))

    def _default(self, record: Record, failure: Failure) -> Pick:
        question = Question.of(record)  # Without the user's key function, which may be what failed.
        pick = as_pick(record, question, failed(question, failure, self._selector.policy))
        return pick.model_copy(update={"needs_review": True}) if self._fitted and self._fitted.min_accuracy else pick

    def _have_enough(self, records: list[Record]) -> list[bool]:
        return self._selector.has_enough([self._selector.question(record) for record in records])

    async def can_stop(self, record: Record) -> bool:
        try:
            return bool(record.candidates) and await asyncio.wait_for(self._has_enough(record), self._timeout)
        except Exception:  # A selector that cannot say will fail again at the pick, where that is counted.
            return True

    def count(self, record: Record, pick: Pick) -> None:
        metrics = self._metrics
        metrics.picks.labels(pick.lineage if pick.lineage in self._lineages else "other", pick.reason).inc()
        metrics.reviews.inc(bool(pick.needs_review))
        for lineage in self.changed_lineages(record):
            metrics.changed.labels(lineage).inc()
        self._monitor.add(pick)
        for shift in self._monitor.shifts():
            metrics.shares.labels(shift.measure, "training").set(shift.before)
            metrics.shares.labels(shift.measure, "recent").set(shift.now)
            metrics.moved.labels(shift.measure).set(shift.has_moved)
            if shift.has_moved and shift.measure not in self._moved:
                log.warning("Traffic has moved from the training data: %s", shift)
                self._moved.add(shift.measure)

    def changed_lineages(self, record: Record) -> tuple[str, ...]:
        """Warns of each once."""
        lineages = self._fitted.changed_lineages(record) if self._fitted else ()
        for name in sorted(set(lineages) - self._changed):
            log.warning(
                "Lineage %s has changed since training, so past accuracies no longer count; fit again, or if it is "
                "the same model at a new address, add --rename %s=%s",
                *[name] * 3,
            )
        self._changed.update(lineages)
        return lineages


def _is_small(record: Record) -> bool:
    texts = (record.prompt, record.draft, record.tools, *((each.text, each.tool_calls) for each in record.candidates))
    return len(record.candidates) <= SMALL_BATCH and sum(len(str(text)) for text in texts) <= SMALL_ROW
