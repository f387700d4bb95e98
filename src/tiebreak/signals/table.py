"""The feature table: signals' values for many questions, addressed by name as `signal.column`."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress, groupby, pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from tiebreak.answers.question import Question
from tiebreak.models.cache import Cache
from tiebreak.models.protocol import Failure
from tiebreak.parallel import batched
from tiebreak.signals.computing import compute
from tiebreak.signals.signal import Block, Level, Signal
from tiebreak.signals.text import sharing_tokens
from tiebreak.signals.tokens import TERM_BUCKETS

Floats = NDArray[np.float32]
Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]
Group = tuple[int, ...]
"""Some of one question's candidates, as rows of a table."""
ONE = "1"
"""The name of a column of ones."""
LARGEST = 1e15
QUESTIONS_AT_ONCE, TEXT_AT_ONCE = 32, 1 << 20
"""Tokens take twenty times the memory of their text."""


@dataclass(frozen=True)
class Columns:
    """One signal's values: a row for each candidate, or for each ordered pair of a question's candidates."""

    names: tuple[str, ...]
    level: Level
    values: Any
    """An array, or for terms a sparse matrix."""
    failures: dict[int, Failure] = field(default_factory=dict)
    """By question."""
    remarks: dict[int, Sequence[str]] = field(default_factory=dict)

    @cached_property
    def varies(self) -> Flags:
        by_column = np.ascontiguousarray(self.values.T)  # NumPy is slow to reduce many short rows.
        return np.fmin.reduce(by_column, 1, initial=np.inf) < np.fmax.reduce(by_column, 1, initial=-np.inf)


