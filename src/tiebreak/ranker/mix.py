"""The second linear stage: a candidate's quality, its votes, and its likeness to the others, in one sum."""

from dataclasses import dataclass

import numpy as np

from tiebreak.ranker.logistic import Block, fit_logistic
from tiebreak.ranker.targets import Targets
from tiebreak.signals.table import Flags, Floats

POINTWISE = 0.5


@dataclass(frozen=True)
class Mix:
    inputs: tuple[str, ...]
    """Group features."""
    weights: Floats
    """(inputs + 1, members). The last row is on what the built-in trees add."""

    def predict(self, values: Floats) -> Floats:
        """(rows, inputs + 1, members) to (rows, members)."""
        return np.einsum("rim,im->rm", values, self.weights)

    def refitted(self, values: Floats, scales: Floats, targets: Targets, trains: Flags) -> "Mix":
        """These weights are the prior's mean, and `scales` its standard deviations."""
        blocks = [Block(slice(None), values.mean(-1), scales)]
        (change,), _ = fit_logistic(blocks, targets, trains, self.predict(values).mean(1), POINTWISE)
        return Mix(self.inputs, self.weights + change)
