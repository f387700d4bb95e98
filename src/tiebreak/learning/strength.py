"""What can be known of lineages with no labels: how strong each is, and who errs with whom."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np

from tiebreak.ranker.groups import Groups
from tiebreak.ranker.prior import ANSWER_QUALITY, QUALITY, Overlaps, alike
from tiebreak.signals.table import FeatureTable, Group, Integers, by_size

CLUES = ("quality", "answer_quality", "votes", "style", "answer_style", "accuracy", "default")
SETTLING = 30
"""With this many questions, what they show counts for half."""
ROUNDS = 12
WRONG_ANSWERS = 4
"""The likely wrong answers that a mistake is taken to fall among."""
UNEQUAL = (0.037, 0.12)
"""The deviation of the lineages' log rates of agreement at which the default's guard starts, and is at its largest."""
LARGEST_GUARD = 4.0


def strength_clues(
    table: FeatureTable,
    groups: Sequence[Group],
    lineages: Sequence[str],
    default: str | None,
    trust: float = 1.0,
    overlaps: Overlaps | None = None,
) -> np.ndarray:
    """(lineages, `CLUES`), each less its mean.

    Where answers differ, a lineage's built-in scores and votes show its strength. Where they agree, a lead in those
    scores can only be its style.
    """
    numbers = {name: place for place, name in enumerate(lineages)}
    totals = np.zeros((2, len(lineages), 4))
    for _, rows in by_size(groups):
        answers = table.answer_index[rows]
        votes = Groups(table, rows, np.zeros(rows.shape, np.float32), alike(overlaps or {}, table, rows)).votes
        scores = trust * table.select([QUALITY, ANSWER_QUALITY], rows.ravel()).reshape(*rows.shape, 2)
        values = np.dstack([scores, np.log(votes)])
        leads = np.dstack([values - values.mean(1, keepdims=True), np.ones(rows.shape)])
        agreed = np.broadcast_to(np.ptp(answers, axis=1, keepdims=True) == 0, rows.shape).astype(int)
        np.add.at(totals, (agreed, _numbered(table, rows, numbers)), leads)
    differing, agreeing = totals[..., :3] / (totals[..., 3:] + SETTLING)
    is_default = np.array([name == default for name in lineages], dtype=float)
    clues = np.column_stack([differing, agreeing[:, :2], dawid_skene(table, groups, lineages, overlaps), is_default])
    return clues - clues.mean(0)


def dawid_skene(
    table: FeatureTable, groups: Sequence[Group], lineages: Sequence[str], overlaps: Overlaps | None = None
) -> np.ndarray:
    """The log-odds of each lineage's being right where answers differ, from agreement alone.

    This is Dawid and Skene's expectation-maximisation with one accuracy for each lineage.
    """
    numbers, batches = {name: place for place, name in enumerate(lineages)}, []
    for _, rows in by_size(groups):
        rows = rows[np.ptp(table.answer_index[rows], axis=1) > 0]
        if len(rows):
            batch = Groups(table, rows, np.zeros(rows.shape, np.float32), alike(overlaps or {}, table, rows))
            batches.append((batch, _numbered(table, rows, numbers)))
    logits = np.zeros(len(lineages))
    for _ in range(ROUNDS):
        right, asked = np.full(len(lineages), SETTLING / 2), np.full(len(lineages), float(SETTLING))
        for batch, who in batches:
            weights = batch.ballots * np.maximum(logits[who] + np.log(WRONG_ANSWERS), 0)
            odds = np.exp(np.minimum((batch.same * weights[:, None, :]).sum(2), 50))
            chances = odds / (odds / batch.same.sum(2)).sum(1, keepdims=True)
            right += np.bincount(who.ravel(), chances.ravel(), len(lineages))
            asked += np.bincount(who.ravel(), minlength=len(lineages))
        logits = np.log(right / (asked - right))
    return logits


def _numbered(table: FeatureTable, rows: Integers, numbers: Mapping[str, int]) -> Integers:
    return np.array([numbers[name] for name in table.lineages[rows].ravel().tolist()]).reshape(rows.shape)


def pool_kind(lineages: Sequence[str]) -> str:
    """Agreement says nothing about which of two is stronger, so a pair's clues have weights of their own."""
    return "pair" if len(lineages) <= 2 else "pool"


def head_starts(clues: np.ndarray, lineages: Sequence[str], weights: Mapping[str, float]) -> dict[str, float]:
    return dict(zip(lineages, (clues @ [weights[name] for name in CLUES]).round(4).tolist(), strict=True))


def default_guard(table: FeatureTable, groups: Sequence[Group], lineages: Sequence[str], default: str) -> float:
    """A further head start, in logits, for a default that is among the stronger of unequal lineages.

    Agreement cannot show how far ahead the best lineage is: where it alone is right, it looks like a lone mistake. But
    the weaker a lineage is, the less it agrees with the rest, and where lineages differ much the best is far ahead.
    """
    numbers = {name: place for place, name in enumerate(lineages)}
    agreed, met = np.full(len(lineages), SETTLING / 3), np.full(len(lineages), float(SETTLING))
    for _, rows in by_size(groups):
        answers, who = table.answer_index[rows], _numbered(table, rows, numbers)
        others = who[:, :, None] != who[:, None, :]
        np.add.at(met, who, others.sum(2))
        np.add.at(agreed, who, (others & (answers[:, :, None] == answers[:, None, :])).sum(2))
    rates = np.log(agreed / met)
    if rates[numbers[default]] < rates.mean():
        return 0.0
    return float(np.interp(rates.std(), UNEQUAL, (0, LARGEST_GUARD)))


def find_overlaps(table: FeatureTable, groups: Sequence[Group], lineages: Sequence[str]) -> dict[str, dict[str, float]]:
    """From 0 to 1: how much more often two lineages agree, against a third, than the pool's pairs usually do."""
    numbers = {name: place for place, name in enumerate(lineages)}
    agreed, met = np.zeros((2, len(lineages), len(lineages)))
    for _, rows in by_size(groups):
        same = table.answer_index[rows][:, :, None] == table.answer_index[rows][:, None, :]
        who = _numbered(table, rows, numbers)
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
