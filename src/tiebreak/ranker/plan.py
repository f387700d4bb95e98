"""Asking fewer models: an order of calls, and a rule for when another is unlikely to improve the pick."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from tiebreak.answers.question import Question
from tiebreak.signals.table import Floats

if TYPE_CHECKING:
    from lightgbm import Booster


@dataclass(frozen=True)
class Plan:
    order: tuple[str, ...]
    """A lineage for each call; a lineage that is sampled several times appears several times."""
    prices: tuple[float, ...]
    threshold: float = 0.0
    """The least expected gain in accuracy, per unit of price, that is worth another call."""
    benefit: "Booster | None" = None
    """Predicts, from the answers so far, what the remaining calls would add."""

    def worth(self, situations: Floats) -> Floats:
        """The expected gain per unit of the next call's price."""
        if self.benefit is None:
            return np.full(len(situations), np.inf, dtype=np.float32)
        next_call = np.minimum(situations[:, 0].astype(int), len(self.prices) - 1)
        return self.benefit.predict(situations, num_threads=1) / np.array(self.prices)[next_call]


def situation(question: Question, chances: Sequence[float] | None) -> list[float]:
    """What the stopping rule knows. `chances` are the selector's, if it gives any."""
    outcomes = question.outcomes
    votes = [*sorted(Counter(key for key in question.keys if key is not None).values(), reverse=True), 0, 0]
    best: dict[str, float] = {}
    for outcome, chance in zip(outcomes, [0] * len(outcomes) if chances is None else chances, strict=True):
        best[outcome] = max(chance, best.get(outcome, 0))
    first, second, *_ = *sorted(best.values(), reverse=True), 0
    return [len(outcomes), len(best), votes[0], votes[0] - votes[1], first, second, first - second]
