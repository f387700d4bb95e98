"""`grade`: adds `correct` to every candidate."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

from tiebreak.errors import InputError
from tiebreak.grading.assessors import ASSESSORS, Grader, OwnAssessor
from tiebreak.grading.verdict import NO_GOLD, Verdict
from tiebreak.importing import function_digest, import_function
from tiebreak.jobs.run import Run, Summary, Task
from tiebreak.records.io.reading import Data, as_dataset
from tiebreak.records.record import Candidate, Record, calls_text


def grade(
    data: Data,
    *,
    assessor: str | OwnAssessor | None = None,
    timeout: float = 10,
    lineages: Sequence[str] | None = None,
    ray: str | None = None,
) -> Run[Record]:
    """`assessor` replaces each row's own. It may be a function of the record and a candidate, or `module:function`."""
    if isinstance(assessor, str) and ":" in assessor:
        assessor = import_function(assessor.removeprefix("python:"))
    if isinstance(assessor, str) and assessor not in ASSESSORS:
        raise InputError(f"no assessor called {assessor!r}; use {', '.join(ASSESSORS)} or module:function")
    if not timeout > 0:
        raise InputError("--timeout must be above 0 seconds")
    return Run(Grade(assessor, timeout, lineages or ()), as_dataset(data), ray)


class Grade(Task[Record]):
    verb, result, batch_size, worth_resuming = "Grading", Record, 64, True

    def __init__(self, assessor: str | OwnAssessor | None, timeout: float, lineages: Sequence[str]) -> None:
        self.assessor, self.timeout, self.named_lineages = assessor, timeout, lineages

    @cached_property
    def grader(self) -> Grader:
        return Grader(self.assessor, self.timeout)

    def settings(self) -> dict[str, Any]:
        return {
            "assessor": function_digest(self.assessor) if callable(self.assessor) else self.assessor,
            "timeout": self.timeout,
            "lineages": self.named_lineages,
        }

    def __call__(self, records: list[Record]) -> list[Record]:
        runs_code = any(self.grader.assessor_for(record) == "code" for record in records)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            return list((pool.map if runs_code else map)(self._graded, records))

    def _graded(self, record: Record) -> Record:
        verdicts: dict[object, Verdict] = {}
        candidates = []
        for place, candidate in enumerate(record.candidates):
            if self.named_lineages and candidate.lineage not in self.named_lineages:
                candidates.append(candidate)
                continue
            key = place if callable(self.assessor) else (candidate.text, calls_text(candidate.tool_calls))
            if key not in verdicts:
                verdicts[key] = self.grader.grade(record, candidate)
            candidates.append(_labelled(candidate, verdicts[key]))
        return record.with_candidates(candidates)

    def tally(self, result: Record, summary: Summary) -> None:
        for candidate in result.candidates:
            outcome = {True: "right", False: "wrong", None: "not graded"}[candidate.correct]
            note = (candidate.model_extra or {}).get("grade_note")
            summary.counts[f"{outcome} ({note})" if note else outcome] += 1
            summary.attempt(NO_GOLD.note if candidate.correct is None and note == NO_GOLD.note else None)

    def conclude(self, summary: Summary) -> None:
        if summary.failed and summary.failed == summary.attempted:
            raise InputError("no row has a gold answer or tests; add field gold, or name it with --column gold=NAME")
        summary.failures.clear()


def _labelled(candidate: Candidate, verdict: Verdict) -> Candidate:
    """A label that the row came with is kept where there is nothing to grade against."""
    if verdict.correct is None and candidate.correct is not None:
        return candidate
    fields = {name: value for name, value in candidate.model_dump(exclude_unset=True).items() if name != "grade_note"}
    return Candidate.model_validate(
        fields | {"correct": verdict.correct} | ({"grade_note": verdict.note} if verdict.note else {})
    )
