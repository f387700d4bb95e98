"""One signal alone chooses: the highest value in its first column wins."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from tiebreak.answers.question import Question
from tiebreak.models.cache import Cache
from tiebreak.models.protocol import Failure
from tiebreak.records.digest import digest
from tiebreak.selection.commit import Evidence
from tiebreak.selection.selector import Selector
from tiebreak.signals.computing import compute, first_column
from tiebreak.signals.signal import Block, Signal, usage_of
from tiebreak.usage import Usage


@dataclass(frozen=True, eq=False, kw_only=True)
class SignalSelector(Selector):
    """A selector that computes signals."""

    signals: tuple[Signal, ...]
    cache: Cache = field(default_factory=Cache)

    @property
    def uses_local_model(self) -> bool:
        return any(signal.model and signal.model.is_local for signal in self.signals)

    @property
    def batch_size(self) -> int:
        return 16 if self.uses_local_model else 256 if all(signal.cost == "free" for signal in self.signals) else 64

    @property
    def usage(self) -> Usage:
        return usage_of(self.signals)

    def warm_up(self) -> None:
        for signal in self.signals:
            signal.warm_up()

    def notes(self) -> list[str]:
        return [f"{self.cache.hits:,} scores came from the cache."] if self.cache.hits else []


@dataclass(frozen=True, eq=False, kw_only=True)
class Highest(SignalSelector):
    @property
    def fingerprint(self) -> str:
        return digest(super().fingerprint, self.signals[0].fingerprint)

    def notes(self) -> list[str]:
        unproven = (
            f"The {self.signals[0].name} signal is unproven until `tiebreak evaluate` has tested it on your data."
        )
        return [*super().notes(), unproven]

    def weigh(self, questions: Sequence[Question]) -> list[Evidence | Failure]:
        blocks = compute(self.signals[0], questions, self.cache, [self.policy.default(q) for q in questions])
        return [self._evidence(question, block) for question, block in zip(questions, blocks, strict=True)]

    def _evidence(self, question: Question, block: Block | Failure) -> Evidence | Failure:
        if isinstance(block, Failure):
            return block
        signal = self.signals[0]
        scores = [None if math.isnan(score) else score for score in first_column(signal, block)]
        return Evidence(scores, remarks=tuple(signal.remarks(question, block)))
