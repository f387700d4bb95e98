"""What every selector shares: rows that need no scores pass through, and the rest go to the commit rule."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import asdict, replace

from tiebreak.answers.question import Question
from tiebreak.errors import InputError
from tiebreak.models.protocol import Failure
from tiebreak.records.digest import digest
from tiebreak.records.record import Pick, Record
from tiebreak.selection.commit import Decision, Evidence, Policy, commit, settle
from tiebreak.usage import Usage


class Selector(ABC):
    batch_size = 256
    """Rows that it is worth handing over at once."""
    uses_local_model = False

    def __init__(self, policy: Policy) -> None:
        self.policy = policy

    @abstractmethod
    def weigh(self, questions: Sequence[Question]) -> list[Evidence | Failure]: ...

    @property
    def fingerprint(self) -> str:
        return digest(type(self).__name__, asdict(self.policy))

    @property
    def usage(self) -> Usage:
        return Usage()

    def notes(self) -> list[str]:
        return []

    def warm_up(self) -> None:
        """Load models now, so that a fault shows at the start and no request waits."""

    def base_rate(self, question: Question, decision: Decision) -> float | None:
        """The chance of being right when nothing was scored, if training has shown it."""
        return None

    def calls_for(self, lineages: Collection[str]) -> list[str]:
        """The calls that make a row like those it was fitted on, a name for each."""
        return list(lineages)

    def plan_for(self, lineages: Collection[str]) -> list[str]:
        """The order in which to ask lineages, a name for each call."""
        raise InputError("only a selector fitted by the light or full method has an order to ask lineages in")

    def has_enough(self, questions: Sequence[Question]) -> list[bool]:
        """Whether each question can stop before the next call of the plan."""
        return [False] * len(questions)

    def decide(self, questions: Sequence[Question]) -> list[Decision]:
        return self._decide(questions, lambda contested: self.weigh([questions[index] for index in contested]))

    def _decide(
        self, questions: Sequence[Question], weigh: Callable[[list[int]], Sequence[Evidence | Failure]]
    ) -> list[Decision]:
        settled = [settle(question, self.policy) for question in questions]
        contested = [index for index, decision in enumerate(settled) if decision is None]
        weighed = iter(weigh(contested) if contested else ())
        decisions = []
        for question, decision in zip(questions, settled, strict=True):
            decision = decision or self._conclude(question, next(weighed))
            if decision.p_correct is None and (rate := self.base_rate(question, decision)) is not None:
                decision = replace(decision, p_correct=rate)
            decisions.append(decision)
        return decisions

    def _conclude(self, question: Question, evidence: Evidence | Failure) -> Decision:
        if isinstance(evidence, Failure):
            return failed(question, evidence, self.policy)
        return commit(question, evidence, self.policy)

    def pick(self, records: Sequence[Record]) -> list[Pick]:
        decisions = iter(self.decide([Question.of(record) for record in records if record.candidates]))
        return [
            as_pick(record, next(decisions))
            if record.candidates
            else Pick(id=record.id, lineage=None, text=None, reason="error", detail="the row has no candidate")
            for record in records
        ]


def failed(question: Question, failure: Failure, policy: Policy) -> Decision:
    return Decision(
        policy.default(question), failure.reason, scores=[None] * len(question.replies), detail=failure.detail
    )


def as_pick(record: Record, decision: Decision) -> Pick:
    candidate = record.candidates[decision.index]
    return Pick(
        id=record.id,
        lineage=record.lineages()[decision.index],
        text=candidate.text,
        tool_calls=candidate.tool_calls or None,
        reason=decision.reason,
        p_correct=decision.p_correct,
        risk=decision.risk,
        index=decision.index,
        scores=list(decision.scores),
        detail=decision.detail,
    )
