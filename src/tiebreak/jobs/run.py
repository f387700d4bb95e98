"""Maps a task over records in batches, in input order, and picks up where a killed run stopped."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar

from pydantic_core import from_json

from tiebreak.errors import InputError, ModelError
from tiebreak.jobs.journal import Journal, open_journal
from tiebreak.progress import progress
from tiebreak.records.digest import digest
from tiebreak.records.io.reading import Dataset, PathLike
from tiebreak.records.io.writing import batched, check_output, json_line, write
from tiebreak.records.record import Pick, Record

Result = TypeVar("Result", Record, Pick)
MOST_DETAILS = 5


@dataclass
class Summary:
    rows: int = 0
    counts: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    remarks: Counter[str] = field(default_factory=Counter)
    """Rows on which something was missing."""
    attempted: int = 0
    failed: int = 0
    failures: Counter[str] = field(default_factory=Counter)
    """The first few distinct causes."""

    def attempt(self, failure: str | None = None) -> None:
        self.attempted += 1
        if failure is not None:
            self.failed += 1
            if failure in self.failures or len(self.failures) < MOST_DETAILS:
                self.failures[failure] += 1

    def __str__(self) -> str:
        counts = ", ".join(f"{count:,} {name}" for name, count in self.counts.items() if count)
        failures = [f"{count:,} failed: {cause}" for cause, count in self.failures.items()]
        remarks = [f"{count:,} questions: {remark}." for remark, count in self.remarks.most_common(MOST_DETAILS)]
        return "\n".join([f"{self.rows:,} questions: {counts}.", *failures, *remarks, *self.notes])


class Task(ABC, Generic[Result]):
    """The work on one batch. It is pickled for Ray before its first call, so it loads models lazily."""

    verb: str
    result: type[Result]
    batch_size = 256
    needs_candidates = True
    uses_local_model = False
    worth_resuming = False
    """The work is slow, and no cache keeps it."""
    named_lineages: Sequence[str] = ()
    """Lineages that the user named, which must turn up."""

    @abstractmethod
    def __call__(self, records: list[Record]) -> list[Result]: ...

    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """Everything but the record that decides a result."""

    @abstractmethod
    def tally(self, result: Result, summary: Summary) -> None: ...

    def conclude(self, summary: Summary) -> None:
        """Add closing notes, or raise if nothing worked."""
        if summary.attempted and summary.failed == summary.attempted:
            raise ModelError(f"all {summary.failed:,} requests failed: {next(iter(summary.failures))}")

    def unfinished(self, result: Result, record: Record) -> Record | None:
        """The record to go on from, if an earlier run left this result with a failure worth another try."""
        return None

    def prepare(self, record: Record, number: int) -> Record:
        return record


class Run(Generic[Result]):
    """A job that runs as it is iterated or written. `summary` is complete once it has ended."""

    def __init__(self, task: Task[Result], dataset: Dataset, ray: str | None = None) -> None:
        self.task: Task[Result] = task
        self.dataset, self.ray = dataset, ray
        self.summary = Summary()

    def __iter__(self) -> Iterator[Result]:
        return self._results(None)

    def write(self, output: PathLike | None = None) -> Summary:
        """Stream the results to a file, or to standard output. After a kill, the same call resumes."""
        check_output(output, picks=self.task.result is Pick)
        is_file = output not in (None, "-") and (Path(output or "").is_file() or not Path(output or "").exists())
        resumable = is_file and (self.task.worth_resuming or self.ray)
        with open_journal(Path(f"{output}.resume"), self.task.settings()) if resumable else nullcontext() as journal:
            write(self._results(journal), output)
        return self.summary

    def _results(self, journal: Journal | None) -> Iterator[Result]:
        task, summary = self.task, Summary()
        self.summary = summary
        unseen, seen = set(task.named_lineages), set[str]()

        def records() -> Iterator[Record]:
            for number, record in enumerate(self.dataset.records(need_candidates=task.needs_candidates), 1):
                if unseen:
                    seen.update(record.lineages())
                    unseen.difference_update(record.lineages())
                yield task.prepare(record, number)

        batches: Iterable[_Batch[Result]] = (
            _Batch(task, part, journal) for part in batched(records(), task.batch_size)
        )
        from_ray = None
        if self.ray:
            from tiebreak.jobs.ray import map_on_ray

            batches = list(batches)
            from_ray = map_on_ray(task, [batch.pending for batch in batches if batch.pending], self.ray)
        with progress(task.verb, lambda: self.dataset.size) as advance, from_ray or nullcontext() as remote:
            for batch in batches:
                fresh = [] if not batch.pending else next(remote) if remote else task(batch.pending)
                for result in batch.finish(fresh):
                    summary.rows += 1
                    task.tally(result, summary)
                    yield result
                advance(batch.size)
        summary.notes = list(self.dataset.notes)
        if unseen:
            raise InputError(f"no row has the lineage {min(unseen)!r}; the lineages are {', '.join(sorted(seen)[:20])}")
        task.conclude(summary)


class _Batch(Generic[Result]):
    """Records, split into those that the journal already has and those still to do."""

    def __init__(self, task: Task[Result], records: list[Record], journal: Journal | None) -> None:
        self.size, self.pending, self._journal = len(records), records, journal
        self._done: dict[int, Result] = {}
        if journal is None:
            return
        self._keys = [digest(record.to_dict()) for record in records]
        self.pending = []
        for place, (key, record) in enumerate(zip(self._keys, records, strict=True)):
            if (stored := journal.get(key)) is None:
                self.pending.append(record)
            elif again := task.unfinished(result := task.result.model_validate(from_json(stored)), record):
                self.pending.append(again)
            else:
                self._done[place] = result

    def finish(self, fresh: list[Result]) -> list[Result]:
        if self._journal is None:
            return fresh
        new = dict(zip((place for place in range(self.size) if place not in self._done), fresh, strict=True))
        self._journal.put({self._keys[place]: json_line(result.to_dict()) for place, result in new.items()})
        return [self._done.get(place) or new[place] for place in range(self.size)]
