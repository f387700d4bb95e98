"""Graded records, made ready to fit on or to evaluate on."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from tiebreak.answers.question import Question
from tiebreak.errors import InputError
from tiebreak.ranker.panel import Flags
from tiebreak.records.io.reading import Data, as_dataset
from tiebreak.records.record import Record

LEAK_ACCURACY = 0.97
FEWEST_TO_JUDGE_A_LEAK = 15


@dataclass
class Row:
    record: Record
    """With all of its graded candidates. Those of lineages that were not asked for still teach."""
    places: tuple[int, ...]
    """The candidates to choose among."""

    @cached_property
    def whole(self) -> Question:
        return Question.of(self.record)

    @cached_property
    def question(self) -> Question:
        return self.whole.among(self.places)

    @cached_property
    def labels(self) -> list[bool]:
        return [bool(self.record.candidates[place].correct) for place in self.places]

    @cached_property
    def lineages(self) -> list[str]:
        return [answer.lineage for answer in self.question.replies]

    @cached_property
    def key(self) -> str:
        return self.record.question_key()

    def first(self, lineage: str) -> int:
        return self.lineages.index(lineage)


@dataclass
class Corpus:
    rows: list[Row]
    lineages: list[str]
    columns: list[str]
    """The `scores` columns that may be used."""
    left_out: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)

    @classmethod
    def read(
        cls,
        data: Data,
        *,
        lineages: Sequence[str] | None = None,
        default: str | None = None,
        scores: Sequence[str] | None = None,
        complete: bool = False,
        trained_on: Collection[str] = (),
    ) -> "Corpus":
        """With `complete`, a row stays only if every lineage is there and graded, so all methods face the same rows."""
        dataset = as_dataset(data)
        records = list(dataset)
        present = list(dict.fromkeys(name for record in records for name in record.lineages()))
        wanted = list(dict.fromkeys(lineages or present))
        for name, among in [*((name, present) for name in wanted), *([(default, wanted)] if default else [])]:
            if name not in among:
                raise InputError(f"no row has the lineage {name!r}; the lineages are {', '.join(among[:20])}")

        corpus = cls([], wanted, [], notes=list(dataset.notes))
        for number, record in enumerate(records, 1):
            graded = record.with_candidates([c for c in record.candidates if c.correct is not None])
            graded.id = number if graded.id is None else graded.id
            row = Row(graded, tuple(place for place, name in enumerate(graded.lineages()) if name in wanted))
            asked = [name for name in record.lineages() if name in wanted]
            if not asked or (complete and len(set(asked)) < len(wanted)):
                corpus.left_out["a lineage is missing"] += 1
            elif not row.places or (complete and len(row.places) < len(asked)):
                corpus.left_out["ungraded"] += 1
            elif trained_on and row.key in trained_on:
                corpus.left_out["seen in training"] += 1
            else:
                corpus.rows.append(row)
        corpus._check_enough()
        corpus.columns = _usable_columns(corpus.rows, scores)
        return corpus

    def _check_enough(self) -> None:
        if not self.rows:
            remedies = {
                "ungraded": "add field correct, as `tiebreak grade` does",
                "a lineage is missing": "give --lineages that answer the same questions, from "
                "{', '.join(self.lineages[:20])}",
                "seen in training": "give questions that the selector was not fitted on",
            }
            raise InputError(
                f"no row is left ({self.describe_left_out()}); {remedies[self.left_out.most_common(1)[0][0]]}"
            )
        if all(len(row.places) < 2 for row in self.rows):
            raise InputError(
                "every question has one graded candidate, so there is nothing to choose; add another lineage"
            )

    def describe_left_out(self) -> str:
        return ", ".join(f"{count:,} {reason}" for reason, count in self.left_out.most_common())


def by_strength(rows: Sequence[Row], default: str | None = None) -> tuple[str, ...]:
    """Lineages by the accuracy of their first answers, after the default if one is named."""
    right, asked = Counter[str](), Counter[str]()
    for row in rows:
        for name in set(row.lineages):
            right[name] += row.labels[row.first(name)]
            asked[name] += 1
    # A lineage seen on few rows is pulled towards the mean, and one seen on all is not reordered by that.
    mean = right.total() / max(1, asked.total())
    ranked = sorted(asked, key=lambda name: (-(right[name] + 10 * mean) / (asked[name] + 10), name))
    return tuple(dict.fromkeys([*([default] if default else []), *ranked]))


def _usable_columns(rows: list[Row], named: Sequence[str] | None) -> list[str]:
    answers = [
        (answer, bool(c.correct))
        for row in rows
        for answer, c in zip(row.whole.replies, row.record.candidates, strict=True)
    ]
    columns = list(dict.fromkeys(name for answer, _ in answers for name in answer.scores))
    if named is not None:
        if unknown := [name for name in named if name not in columns]:
            raise InputError(
                f"no candidate has the score {unknown[0]!r}; the scores are {', '.join(columns) or 'none'}"
            )
        return list(named)
    for name in columns:
        values, labels = map(
            np.array, zip(*((a.scores[name], label) for a, label in answers if name in a.scores), strict=True)
        )
        if _gives_away(values, labels):
            raise InputError(
                f"field scores.{name} all but equals the label, so it looks like a grader's output; remove it, "
                f"or pass --scores {name} if it is really known before grading"
            )
    return columns


def _gives_away(values: np.ndarray, labels: Flags) -> bool:
    """Whether one threshold, in either direction, sorts nearly all right answers from nearly all wrong ones."""
    right, wrong = np.sort(values[labels]), np.sort(values[~labels])
    if min(len(right), len(wrong)) < FEWEST_TO_JUDGE_A_LEAK:
        return len(values) >= 8 and len(set(right)) == len(set(wrong)) == 1 and right[0] != wrong[0]
    cuts = np.unique(values)
    gap = np.abs(
        np.searchsorted(right, cuts, "right") / len(right) - np.searchsorted(wrong, cuts, "right") / len(wrong)
    )
    return bool((1 + gap.max()) / 2 >= LEAK_ACCURACY)
