"""What every selector shares: rows that need no scores pass through, and the rest go to the commit rule."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar, Self

from tiebreak.answers.answer import Extractor
from tiebreak.answers.question import Question
from tiebreak.errors import InputError
from tiebreak.importing import function_digest
from tiebreak.models.protocol import Failure
from tiebreak.records.digest import digest
from tiebreak.records.record import SETTLED, Pick, Record
from tiebreak.selection.commit import Decision, Evidence, Policy, commit, settle
from tiebreak.selection.drift import WINDOW, DriftMonitor
from tiebreak.signals.signal import Signal
from tiebreak.usage import Usage


@dataclass(frozen=True, eq=False)
class Selector(ABC):
    """Picks one candidate a question. A subclass gives `weigh`."""

    policy: Policy = Policy()
    extractor: Extractor | None = None
    """The user's rule for what a reply's answer is."""

    explains: bool = False

    is_fitted: ClassVar[bool] = False

    @abstractmethod
    def weigh(self, questions: Sequence[Question]) -> list[Evidence | Failure]:
        """A score for each candidate of each question."""

    def changed(self, **fields: Any) -> Self:
        """A copy with other values in these fields. It shares its weights and models."""
        other = copy.copy(self)
        vars(other).update(fields)
        return other

    def given(self, signals: Sequence[Signal]) -> Self:
        """A copy that uses signals which the user has named."""
        if signals:
            raise InputError(f"this selector has no use for the signal {signals[0].name}; drop one of the two")
        return self

    def adapted(self, min_accuracy: float | None, rename: Mapping[str, str] | None) -> Self:
        """A copy under these two options, if they are given."""
        if min_accuracy is not None or rename:
            option = "--rename" if rename else "--min-accuracy"
            raise InputError(f"{option} needs a selector that `tiebreak fit` saved; add --selector DIR")
        return self

    def known_name(self, lineage: str) -> str:
        """The name that a lineage had in training."""
        return lineage

    def monitor(self, window: int | None = WINDOW) -> DriftMonitor:
        """Tells whether the last so many picks are like those on its training data."""
        return DriftMonitor({}, 0, window)

    @property
    def batch_size(self) -> int:
        """Rows that it is worth handing over at once."""
        return 256

    @property
    def uses_local_model(self) -> bool:
        return False

    @property
    def is_quick(self) -> bool:
        """It runs no model and none of the user's code, so no row can hold up the others in its batch for long."""
        return False

    @property
    def decoding(self) -> Mapping[str, Any] | None:
        """How the answers that it was fitted on were generated, if that is known."""
        return None

    @property
    def fingerprint(self) -> str:
        reads = self.extractor and (self.extractor.field, self.extractor.key and function_digest(self.extractor.key))
        return digest(type(self).__name__, asdict(self.policy), reads, self.explains)

    @property
    def usage(self) -> Usage:
        return Usage()

    def notes(self) -> list[str]:
        """For the end of a run's summary."""
        return []

    def warm_up(self) -> None:
        """Load models now, so that a fault shows at the start and no request waits."""

    def calls_for(self, lineages: Collection[str]) -> list[str]:
        """The calls that make a row like those it was fitted on, a name for each."""
        return list(lineages)

    def plan_for(self, lineages: Collection[str]) -> list[str]:
        """The order in which to ask lineages, a name for each call."""
        raise InputError("only a selector fitted by the light or full method has an order to ask lineages in")

    def has_enough(self, questions: Sequence[Question]) -> list[bool]:
        """Whether each question can stop before the next call of the plan."""
        return [False] * len(questions)

    def question(self, record: Record) -> Question:
        """All that this selector may see of a record."""
        return Question.of(record, self.extractor)

    def as_read(self, questions: Sequence[Question]) -> list[Question]:
        """The questions, with their answers read by this selector's rule."""
        return [q if q.extractor == self.extractor else replace(q, extractor=self.extractor) for q in questions]

    def decide(self, questions: Sequence[Question]) -> list[Decision]:
        questions = self.as_read(questions)
        settled = [settle(question, self.policy) for question in questions]
        contested = [question for question, decision in zip(questions, settled, strict=True) if decision is None]
        weighed = iter(self.weigh(contested) if contested else ())
        return [done or self.conclude(q, next(weighed)) for q, done in zip(questions, settled, strict=True)]

    def conclude(self, question: Question, evidence: Evidence | Failure) -> Decision:
        if isinstance(evidence, Failure):
            return failed(question, evidence, self.policy)
        return commit(question, evidence, self.policy)

    def why(self, question: Question, decision: Decision) -> list[str]:
        """The few things that decided a pick, in plain words."""
        place, outcomes, scores = decision.index, question.outcomes, decision.scores
        said = [f"{outcomes.count(outcomes[place])} of {len(outcomes)} replies give this answer."]
        others = [
            s for s, outcome in zip(scores, outcomes, strict=True) if s is not None and outcome != outcomes[place]
        ]
        if (own := scores[place]) is not None and others:
            said.append(f"It scores {own:.3g}, and the best other answer {max(others):.3g}.")
        is_kept = decision.reason not in (*SETTLED, "chosen")
        return [*([f"It is the default: {decision.detail}."] if is_kept else []), *(decision.why or said)]

    def pick(self, records: Sequence[Record]) -> list[Pick]:
        questions = [self.question(record) for record in records if record.candidates]
        decided = zip(questions, self.decide(questions), strict=True)

        def picked(record: Record, question: Question, decision: Decision) -> Pick:
            pick = as_pick(record, question, decision)
            return pick.model_copy(update={"why": self.why(question, decision)}) if self.explains else pick

        return [
            picked(record, *next(decided))
            if record.candidates
            else Pick(id=record.id, lineage=None, text=None, reason="error", detail="the row has no candidate")
            for record in records
        ]


def failed(question: Question, failure: Failure, policy: Policy) -> Decision:
    """The default is kept, unless it is empty, cut off or a refusal and another is not."""
    kept = commit(question, Evidence([None] * len(question.replies), abstain=failure.detail), policy)
    return replace(kept, reason=failure.reason, detail=failure.detail)


def as_pick(record: Record, question: Question, decision: Decision) -> Pick:
    candidate = record.candidates[decision.index]
    return Pick(
        id=record.id,
        lineage=record.lineages()[decision.index],
        text=candidate.text,
        answer=question.answers[decision.index].shown,
        tool_calls=candidate.tool_calls or None,
        reason=decision.reason,
        p_correct=decision.p_correct,
        risk=decision.risk,
        index=decision.index,
        scores=list(decision.scores),
        detail=decision.detail,
        remarks=list(decision.remarks),
        needs_review=decision.needs_review,
    )
