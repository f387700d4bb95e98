"""Records and their labels, made ready to fit on or to evaluate on."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from tiebreak.answers.answer import Extractor
from tiebreak.answers.question import Question
from tiebreak.errors import InputError
from tiebreak.learning.leaks import check_for_leak, concordance
from tiebreak.records.draw import Sample, draw_sample
from tiebreak.records.duplicates import Seen, group_duplicates
from tiebreak.records.io.reading import Data, as_dataset
from tiebreak.records.record import Candidate, Record

LabelKind = Literal["correct", "quality", "preference"]
MISSING, UNGRADED, SEEN, NOT_DRAWN = "a lineage is missing", "ungraded", "seen in training", "not drawn for labelling"


@dataclass
class Row:
    record: Record
    """With all of its usable candidates. Those of lineages that were not asked for still teach."""
    places: tuple[int, ...]
    """The candidates to choose among."""
    whole_labels: list[float]
    """One for each of the record's candidates: 1 or 0 for `correct`, else the `quality`. NaN where there is none."""
    extractor: Extractor | None = None
    weight: float = 1.0
    """How many of the file's questions it stands for, if `label` drew it as a sample."""

    @cached_property
    def whole(self) -> Question:
        return Question.of(self.record, self.extractor)

    @cached_property
    def question(self) -> Question:
        return self.whole if len(self.places) == len(self.whole_labels) else self.whole.among(self.places)

    @cached_property
    def labels(self) -> list[float]:
        return [self.whole_labels[place] for place in self.places]

    @cached_property
    def candidates(self) -> list[Candidate]:
        return [self.record.candidates[place] for place in self.places]

    @cached_property
    def lineages(self) -> list[str]:
        names = self.record.lineages()
        return [names[place] for place in self.places]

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
    """What the readers said about the files."""
    label_kind: LabelKind | None = "correct"
    """None if there are no labels at all."""
    lacking: Counter[str] = field(default_factory=Counter)
    """For each lineage, the rows that were left out for want of its answer or that answer's label."""
    sample: Sample | None = None
    """How the labelled rows were drawn, if `label` drew them."""
    _concordances: dict[str, tuple[float, int]] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def read(
        cls,
        data: Data,
        *,
        lineages: Sequence[str] | None = None,
        default: str | None = None,
        scores: Sequence[str] | None = None,
        extractor: Extractor | None = None,
        complete: bool = False,
        unlabelled: bool = False,
        trained_on: Seen | None = None,
    ) -> "Corpus":
        """With `unlabelled`, or if there are no labels at all, rows and candidates that have no label stay.

        With `complete`, all methods face the same rows: a row stays only if every lineage is there and labelled, and
        a failed generation is an empty answer with the worst label.
        """
        dataset = as_dataset(data)
        records = list(dataset)
        present = [name for r in records for name in r.lineages() + (r.failed_lineages() if complete else [])]
        wanted = _wanted(list(dict.fromkeys(present)), lineages, default)
        kind = _label_kind(records)
        unlabelled = unlabelled or kind is None
        sample = draw_sample(records) if complete and not unlabelled else None
        labels = (_label(candidate, kind) for record in records for candidate in record.candidates)
        worst = 0.0 if kind != "quality" else min(label for label in labels if not math.isnan(label))

        corpus = cls([], wanted, [], notes=list(dataset.notes), label_kind=kind, sample=sample)
        for index, record in enumerate(records):
            if complete:
                record = _with_failures(record, kind, worst)
            usable = [c for c in record.candidates if unlabelled or not math.isnan(_label(c, kind))]
            kept = record.with_candidates(usable).numbered(index + 1)
            places = tuple(place for place, name in enumerate(kept.lineages()) if name in wanted)
            row = Row(
                kept, places, [_label(c, kind) for c in usable], extractor, sample.weights[index] if sample else 1
            )
            asked = [name for name in record.lineages() if name in wanted]
            if not row.weight:
                corpus.left_out[NOT_DRAWN] += 1
            elif not asked or (complete and len(set(asked)) < len(wanted)):
                corpus.left_out[MISSING] += 1
                corpus.lacking.update(name for name in wanted if name not in asked)
            elif not places or (complete and len(places) < len(asked)):
                corpus.left_out[UNGRADED] += 1
                corpus.lacking.update(list(Counter(asked) - Counter(row.lineages)) if places else ())
            elif trained_on and record in trained_on:
                corpus.left_out[SEEN] += 1
            else:
                corpus.rows.append(row)
        corpus._check_enough(records)
        corpus.columns = corpus._usable_columns(scores)
        return corpus

    @cached_property
    def groups(self) -> NDArray[np.int64]:
        """A number for each row, shared by copies of one question. No split may part them."""
        return np.array(group_duplicates(row.record for row in self.rows), dtype=np.int64)

    def concordance(self, column: str) -> tuple[float, int]:
        """How often a score puts two of a question's answers in their labels' order, and on how many questions."""
        if column not in self._concordances:
            labels, domains = [row.whole_labels for row in self.rows], [row.record.domain for row in self.rows]
            self._concordances[column] = concordance(self._scores(column), labels, domains)
        return self._concordances[column]

    def _scores(self, column: str) -> list[list[float | None]]:
        return [[candidate.scores.get(column) for candidate in row.record.candidates] for row in self.rows]

    def _usable_columns(self, named: Sequence[str] | None) -> list[str]:
        scores = (candidate.scores for row in self.rows for candidate in row.record.candidates)
        columns = list(dict.fromkeys(name for part in scores for name, score in part.items() if score is not None))
        if named is None:
            for name in columns:
                check_for_leak(name, self._scores(name), [r.whole_labels for r in self.rows], self.concordance(name))
            return columns
        if unknown := [name for name in named if name not in columns]:
            raise InputError(
                f"no candidate has the score {unknown[0]!r}; the scores are {', '.join(columns) or 'none'}"
            )
        return list(named)

    def _check_enough(self, records: Sequence[Record]) -> None:
        if not records:
            raise InputError("there are no rows; give a file of questions and answers")
        if not self.rows:
            ((usual, _),) = Counter(tuple(sorted(set(record.lineages()))) for record in records).most_common(1)
            remedy = {
                UNGRADED: "add field correct, as `tiebreak grade` and `tiebreak label` do, or field quality",
                MISSING: f"name lineages that answer the same questions, as in --lineages {','.join(usual[:20])}",
                SEEN: "give questions that the selector was not fitted on",
                NOT_DRAWN: "label some with `tiebreak label`",
            }[self.left_out.most_common(1)[0][0]]
            raise InputError(f"no row is left ({self.describe_left_out()}); {remedy}")
        if all(len(row.places) < 2 for row in self.rows):
            raise InputError(
                "every question has one graded candidate, so there is nothing to choose; add another lineage"
            )

    def check_prices(self, prices: Mapping[str, float]) -> None:
        if unknown := [name for name in prices if name not in self.lineages]:
            raise InputError(f"--price names {unknown[0]!r}; the lineages are {', '.join(self.lineages)}")

    def describe_left_out(self) -> str:
        return ", ".join(f"{count:,} {reason}" for reason, count in self.left_out.most_common())


