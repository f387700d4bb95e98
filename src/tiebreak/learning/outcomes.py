"""How much each training question counts."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from tiebreak.learning.dataset import TrainingSet
from tiebreak.selection.commit import Policy
from tiebreak.signals.table import Floats

OUTCOMES = ("neither right", "only another right", "only the default right", "both right")


def outcome(labels: Sequence[float], default: int) -> str:
    right = [label > 0.5 for label in labels]
    return OUTCOMES[2 * right[default] + any(right[:default] + right[default + 1 :])]


def question_weights(data: TrainingSet, policy: Policy, *, balanced: bool) -> Floats:
    """`balanced` evens the four outcomes. Where both are right they agree, so it needs the agreed questions too."""
    if data.recipe.preset.compares and not balanced:
        return np.ones(len(data.rows), dtype=np.float32)
    weights = ((data.contested | balanced) & data.labelled).astype(np.float32)
    if balanced and weights.any():
        used = np.flatnonzero(weights).tolist()
        outcomes = [
            outcome(data.labels[list(data.choices[i])].tolist(), policy.default(data.rows[i].question)) for i in used
        ]
        counts = Counter(outcomes)
        # A floor keeps a handful of rows in a rare outcome from standing for a quarter of the training.
        shares = np.array([1 / max(counts[name], len(used) / 20) for name in outcomes])
        weights[used] = shares / shares.mean()
    return weights
