"""Where a fit starts: the built-in weights, adapted to these lineages and this work."""

from collections import Counter
from dataclasses import replace

import numpy as np

from tiebreak.learning.dataset import TrainingSet
from tiebreak.learning.strength import default_guard, find_overlaps, head_starts, pool_kind, strength_clues
from tiebreak.ranker.prior import FAMILIAR, Prior

FAMILIAR_SHARES = (0.5, 0.8)
"""The weights are not trusted at all if fewer questions than the first are of a kind that they know, and wholly from
the second."""
HINT_WHEN_CLOSE = 0.4
"""The part of the default's head start that is left once labels show that it is not far ahead."""
ESTIMATED_GUARD = 1.0
"""The largest guard, in logits, for a default that the user did not name."""
IMAGINED_WINS, IMAGINED_LOSSES = 12, 4
"""Before any label, the default is taken to have beaten each rival this often."""
CLOSE_AND_FAR = (0.55, 0.75)
"""The default's share of the wins against a rival that is close, and against one that is far behind."""


def starting_prior(data: TrainingSet) -> Prior | None:
    if data.shipped is None:
        return None
    table, lineages, default = data.table, _lineages(data), next(iter(data.policy.strength), None)
    trust = round(float(np.interp(table.select([FAMILIAR], table.starts[:-1]).mean(), FAMILIAR_SHARES, (0, 1))), 2)
    overlaps = find_overlaps(table, data.choices, lineages)
    clues = strength_clues(table, data.choices, lineages, default, trust, overlaps)
    weights = dict(data.shipped.head_start[pool_kind(lineages)])
    weights["default"] *= HINT_WHEN_CLOSE + (1 - HINT_WHEN_CLOSE) * _may_be_far_ahead(data, default)
    return Prior(data.shipped.weights, trust, head_starts(clues, lineages, weights), overlaps)


def guarding(prior: Prior, data: TrainingSet, default: str) -> Prior:
    """With a further head start for the default. One that was only estimated gets less, as it may be the wrong one."""
    if not (share := _may_be_far_ahead(data, default)):
        return prior
    guard = guard_of(data, default)
    guard = share * (guard if data.policy.strength else prior.trust * min(guard, ESTIMATED_GUARD))
    return replace(prior, guards={default: round(guard, 4)} if guard else {})


def guard_of(data: TrainingSet, default: str | None) -> float:
    lineages = _lineages(data)
    return default_guard(data.table, data.choices, lineages, default) if default in lineages else 0.0


def _may_be_far_ahead(data: TrainingSet, default: str | None) -> float:
    """1 with no labels or with labels that bear it out, and 0 once they show a close rival."""
    wins, losses = Counter[str](), Counter[str]()
    for row in data.rows:
        firsts = {name: row.labels[row.first(name)] for name in set(row.lineages)}
        if default in firsts:
            for name in firsts.keys() - {default}:
                wins[name] += firsts[default] > firsts[name]
                losses[name] += firsts[default] < firsts[name]
    shares = [
        (won + IMAGINED_WINS) / (won + losses[name] + IMAGINED_WINS + IMAGINED_LOSSES) for name, won in wins.items()
    ]
    return float(np.interp(min(shares, default=1), CLOSE_AND_FAR, (0, 1)))


def _lineages(data: TrainingSet) -> list[str]:
    return list(dict.fromkeys(name for row in data.rows for name in row.lineages))
