"""Maps a task over records in batches, in input order, and picks up where a killed run stopped."""

from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Protocol, Self, TypeVar

from pydantic import BaseModel
from pydantic_core import from_json

from tiebreak.errors import InputError, ModelError, TiebreakError, require_package
from tiebreak.jobs.journal import Journal, open_journal
from tiebreak.parallel import batched, map_in_forks
from tiebreak.progress import progress
from tiebreak.records.digest import digest
from tiebreak.records.io import writing
from tiebreak.records.io.overwriting import claimed, is_stream, protect_inputs
from tiebreak.records.io.reading import Dataset, PathLike
from tiebreak.records.io.tabular import arrow_table, json_line
from tiebreak.records.record import Pick, Record
from tiebreak.wording import counted

if TYPE_CHECKING:
    import pyarrow as pa

MOST_DETAILS = 5
BATCH_BYTES, MOST_PAIRS = 2 << 20, 1 << 17


class Storable(Protocol):
    def to_dict(self) -> dict[str, Any]: ...

    @classmethod
    def model_validate(cls, obj: Any) -> Self: ...


Result = TypeVar("Result", bound=Storable)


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
        remarks = [
            f"{counted(count, 'question')}: {remark}." for remark, count in self.remarks.most_common(MOST_DETAILS)
        ]
        return "\n".join([f"{counted(self.rows, 'question')}: {counts}.", *failures, *remarks, *self.notes])


class Task(ABC, Generic[Result]):
    """The work on one batch. It is pickled for Ray before its first call, so it loads models lazily."""

    verb: str
    result: type[Result]
    batch_size = 256
    needs_candidates = True
    uses_local_model = False
    is_pure = False
    """A call changes nothing and runs only the package's own code, so a forked process can make it."""
    worth_resuming = False
    """The work is slow, and no cache keeps it."""
    named_lineages: Sequence[str] = ()
    """Lineages that the user named, which must turn up."""
    inputs: Sequence[PathLike] = ()
    """Files and folders that it reads besides the data, which no output may replace."""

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

    def interrupted(self) -> list[Result] | None:
        """What a call that was stopped had made so far, a result for each record, for `unfinished` to go on from."""
        return None

    def prepare(self, record: Record, number: int) -> Record:
        return record


