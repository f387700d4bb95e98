"""`select`: one pick a question. `score`: the judge's score on every candidate."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Unpack

from tiebreak.answers.question import Question
from tiebreak.jobs.run import Run, Summary, Task
from tiebreak.models import ModelLike
from tiebreak.models.protocol import Failure
from tiebreak.options import Choosing
from tiebreak.ranker.opening import SelectorLike, open_selector
from tiebreak.records.io.reading import Data, as_dataset
from tiebreak.records.record import Pick, Record
from tiebreak.selection.selector import Selector

if TYPE_CHECKING:
    from tiebreak.options import CacheLike
    from tiebreak.selection.judge import Judge


def select(
    data: Data,
    selector: SelectorLike | None = None,
    *,
    lineages: Sequence[str] | None = None,
    ray: str | None = None,
    **options: Unpack[Choosing],
) -> Run[Pick]:
    """Pick with a fitted selector or a judge. With neither, equivalent final answers vote."""
    return Run(Select(open_selector(selector, **options), options.get("default"), lineages), as_dataset(data), ray)


def score(
    data: Data,
    judge: ModelLike,
    *,
    name: str = "judge",
    lineages: Sequence[str] | None = None,
    template: str | None = None,
    cache: "CacheLike" = None,
    ray: str | None = None,
) -> Run[Record]:
    """Add `scores[name]` to every candidate, or to those of `lineages`."""
    from tiebreak.selection.judge import Judge

    return Run(Score(Judge(judge, template=template, cache=cache), name, lineages), as_dataset(data), ray)


class Select(Task[Pick]):
    verb, result = "Selecting", Pick

    def __init__(self, selector: Selector, default: str | None, lineages: Sequence[str] | None) -> None:
        self.selector, self.lineages = selector, lineages
        self.batch_size, self.uses_local_model = selector.batch_size, selector.uses_local_model
        self.named_lineages = [*(lineages or ()), *([default] if default else [])]

    def settings(self) -> dict[str, Any]:
        return {"selector": self.selector.fingerprint}

    def prepare(self, record: Record, number: int) -> Record:
        return (record.model_copy(update={"id": number}) if record.id is None else record).only(self.lineages)

    def __call__(self, records: list[Record]) -> list[Pick]:
        return self.selector.pick(records)

    def unfinished(self, result: Pick, record: Record) -> Record | None:
        return record if result.reason == "error" else None

    def tally(self, result: Pick, summary: Summary) -> None:
        summary.counts[result.reason] += 1
        if result.reason in ("chosen", "fallback", "error") and result.lineage is not None:
            summary.attempt(result.detail if result.reason == "error" else None)
        for gap in re.findall(r"(?:missing|unknown) (?:lineage|score) [^;]+|scores are bounds", result.detail or ""):
            summary.remarks[gap] += 1

    def conclude(self, summary: Summary) -> None:
        super().conclude(summary)
        summary.notes += self.selector.notes()


class Score(Task[Record]):
    verb, result = "Scoring", Record

    def __init__(self, judge: "Judge", name: str, lineages: Sequence[str] | None) -> None:
        self.judge, self.name, self.lineages = judge, name, lineages
        self.batch_size, self.uses_local_model = judge.batch_size, judge.uses_local_model
        self.named_lineages = lineages or ()

    def settings(self) -> dict[str, Any]:
        return {"judge": self.judge.fingerprint, "name": self.name, "lineages": self.lineages}

    def _wanted(self, record: Record) -> tuple[int, ...]:
        return tuple(
            place for place, name in enumerate(record.lineages()) if not self.lineages or name in self.lineages
        )

    def __call__(self, records: list[Record]) -> list[Record]:
        rows = self.judge.score([Question.of(record).among(self._wanted(record)) for record in records])
        scored = []
        for record, verdicts in zip(records, rows, strict=True):
            data = record.to_dict()
            for place, verdict in zip(self._wanted(record), verdicts, strict=True):
                candidate = data["candidates"][place]
                candidate.pop("score_note", None)
                value = None if isinstance(verdict, Failure) else verdict.value
                candidate["scores"] = candidate.get("scores", {}) | {self.name: value}
                if isinstance(verdict, Failure):
                    candidate["score_note"] = f"{verdict.reason}: {verdict.detail}"
                elif verdict.bounded:
                    candidate["score_note"] = "bound: a label was below the server's list"
            scored.append(Record.model_validate(data))
        return scored

    def _notes(self, record: Record) -> list[str]:
        return [(record.candidates[place].model_extra or {}).get("score_note", "") for place in self._wanted(record)]

    def unfinished(self, result: Record, record: Record) -> Record | None:
        return record if any(note.startswith("error") for note in self._notes(result)) else None

    def tally(self, result: Record, summary: Summary) -> None:
        for note in self._notes(result):
            kind, _, detail = note.partition(": ")
            summary.counts[kind or "candidates scored"] += 1
            summary.attempt(detail if kind == "error" else None)

    def conclude(self, summary: Summary) -> None:
        super().conclude(summary)
        summary.notes += self.judge.notes()
