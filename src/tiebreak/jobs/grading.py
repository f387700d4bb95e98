"""`grade`: adds `correct` to every candidate."""

import os
from abc import abstractmethod
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any, Unpack

from tiebreak.answers import Extractor
from tiebreak.errors import InputError
from tiebreak.grading.assessors import ASSESSORS, Grader, OwnAssessor
from tiebreak.grading.judge import JudgeAssessor
from tiebreak.grading.verdict import NO_GOLD, Verdict
from tiebreak.importing import function_digest, import_function
from tiebreak.jobs.run import Run, Summary, Task
from tiebreak.models import open_model
from tiebreak.options import Reading, checked
from tiebreak.records.io.reading import Data, as_dataset
from tiebreak.records.record import Candidate, Record, calls_text

NOTE, KEPT, REPLACED = "grade_note", "grade_kept", "grade_replaced"
"""What grading adds to a candidate: why, that its label is not from this run, and the label that it had before."""


def grade(
    data: Data,
    *,
    assessor: str | OwnAssessor | None = None,
    timeout: float = 10,
    lineages: Sequence[str] | None = None,
    ray: str | None = None,
    **options: Unpack[Reading],
) -> Run[Record]:
    """Add `correct` to each candidate, from its question's gold answer or tests.

    Args:
        data: Files, a table or rows.
        assessor: Replaces each row's own: an assessor's name, `judge:MODEL`, or a function of the record and a
            candidate.
        timeout: The seconds allowed for one candidate's code, or for comparing one formula.
        lineages: Grade only these lineages' candidates.
        ray: The address of a Ray cluster to run on; "local" starts one here.
        **options: What counts as a reply's answer.

    Returns:
        A run of records.
    """
    if not timeout > 0:
        raise InputError("--timeout must be above 0 seconds")
    extractor = Extractor.of(**checked(Reading, options))
    if isinstance(assessor, str) and assessor.startswith("judge:") and assessor != "judge:":
        return Run(GradeByJudge(assessor.removeprefix("judge:"), lineages or (), extractor), as_dataset(data), ray)
    if isinstance(assessor, str) and ":" in assessor.rstrip(":"):
        assessor = import_function(assessor.removeprefix("python:"))
    if isinstance(assessor, str) and assessor not in ASSESSORS:
        raise InputError(f"no assessor called {assessor!r}; use {', '.join(ASSESSORS)}, judge:MODEL or module:function")
    return Run(GradeByRule(assessor, timeout, lineages or (), extractor), as_dataset(data), ray)


class Grade(Task[Record]):
    verb, result, batch_size, worth_resuming = "Grading", Record, 64, True

    def __init__(self, lineages: Sequence[str], extractor: Extractor | None) -> None:
        self.named_lineages, self.extractor = lineages, extractor
        self._seen: Counter[str] = Counter()

    @abstractmethod
    def verdicts(self, records: list[Record]) -> list[Verdict]:
        """One for each candidate that is asked about, in order."""

    def settings(self) -> dict[str, Any]:
        field, key = (self.extractor.field, self.extractor.key) if self.extractor else (None, None)
        return {"lineages": self.named_lineages, "field": field, "key": key and function_digest(key)}

    def asked(self, record: Record) -> list[Candidate]:
        return record.only(self.named_lineages or None).candidates

    def __call__(self, records: list[Record]) -> list[Record]:
        verdicts, named = iter(self.verdicts(records)), self.named_lineages
        return [
            record.with_candidates(
                [
                    _labelled(candidate, next(verdicts)) if not named or lineage in named else candidate
                    for lineage, candidate in zip(record.lineages(), record.candidates, strict=True)
                ]
            )
            for record in records
        ]

    def tally(self, result: Record, summary: Summary) -> None:
        if summary.rows == 1:
            self._seen.clear()
        asked = self.asked(result)
        summary.counts["of other lineages left alone"] += len(result.candidates) - len(asked)
        for candidate in asked:
            extra = candidate.model_extra or {}
            outcome = {True: "right", False: "wrong", None: "not graded"}[candidate.correct]
            outcome = "not graded, label kept" if extra.get(KEPT) else outcome
            summary.counts[f"{outcome} ({extra[NOTE]})" if NOTE in extra else outcome] += 1
            self._seen["gold"] += extra.get(NOTE) != NO_GOLD.note
            self._seen["labels"] += candidate.has_label
            self._seen["now right" if candidate.correct else "now wrong"] += REPLACED in extra

    def conclude(self, summary: Summary) -> None:
        seen, remedy = self._seen, "add field gold, or name it with --column gold=NAME"
        if seen and not seen["gold"]:
            if not seen["labels"]:
                raise InputError(f"no row has a gold answer or tests; {remedy}")
            summary.notes.append(f"Nothing was graded, since no row has a gold answer or tests; {remedy}.")
        if changed := seen["now right"] + seen["now wrong"]:
            summary.notes.append(
                f"Changed {changed:,} of the labels that the input came with: {seen['now right']:,} to right and "
                f"{seen['now wrong']:,} to wrong. Field {REPLACED} holds each old label."
            )