def by_strength(rows: Sequence[Row], default: str | None = None) -> tuple[str, ...]:
    """Lineages by the mean label of their first answers, after the default if one is named."""
    totals: dict[str, float] = {name: 0 for row in rows for name in row.lineages}
    asked = dict(totals)
    for row in rows:
        for name in dict.fromkeys(row.lineages):
            if not math.isnan(label := row.labels[row.first(name)]):
                totals[name] += row.weight * label
                asked[name] += row.weight
    # A lineage seen on few rows is pulled towards the mean, and one seen on all is not reordered by that.
    mean = sum(totals.values()) / max(1, sum(asked.values()))
    ranked = sorted(asked, key=lambda name: (-round((totals[name] + 10 * mean) / (asked[name] + 10), 12), name))
    return tuple(dict.fromkeys([*([default] if default else []), *ranked]))


def is_stand_in(candidate: Candidate) -> bool:
    """Whether it stands in for a failed generation."""
    return candidate.finish_reason == "error" and not candidate.text


def _wanted(present: list[str], lineages: Sequence[str] | None, default: str | None) -> list[str]:
    wanted = list(dict.fromkeys(lineages or present))
    for name, among in [*((name, present) for name in wanted), *([(default, wanted)] if default else [])]:
        if name not in among:
            raise InputError(f"no row has the lineage {name!r}; the lineages are {', '.join(among[:20])}")
    return wanted


def _label(candidate: Candidate, kind: LabelKind | None) -> float:
    label = candidate.correct if kind == "correct" else candidate.quality
    return float(label) if label is not None and math.isfinite(label) else math.nan


def _label_kind(records: Sequence[Record]) -> LabelKind | None:
    """A file with both kinds of label goes by the one that more candidates have."""
    graded = sum(candidate.correct is not None for record in records for candidate in record.candidates)
    rated = [[c.quality for c in r.candidates if c.quality is not None and math.isfinite(c.quality)] for r in records]
    if graded >= sum(map(len, rated)):
        return "correct" if graded else None
    is_preference = all(sorted(labels) in ([], [0, 1], [0.5, 0.5]) for labels in rated)
    return "preference" if is_preference else "quality"


def _with_failures(record: Record, kind: LabelKind | None, worst: float) -> Record:
    """Leaving out the questions that a lineage fails on would flatter it."""
    label: dict[str, object] = {} if kind is None else {"correct": False} if kind == "correct" else {"quality": worst}
    is_labelled = any(not math.isnan(_label(candidate, kind)) for candidate in record.candidates)
    candidates = [
        c.model_copy(update=label)
        if is_labelled and math.isnan(_label(c, kind)) and not c.text.strip() and not c.tool_calls
        else c
        for c in record.candidates
    ]
    names = record.lineages()
    for name, count in Counter(record.failed_lineages()).items():
        stand_in = Candidate.model_validate({"lineage": name, "text": "", "finish_reason": "error"} | label)
        if name not in names:
            candidates.append(stand_in)
        elif any(c.lineage == name and is_stand_in(c) for c in candidates):
            continue
        # A lineage is judged by its first sample. Which samples failed is not recorded, so that falls by lot.
        elif int(record.question_key(), 16) % (count + names.count(name)) < count:
            candidates.insert([c.lineage or "unnamed" for c in candidates].index(name), stand_in)
    return record.with_candidates(candidates)
