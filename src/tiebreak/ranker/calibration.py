"""Turns a ranker's logits into probabilities."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from tiebreak.ranker.logistic import sigmoid
from tiebreak.ranker.review import Coverage
from tiebreak.records.record import SETTLED
from tiebreak.selection.commit import Decision

Basis = Literal["labels", "estimate", "ratings"]


@dataclass(frozen=True)
class Calibration:
    basis: Basis = "labels"
    """What `p_correct` rests on. Ratings and preferences say nothing about being right, so they give none."""
    slope: float = 1.0
    offset: float = 0.0
    most_risk: float = 1.0
    agreed_rates: Mapping[int, float] = field(default_factory=dict)
    """Held-out accuracy where this many candidates give one answer. Empty if the ranker scores such rows itself."""
    chosen_rate: float | None = None
    fallback_rates: Mapping[str, float] = field(default_factory=dict)
    """Each lineage's accuracy where answers differ and it is kept with nothing scored."""

    coverage: Coverage = Coverage()

    def chances(self, logits: Sequence[float]) -> list[float]:
        """Rounded, since sums taken in another order differ in their last digits."""
        return sigmoid(self.slope * np.array(logits) + self.offset).round(5).tolist()

    def base_rate(self, decision: Decision, lineage: str) -> float | None:
        """The chance of being right when the pick has no score."""
        if decision.reason in SETTLED:
            nearest = min(self.agreed_rates, key=lambda size: abs(size - len(decision.scores)), default=0)
            return self.agreed_rates.get(nearest)
        return self.chosen_rate if decision.reason == "chosen" else self.fallback_rates.get(lineage)


def platt(logits: ArrayLike, labels: ArrayLike, weights: ArrayLike) -> tuple[float, float]:
    """A slope and an offset, pulled towards no change. The slope stays positive, so the ranking stands."""
    x, y, w = (np.asarray(values, dtype=float) for values in (logits, labels, weights))
    inputs, start, penalty = np.stack([x, np.ones(len(x))], 1), np.array([1.0, 0.0]), np.array([4.0, 1.0])
    line = start.copy()
    for _ in range(30):
        chance = sigmoid(inputs @ line)
        gradient = inputs.T @ (w * (chance - y)) + penalty * (line - start)
        step = np.linalg.solve((inputs.T * w * chance * (1 - chance)) @ inputs + np.diag(penalty), gradient)
        line -= step / max(1, np.abs(step).max())
        line[0] = np.clip(line[0], 0.1, 5)
    return float(line[0]), float(line[1])