class GradeByRule(Grade):
    def __init__(
        self, assessor: str | OwnAssessor | None, timeout: float, lineages: Sequence[str], extractor: Extractor | None
    ) -> None:
        super().__init__(lineages, extractor)
        self.assessor, self.timeout = assessor, timeout

    @cached_property
    def grader(self) -> Grader:
        return Grader(self.assessor, self.timeout, self.extractor)

    def settings(self) -> dict[str, Any]:
        assessor = function_digest(self.assessor) if callable(self.assessor) else self.assessor
        return super().settings() | {"assessor": assessor, "timeout": self.timeout}

    def verdicts(self, records: list[Record]) -> list[Verdict]:
        runs_code = any(self.grader.assessor_for(record) == "code" for record in records)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            return [verdict for row in (pool.map if runs_code else map)(self._row, records) for verdict in row]

    def _row(self, record: Record) -> list[Verdict]:
        known: dict[object, Verdict] = {}
        verdicts = []
        for place, candidate in enumerate(self.asked(record)):
            same = (candidate.text, calls_text(candidate.tool_calls), candidate.finish_reason)
            if (key := place if callable(self.assessor) else same) not in known:
                known[key] = self.grader.grade(record, candidate)
            verdicts.append(known[key])
        return verdicts


class GradeByJudge(Grade):
    def __init__(self, model: str, lineages: Sequence[str], extractor: Extractor | None) -> None:
        super().__init__(lineages, extractor)
        self.model, self.uses_local_model = model, open_model(model).is_local

    @cached_property
    def judge(self) -> JudgeAssessor:
        return JudgeAssessor(open_model(self.model), self.extractor)

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"judge": open_model(self.model).fingerprint}

    def verdicts(self, records: list[Record]) -> list[Verdict]:
        return self.judge.grade([(record, candidate) for record in records for candidate in self.asked(record)])

    def unfinished(self, result: Record, record: Record) -> Record | None:
        ungraded = (c.correct is None or KEPT in (c.model_extra or {}) for c in self.asked(result))
        return record if any(ungraded) else None


def _labelled(candidate: Candidate, verdict: Verdict) -> Candidate:
    """A label that the row came with stays unless there is a verdict to put in its place."""
    fields = candidate.model_dump(exclude_unset=True, exclude={NOTE, KEPT, REPLACED})
    if verdict.correct and candidate.correct is False and fields.get("plus_status") not in (None, "pass"):
        verdict = Verdict(None, "it failed EvalPlus's further tests, which the row does not hold")
    fields["correct"] = candidate.correct if verdict.correct is None else verdict.correct
    if verdict.note:
        fields[NOTE] = verdict.note
    if candidate.correct is not None and verdict.correct != candidate.correct:
        fields |= {KEPT: True} if verdict.correct is None else {REPLACED: candidate.correct}
    return Candidate.model_validate(fields)
