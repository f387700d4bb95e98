"""Where a fit starts before it reads a label: the built-in weights, adapted to these lineages and this work."""

import numpy as np

from tiebreak.learning.dataset import TrainingSet
from tiebreak.learning.strength import find_overlaps, head_starts, pool_kind, strength_clues
from tiebreak.ranker.prior import FAMILIAR, Prior

FAMILIAR_SHARES = (0.5, 0.8)
"""The weights are not trusted at all if fewer questions than the first are of a kind that they know, and wholly from
the second."""
HINT_WITH_LABELS = 0.4
"""The default's head start is mostly a guard against its being far ahead, which labels soon show if it is so."""
LABELS_THAT_SHOW = 40


def starting_prior(data: TrainingSet) -> Prior | None:
    if data.shipped is None:
        return None
    table, lineages = data.table, list(dict.fromkeys(name for row in data.rows for name in row.lineages))
    trust = round(float(np.interp(table.select([FAMILIAR], table.starts[:-1]).mean(), FAMILIAR_SHARES, (0, 1))), 2)
    overlaps = find_overlaps(table, data.choices, lineages)
    clues = strength_clues(table, data.choices, lineages, next(iter(data.policy.strength), None), trust, overlaps)
    weights = dict(data.shipped.head_start[pool_kind(lineages)])
    weights["default"] *= np.interp(
        (data.labelled & data.contested).sum(), (0, LABELS_THAT_SHOW), (1, HINT_WITH_LABELS)
    )
    leads = head_starts(clues, lineages, weights)
    return Prior(data.shipped.weights, trust, leads, overlaps)
