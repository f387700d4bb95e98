"""One signal alone chooses: the highest value in its first column wins."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from tiebreak.answers.question import Question
from tiebreak.models.cache import Cache
from tiebreak.models.protocol import Failure
from tiebreak.records.digest import digest
from tiebreak.selection.commit import TIE, Evidence
from tiebreak.selection.selector import Selector
from tiebreak.signals.computing import compute, first_column
from tiebreak.signals.signal import Block, Signal, usage_of, uses_local_model
from tiebreak.usage import Usage
from tiebreak.wording import counted


@dataclass(frozen=True, eq=False, kw_only=True)
class SignalSelector(Selector):
    """A selector that computes signals."""

    signals: tuple[Signal, ...]
    cache: Cache = field(default_factory=Cache)

    @property
    def all_signals(self) -> tuple[Signal, ...]:
        """Every signal that it may compute."""
        return self.signals

    @property
    def uses_local_model(self) -> bool:
        return uses_local_model(self.all_signals)

    @property
    def batch_size(self) -> int:
        return 128 if all(signal.cost == "free" for signal in self.all_signals) else 64

    @property
    def usage(self) -> Usage:
        return usage_of(self.all_signals)

    def warm_up(self) -> None:
        for signal in self.all_signals:
            signal.warm_up()

    def notes(self) -> list[str]:
        paid = [(signal.name, usage_of([signal]).calls) for signal in self.all_signals if signal.cost == "paid"]
        made = [f"The {name} signal made {counted(calls, 'call')}." for name, calls in paid if calls]
        return made + self.cache.notes()


@dataclass(frozen=True, eq=False, kw_only=True)
class Highest(SignalSelector):
    @property
    def fingerprint(self) -> str:
        return digest(super().fingerprint, self.signals[0].fingerprint)

    def notes(self) -> list[str]:
        unproven = "This way of choosing is unproven until `tiebreak evaluate` has tested it on your data."
        return [*super().notes(), unproven]

    def weigh(self, questions: Sequence[Question]) -> list[Evidence | Failure]:
        blocks = compute(self.signals[0], questions, self.cache, [self.policy.default(q) for q in questions])
        return [self._evidence(question, block) for question, block in zip(questions, blocks, strict=True)]

    def _evidence(self, question: Question, block: Block | Failure) -> Evidence | Failure:
        if isinstance(block, Failure):
            return block
        signal = self.signals[0]
        scores = [None if math.isnan(score) else score for score in first_column(signal, block)]
        evidence = Evidence(scores, remarks=tuple(signal.remarks(question, block)))
        return self._untied(question, evidence) if signal.is_coarse else evidence

    def _untied(self, question: Question, evidence: Evidence) -> Evidence:
        """When different challengers tie, and all beat the default, the default is the one answer not to keep."""
        scores = {i: s for i, s in enumerate(evidence.scores) if s is not None and question.replies[i].is_complete}
        top = max(scores.values(), default=0)
        tied = {question.outcomes[place] for place, score in scores.items() if score >= top - TIE}
        if len(tied) < 2 or top - scores.get(self.policy.default(question), top) <= self.policy.margin + TIE:
            return evidence
        remark = "challengers tie above the default, and one of them is taken"
        return replace(evidence, outcomes=["tied"] * len(question.replies), remarks=(*evidence.remarks, remark))
