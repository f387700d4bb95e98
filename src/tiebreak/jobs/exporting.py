"""`export`: the answers worth training on, from labels, or else from a selector's confident picks."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Unpack

from tiebreak.answers.question import Question
from tiebreak.errors import InputError
from tiebreak.jobs.examples import READ_BY_TRL, Example, Examples, trl_row
from tiebreak.jobs.run import Run, Summary, Task
from tiebreak.options import Choosing
from tiebreak.ranker.opening import SelectorLike, open_selector
from tiebreak.records.io.reading import Data, as_dataset
from tiebreak.records.record import FAILED, SETTLED, Candidate, Pick, Record
from tiebreak.selection.selector import Selector
from tiebreak.selection.vote import Vote

Format = Literal["sft", "dpo"]
FROM_LABELS, FROM_PICKS = "exported from labels", "exported from picks"
UNLABELLED = "with no label (add --min-confidence X to use picks)"


def export(
    data: Data,
    format: Format = "sft",
    selector: SelectorLike | None = None,
    *,
    min_confidence: float | None = None,
    min_quality: float | None = None,
    keep: Sequence[str] = (),
    lineages: Sequence[str] | None = None,
    **options: Unpack[Choosing],
) -> Examples:
    """Make training data in TRL's formats, with at most one example a question.

    Args:
        data: Files, a table or rows.
        format: "sft" for a prompt and a good answer, or "dpo" for a worse one too.
        selector: A fitted selector, or its folder, for the questions with no label. With none, they are voted on.
        min_confidence: How sure a pick must be, from 0 to 1. Without it, questions with no label are left out.
        min_quality: The lowest `quality` that counts as good.
        keep: More columns to carry over, from the question or from the chosen answer.
        lineages: Choose among these lineages only.
        **options: How to choose where there is no label.

    Returns:
        The examples. Iterate them as dictionaries, or call `write(path)` or `to_dataset()`, and then read `summary`.
    """
    if format not in ("sft", "dpo"):
        raise InputError(f"there is no format called {format!r}; use sft or dpo")
    if min_confidence is not None and not 0 <= min_confidence <= 1:
        raise InputError("--min-confidence is a chance of being right; give a number from 0 to 1")
    if taken := READ_BY_TRL.intersection(keep):
        raise InputError(f"TRL gives the column {min(taken)!r} a meaning of its own; rename yours to keep it")
    chooser = open_selector(selector, **options)
    if min_confidence is None and (selector is not None or options.get("judge") is not None):
        raise InputError("say how sure a pick must be, as in --min-confidence 0.9")
    task = Export(format, chooser, min_confidence, min_quality, keep, lineages)
    task.batch_size = chooser.batch_size
    task.named_lineages = [*(lineages or ()), *filter(None, [options.get("default")])]
    task.inputs = [selector] if isinstance(selector, str | os.PathLike) else []
    return Examples(Run(task, as_dataset(data)))


class Choice(NamedTuple):
    chosen: int
    worse: list[int]
    """Complete answers known to be worse, the worst first."""


@dataclass
class Export(Task[Example]):
    format: Format
    selector: Selector
    min_confidence: float | None
    min_quality: float | None
    keep: Sequence[str]
    lineages: Sequence[str] | None
    _found: set[str] = field(default_factory=set)
    verb, result = "Exporting", Example

    def settings(self) -> dict[str, Any]:
        return {"format": self.format, "selector": self.selector.fingerprint}

    def prepare(self, record: Record, number: int) -> Record:
        return record.numbered(number).only(self.lineages)

    def __call__(self, records: list[Record]) -> list[Example]:
        asked = [place for place, record in enumerate(records) if not any(c.has_label for c in record.candidates)]
        picks = {}
        if self.min_confidence is not None:
            picks = dict(zip(asked, self.selector.pick([records[place] for place in asked]), strict=True))
        return [self._example(record, picks.get(place)) for place, record in enumerate(records)]

    def _example(self, record: Record, pick: Pick | None) -> Example:
        question = self.selector.question(record)
        choice = self._by_labels(record, question) if pick is None else self._by_pick(pick, question)
        if isinstance(choice, str):
            return Example(outcome=choice)
        chosen, replies = record.candidates[choice.chosen], question.replies
        worse = [place for place in choice.worse if replies[place].content != replies[choice.chosen].content]
        if self.format == "sft":
            row = trl_row(record, completion=chosen)
        elif worse:
            row = trl_row(record, chosen=chosen, rejected=record.candidates[worse[0]])
        else:
            return Example(outcome="with no worse answer to reject")
        if self.keep:
            columns = record.to_dict() | chosen.model_dump(exclude_unset=True)
            self._found.update(columns.keys() & self.keep)
            row |= {name: columns.get(name) for name in self.keep}
        return Example(outcome=FROM_LABELS if pick is None else FROM_PICKS, row=row)

    def _by_labels(self, record: Record, question: Question) -> Choice | str:
        """Right beats wrong, and `quality` decides among answers that `correct` does not tell apart."""
        labelled = {place: candidate for place, candidate in enumerate(record.candidates) if candidate.has_label}
        if not labelled:
            return UNLABELLED

        def merit(place: int) -> tuple[int, float, int]:
            candidate = labelled[place]
            quality = -math.inf if candidate.quality is None else candidate.quality
            preference = -self.selector.policy.rank(question.replies[place].lineage)
            return [False, None, True].index(candidate.correct), quality, preference

        def is_good(candidate: Candidate) -> bool:
            if candidate.correct is False:
                return False
            if self.min_quality is not None:
                return candidate.quality is not None and candidate.quality >= self.min_quality
            return candidate.correct or any(_beats(candidate, other) for other in labelled.values())

        complete = [place for place in labelled if question.replies[place].is_complete]
        if not complete or not is_good(labelled[best := max(complete, key=merit)]):
            return "with no answer labelled good"
        return Choice(best, sorted((place for place in complete if _beats(labelled[best], labelled[place])), key=merit))

    def _by_pick(self, pick: Pick, question: Question) -> Choice | str:
        if pick.index is None or pick.reason in FAILED:
            return "where the selector failed"
        confidence, scores = pick.p_correct, pick.scores
        if confidence is None and isinstance(self.selector, Vote):
            # A lone answer agrees with itself, which shows nothing.
            votes = len(scores) if pick.reason in SETTLED else scores[pick.index] or 0
            confidence = votes / len(scores) if votes > 1 else 0
        if confidence is None:
            return "where the selector gives no confidence"
        if confidence < (self.min_confidence or 0) or pick.needs_review or not question.replies[pick.index].is_complete:
            return "below the confidence"
        top = scores[pick.index]
        lower = [
            (score, place)
            for place, score in enumerate(scores)
            if score is not None and top is not None and score < top
            if question.replies[place].is_complete and question.outcomes[place] != question.outcomes[pick.index]
        ]
        return Choice(pick.index, [place for _, place in sorted(lower)])

    def tally(self, result: Example, summary: Summary) -> None:
        summary.counts[result.outcome if result.row else f"left out {result.outcome}"] += 1

    def conclude(self, summary: Summary) -> None:
        if not summary.counts[FROM_LABELS] and not summary.counts[FROM_PICKS]:
            raise InputError(f"there is nothing to export from {summary}")
        if missing := [name for name in self.keep if name not in self._found]:
            raise InputError(f"no exported question or answer has the column {missing[0]!r}; check --keep")
        summary.notes += self.selector.notes() if self.min_confidence is not None else []


def _beats(one: Candidate, other: Candidate) -> bool:
    if one.correct is not None and other.correct is not None and one.correct != other.correct:
        return one.correct
    return one.quality is not None and other.quality is not None and one.quality > other.quality