class Run(Generic[Result]):
    """A job that runs as it is iterated, written or converted. `summary` is complete once it has ended."""

    def __init__(self, task: Task[Result], dataset: Dataset, ray: str | None = None) -> None:
        if ray and "://" in ray:
            raise InputError(
                f"Ray Data does not work over {ray.partition('://')[0]}://; run this on the cluster with --ray auto, "
                "as in: ray job submit -- tiebreak ... --ray auto"
            )
        self.task: Task[Result] = task
        self.dataset, self.ray = dataset, ray
        self.summary = Summary()

    def __iter__(self) -> Iterator[Result]:
        return self._results(None)

    def write(self, output: PathLike | None = None) -> Summary:
        """Stream the results to a file, or to standard output. After a kill, the same call resumes."""
        writing.check_output(output, picks=self.task.result is Pick)
        in_place = self.task.result is Record and writing.is_rewrite(output, self.dataset)
        protect_inputs(output, None if in_place else self.dataset, *self.task.inputs)

        def rows(journal: Journal | None) -> Iterator[dict[str, Any]]:
            before = writing.version(output)
            yield from (result.to_dict() for result in self._results(journal))
            if in_place and writing.version(output) != before:
                raise InputError(f"{output} changed while it was being read, so it was left alone; run this again")

        with claimed(output), ExitStack() as stack:
            journal = None
            if not is_stream(output) and (self.task.worth_resuming or self.ray):
                journal = stack.enter_context(open_journal(Path(f"{output}.resume"), self.task.settings()))
            writing.write_rows(rows(journal), output)
        return self.summary

    def to_arrow(self) -> "pa.Table":
        """A row a question. Like each conversion, this runs the job."""
        require_package("pyarrow")
        return arrow_table([result.to_dict() for result in self])

    def to_pandas(self) -> Any:
        return require_package("pandas").DataFrame([result.to_dict() for result in self])

    def to_polars(self) -> Any:
        return require_package("polars").from_arrow(self.to_arrow())

    def to_dataset(self) -> Any:
        """A Hugging Face `Dataset`."""
        return require_package("datasets").Dataset(self.to_arrow())

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """Lets any library that speaks Arrow, such as DuckDB, take a run as it is."""
        return self.to_arrow().__arrow_c_stream__(requested_schema)

    def _results(self, journal: Journal | None) -> Iterator[Result]:
        task, summary = self.task, Summary()
        self.summary = summary
        unseen, seen = set(task.named_lineages), set[str]()
        if task.result is Pick:
            writing.note_picked_from(self.dataset)

        def records() -> Iterator[tuple[int, Record]]:
            for number, record in enumerate(self.dataset.records(need_candidates=task.needs_candidates), 1):
                if unseen:
                    seen.update(record.lineages())
                    unseen.difference_update(record.lineages())
                yield number, task.prepare(record, number)

        batches = (_Batch(task, dict(part), journal) for part in batched(records(), task.batch_size, _load))
        with progress(task.verb, lambda: self.dataset.size) as advance, closing(self._computed(batches)) as computed:
            for batch, fresh in computed:
                results = batch.finish(fresh, summary)
                yield from results
                advance(len(results))
        summary.notes = list(self.dataset.notes)
        try:
            if unseen:
                names = ", ".join(sorted(seen)[:20])
                raise InputError(f"no row has the lineage {min(unseen)!r}; the lineages are {names}")
            task.conclude(summary)
        except TiebreakError:
            if journal:  # The settings were at fault, so these rows must not stand in the way of better ones.
                journal.clear()
            raise

    def _computed(
        self, batches: "Iterable[_Batch[Result]]"
    ) -> "Generator[tuple[_Batch[Result], list[Result]], None, None]":
        """Each batch with the results that the journal lacked: from Ray, from forks, or from this process."""
        if self.ray:
            from tiebreak.jobs.ray import map_on_ray

            batches = list(batches)
            with map_on_ray(self.task, [batch.pending for batch in batches if batch.pending], self.ray) as remote:
                yield from ((batch, next(remote) if batch.pending else []) for batch in batches)
        elif self.task.is_pure:
            waiting = deque[_Batch[Result]]()

            def pending() -> Iterator[list[Record]]:
                for batch in batches:
                    waiting.append(batch)
                    yield list(batch.pending.values())

            yield from ((waiting.popleft(), fresh) for fresh in map_in_forks(self.task, pending()))
        else:
            yield from ((batch, batch.compute() if batch.pending else []) for batch in batches)


def _load(numbered: tuple[int, Record]) -> float:
    """A batch is bounded in text, and in pairs of candidates, which a selector may compare."""
    _, record = numbered
    return max(_size(record) / BATCH_BYTES, len(record.candidates) ** 2 / MOST_PAIRS)


def _size(record: Record) -> int:
    """Roughly, its bytes in memory."""
    size, values = 0, list[Any]([record])
    for value in values:
        if isinstance(value, str):
            size += len(value)
        elif isinstance(value, list | dict):
            values += value.values() if isinstance(value, dict) else value
        elif isinstance(value, BaseModel):
            values += [*vars(value).values(), value.model_extra]
    return size + 32 * len(values)


class _Batch(Generic[Result]):
    """Records by their row numbers, split into those that the journal already has and those still to do."""

    def __init__(self, task: Task[Result], records: dict[int, Record], journal: Journal | None) -> None:
        self.pending, self._journal = dict(records), journal
        self._task: Task[Result] = task
        self._done: dict[int, Result] = {}
        if journal is None:
            return
        self._keys = {number: digest(record.to_dict()) for number, record in records.items()}
        for number, record in records.items():
            if (stored := journal.get(self._keys[number])) is None:
                continue
            if again := task.unfinished(result := task.result.model_validate(from_json(stored)), record):
                self.pending[number] = again
            else:
                self._done[number] = result
                del self.pending[number]

    def compute(self) -> list[Result]:
        try:
            return self._task(list(self.pending.values()))
        except (KeyboardInterrupt, SystemExit):
            if partial := self._task.interrupted():
                self.finish(partial, Summary())
            raise

    def finish(self, fresh: list[Result], summary: Summary) -> list[Result]:
        new = dict(zip(self.pending, fresh, strict=True))
        results = [result for _, result in sorted((self._done | new).items())]
        attempted, failed = summary.attempted, summary.failed
        summary.rows += len(results)
        for result in results:
            self._task.tally(result, summary)
        all_failed = summary.attempted - attempted == summary.failed - failed > 0
        if self._journal and not all_failed:
            self._journal.put({self._keys[number]: json_line(result.to_dict()) for number, result in new.items()})
        return results
