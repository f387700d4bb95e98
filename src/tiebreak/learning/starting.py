"""Where a fit starts before it reads a label: the built-in weights, adapted to these lineages and this work."""

from tiebreak.learning.dataset import TrainingSet
from tiebreak.learning.strength import head_starts, overlaps, pool_kind, strength_clues
from tiebreak.ranker.prior import Prior


def starting_prior(data: TrainingSet) -> Prior | None:
    if data.shipped is None:
        return None
    lineages = list(dict.fromkeys(name for row in data.rows for name in row.lineages))
    default, trust = next(iter(data.policy.strength), None), 1.0
    clues = strength_clues(data.table, data.choices, lineages, default, trust)
    leads = head_starts(clues, lineages, data.shipped.head_start[pool_kind(lineages)])
    return Prior(data.shipped.weights, trust, leads, overlaps(data.table, data.choices, lineages))