@dataclass(frozen=True)
class FeatureTable:
    questions: Sequence[Question]
    signals: Mapping[str, Columns] = field(default_factory=dict)

    @cached_property
    def sizes(self) -> Integers:
        return np.array([len(question.replies) for question in self.questions], dtype=np.int64)

    @cached_property
    def starts(self) -> Integers:
        """Each question's first row, and then the number of rows."""
        return np.append(0, self.sizes.cumsum())

    @cached_property
    def question_index(self) -> Integers:
        return np.repeat(np.arange(len(self.questions)), self.sizes)

    @cached_property
    def lineages(self) -> NDArray[np.str_]:
        return np.array([reply.lineage for question in self.questions for reply in question.replies])

    @cached_property
    def answer_index(self) -> Integers:
        """Equal for two of a question's candidates when their answers are."""
        numbers = ({outcome: place for place, outcome in enumerate(q.outcomes)} for q in self.questions)
        return np.array([of[outcome] for q, of in zip(self.questions, numbers, strict=True) for outcome in q.outcomes])

    @cached_property
    def votes(self) -> Integers:
        """How many of its question's candidates give each one's answer."""
        answers = self.starts[self.question_index] + self.answer_index
        return np.bincount(answers)[answers]

    @cached_property
    def groups(self) -> list[Group]:
        """All of each question's candidates."""
        return consecutive(self.sizes)

    def __len__(self) -> int:
        return int(self.starts[-1])

    def question_of(self, group: Group) -> Question:
        if group not in self._questions:
            index = self.question_index[group[0]]
            first = self.groups[index][0]
            self._questions[group] = self.questions[index].among(tuple(row - first for row in group))
        return self._questions[group]

    @cached_property
    def _questions(self) -> dict[Group, Question]:
        return dict(zip(self.groups, self.questions, strict=True))

    def joined(self, parts: Iterable[tuple[int, Mapping[str, Columns]]]) -> "FeatureTable":
        """With the signals of consecutive runs of questions, each given with its first. Parts are not held on to."""
        signals: dict[str, Columns] = {}
        terms: dict[str, list[sparse.csr_array]] = {}
        for first, part in parts:
            for name, own in part.items():
                starts = self._pair_starts if own.level == "pair" else self.starts
                if name not in signals:
                    signals[name] = Columns(own.names, own.level, np.empty((starts[-1], len(own.names)), np.float32))
                whole = signals[name]
                whole.failures.update((first + index, failure) for index, failure in own.failures.items())
                whole.remarks.update((first + index, said) for index, said in own.remarks.items())
                if own.level == "terms":
                    terms.setdefault(name, []).append(own.values)
                else:
                    whole.values[starts[first] : starts[first] + len(own.values)] = own.values
        signals |= {name: replace(signals[name], values=sparse.vstack(rows, "csr")) for name, rows in terms.items()}
        return replace(self, signals=signals)

    def names(self, signal: str) -> list[str]:
        return [f"{signal}.{column}" for column in self.signals[signal].names]

    def informative(self, signal: str) -> list[str]:
        """A signal's columns, less those that are the same on every row, or unknown on every row."""
        return list(compress(self.names(signal), self.signals[signal].varies)) if signal in self.signals else []

    def select(self, names: Sequence[str], rows: Integers | None = None) -> Floats:
        """(rows, names). A column that the table lacks is unknown throughout."""
        result, start = np.full((len(self if rows is None else rows), len(names)), np.nan, dtype=np.float32), 0
        for signal, run in groupby((self._places.get(name, (name, 0)) for name in names), key=lambda place: place[0]):
            columns = [column for _, column in run]
            if signal == ONE:
                result[:, start : start + len(columns)] = 1
            elif signal in self.signals:
                values = self.signals[signal].values
                values = values if rows is None else values.take(rows, 0)
                is_whole = columns == list(range(values.shape[1]))
                result[:, start : start + len(columns)] = values if is_whole else values.take(columns, 1)
            start += len(columns)
        return result

    def between(self, rows: Integers, names: Sequence[str]) -> Floats:
        """(groups, size) rows to (groups, size, size, names) values of pair signals."""
        index = self.question_index[rows[:, 0]]
        places, size = rows - self.starts[index, None], self.sizes[index, None, None]
        pairs = self._pair_starts[index, None, None] + places[:, :, None] * size + places[:, None, :]
        return self.select(names, pairs.ravel()).reshape(*pairs.shape, len(names))

    @cached_property
    def _places(self) -> dict[str, tuple[str, int]]:
        return {name: (signal, i) for signal in self.signals for i, name in enumerate(self.names(signal))}

    @cached_property
    def _pair_starts(self) -> Integers:
        return np.append(0, (self.sizes**2).cumsum())

    def take(self, questions: Integers) -> "FeatureTable":
        rows, pairs = _spans(self.starts, questions), _spans(self._pair_starts, questions)
        places = {old: new for new, old in enumerate(questions.tolist())}

        def moved(part: Columns) -> Columns:
            failures = {places[old]: failure for old, failure in part.failures.items() if old in places}
            remarks = {places[old]: said for old, said in part.remarks.items() if old in places}
            return Columns(
                part.names, part.level, part.values[pairs if part.level == "pair" else rows], failures, remarks
            )

        return FeatureTable(
            [self.questions[old] for old in questions.tolist()], {name: moved(p) for name, p in self.signals.items()}
        )

    def alone(self, group: Group) -> "FeatureTable":
        """A table of one question, with only these of its candidates."""
        rows = np.array(group)

        def part(name: str, columns: Columns) -> Columns:
            if columns.level != "pair":
                return Columns(columns.names, columns.level, columns.values[rows])
            values = self.between(rows[None], self.names(name))
            return Columns(columns.names, "pair", values.reshape(-1, len(columns.names)))

        return FeatureTable([self.question_of(group)], {name: part(name, each) for name, each in self.signals.items()})

    def rows_of(self, questions: Integers) -> Integers:
        return _spans(self.starts, questions)

    def with_columns(self, signal: str, columns: Columns) -> "FeatureTable":
        return replace(self, signals={**self.signals, signal: columns})

    def with_signals(
        self,
        signals: Sequence[Signal],
        cache: Cache,
        defaults: Mapping[int, int],
        advance: Callable[[int], None] = lambda _: None,
    ) -> "FeatureTable":
        """Computes them only for the questions in `defaults`, which gives each one's default candidate."""
        blocks: dict[str, dict[int, Block | Failure]] = {signal.name: {} for signal in signals}
        for batch in batched(defaults, QUESTIONS_AT_ONCE, lambda index: self.questions[index].size / TEXT_AT_ONCE):
            questions, firsts = [self.questions[index] for index in batch], [defaults[index] for index in batch]
            with sharing_tokens(signals, questions):
                for signal in signals:
                    blocks[signal.name].update(zip(batch, compute(signal, questions, cache, firsts), strict=True))
            advance(len(batch))
        added = {signal.name: self._columns(signal, blocks.pop(signal.name)) for signal in signals if defaults}
        return replace(self, signals={**self.signals, **added})

    def _columns(self, signal: Signal, results: dict[int, Block | Failure]) -> Columns:
        failures = {index: result for index, result in results.items() if isinstance(result, Failure)}
        blocks: dict[int, Block] = {index: result for index, result in results.items() if index not in failures}
        remarks = {i: said for i, block in blocks.items() if (said := signal.remarks(self.questions[i], block))}
        values = self._terms(blocks) if signal.level == "terms" else self._numbers(signal, blocks)
        return Columns(signal.columns, signal.level, values, failures, remarks)

    def _terms(self, blocks: dict[int, Block]) -> sparse.csr_array:
        nothing = np.empty(0, dtype=np.int32)
        rows = [row for index, size in enumerate(self.sizes.tolist()) for row in blocks.get(index, [nothing] * size)]
        terms, starts = np.concatenate(rows), np.cumsum([0, *map(len, rows)], dtype=np.int32)
        return sparse.csr_array((np.ones(len(terms), np.int8), terms, starts), (len(rows), TERM_BUCKETS))

    def _numbers(self, signal: Signal, blocks: dict[int, Block]) -> Floats:
        width, starts = len(signal.columns), (self._pair_starts if signal.level == "pair" else self.starts).tolist()
        values = np.full((starts[-1], width), np.nan, dtype=np.float32)
        with np.errstate(over="ignore"):
            for index, block in blocks.items():
                values[starts[index] : starts[index + 1]] = block.reshape(-1, width)
        return np.clip(values, -LARGEST, LARGEST, out=values)


def _spans(starts: Integers, chosen: Integers) -> Integers:
    lengths = starts[chosen + 1] - starts[chosen]
    return np.repeat(starts[chosen] - (lengths.cumsum() - lengths), lengths) + np.arange(lengths.sum())


def floats(values: ArrayLike) -> Floats:
    return np.asarray(values, dtype=np.float32)


def consecutive(sizes: Integers) -> list[Group]:
    return [tuple(range(*span)) for span in pairwise([0, *sizes.cumsum().tolist()])]


def by_size(groups: Sequence[Group], most_pairs: int = 1 << 14) -> Iterator[tuple[list[int], Integers]]:
    """Groups of one size stack into arrays. Yields their indices, and their rows as (groups, size)."""
    sizes: dict[int, list[int]] = {}
    for index, group in enumerate(groups):
        sizes.setdefault(len(group), []).append(index)
    for size, indices in sizes.items():
        step = max(1, most_pairs // size**2)
        for start in range(0, len(indices), step):
            part = indices[start : start + step]
            yield part, np.array([groups[index] for index in part])
