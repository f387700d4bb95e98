"""What can be known of lineages with no labels: how strong each is, and who errs with whom."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np

from tiebreak.ranker.groups import Groups
from tiebreak.ranker.prior import QUALITY
from tiebreak.signals.table import FeatureTable, Group, by_size

CLUES = ("wins", "quality", "votes", "default", "default_where_they_differ")
SETTLING = 30
"""With this many disagreements, what they show counts for half."""


def strength_clues(
    table: FeatureTable, groups: Sequence[Group], lineages: Sequence[str], default: str | None, trust: float = 1.0
) -> np.ndarray:
    """(lineages, `CLUES`), each less its mean. All but the default's come from the questions where answers differ."""
    numbers = {name: place for place, name in enumerate(lineages)}
    lineage_index = np.array([numbers.get(name, len(numbers)) for name in table.lineages.tolist()])
    quality, totals = trust * table.select([QUALITY])[:, 0], np.zeros((4, len(numbers) + 1))
    differing = 0
    for _, rows in by_size(groups):
        rows = rows[np.ptp(table.answer_index[rows], axis=1) > 0]
        batch, differing = Groups(table, rows, quality[rows]), differing + len(rows)
        odds = np.exp(batch.quality) * batch.votes
        wins = (batch.same * odds[:, None, :]).sum(2) / odds.sum(1, keepdims=True)
        for total, values in zip(totals, (wins, batch.quality, np.log(batch.votes)), strict=False):
            leads = values - values.mean(1, keepdims=True)
            total += np.bincount(lineage_index[rows].ravel(), leads.ravel(), len(total))
        totals[3] += np.bincount(lineage_index[rows].ravel(), minlength=len(numbers) + 1)
    is_default = np.array([name == default for name in lineages], dtype=float)
    observed = totals[:3, :-1] / (totals[3, :-1] + SETTLING)
    clues = np.column_stack([*observed, is_default, is_default * differing / len(groups)])
    return clues - clues.mean(0)


def pool_kind(lineages: Sequence[str]) -> str:
    """Agreement says nothing about which of two is stronger, so a pair's clues have weights of their own."""
    return "pair" if len(lineages) <= 2 else "pool"


def head_starts(clues: np.ndarray, lineages: Sequence[str], weights: Mapping[str, float]) -> dict[str, float]:
    return dict(zip(lineages, (clues @ [weights[name] for name in CLUES]).round(4).tolist(), strict=True))


def overlaps(table: FeatureTable, groups: Sequence[Group], lineages: Sequence[str]) -> dict[str, dict[str, float]]:
    """From 0 to 1: how much more often two lineages agree, against a third, than the pool's pairs usually do."""
    numbers = {name: place for place, name in enumerate(lineages)}
    agreed, met = np.zeros((2, len(lineages), len(lineages)))
    for _, rows in by_size(groups):
        same = table.answer_index[rows][:, :, None] == table.answer_index[rows][:, None, :]
        who = np.array([numbers[name] for name in table.lineages[rows].ravel().tolist()]).reshape(rows.shape)
        # Where most of the others say something else, agreeing is more likely a shared mistake than the truth.
        outvoted = (same.sum(2)[:, :, None] - same <= (rows.shape[1] - 1) / 2) & ~np.eye(rows.shape[1], dtype=bool)
        pairs = np.broadcast_arrays(who[:, :, None], who[:, None, :])
        np.add.at(met, tuple(pairs), outvoted)
        np.add.at(agreed, tuple(pairs), outvoted & same)
    rates = (agreed + agreed.T) / (met + met.T + SETTLING)
    found: dict[str, dict[str, float]] = {}
    pairs_of = list(combinations(range(len(lineages)), 2))
    usual = np.median([rates[pair] for pair in pairs_of]) if len(lineages) > 2 else 1
    for one, other in pairs_of:
        if (excess := (rates[one, other] - usual) / (1 - usual or 1)) > 0.15:
            for a, b in ((one, other), (other, one)):
                found.setdefault(lineages[a], {})[lineages[b]] = round(float(excess), 3)
    return found
