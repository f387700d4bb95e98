"""How well a selector knows when to trust its picks."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np
from numpy.typing import ArrayLike

from tiebreak.evaluation.results import Accepted, Coverage, Departure, Risk
from tiebreak.learning.corpus import Row
from tiebreak.selection.commit import Decision

STEPS = 20


def coverage(chances: ArrayLike, labels: ArrayLike, weights: np.ndarray) -> list[Coverage]:
    """About every 5% of the questions, surest first. No threshold can part equal chances, so no point does."""
    negated, numbers = np.unique(-np.asarray(chances, dtype=float), return_inverse=True)
    kept = np.cumsum(np.bincount(numbers, weights))
    right = np.cumsum(np.bincount(numbers, weights * np.asarray(labels)))
    stops = np.unique(np.searchsorted(kept / kept[-1], np.arange(1, STEPS + 1) / STEPS))
    return [Coverage(threshold=-negated[n], share=kept[n] / kept[-1], accuracy=right[n] / kept[n]) for n in stops]


def accepted(decisions: Sequence[Decision], labels: ArrayLike, weights: np.ndarray) -> Accepted | None:
    if all(decision.needs_review is None for decision in decisions):
        return None
    kept = weights * [not decision.needs_review for decision in decisions]
    return Accepted(
        share=kept.sum() / weights.sum(), accuracy=kept @ np.asarray(labels) / kept.sum() if kept.any() else None
    )


def departures(
    rows: Sequence[Row], decisions: Sequence[Decision], defaults: Sequence[int], best: float
) -> list[Departure]:
    """It starts at the default's gain over the best lineage, whose total is `best`, and ends at the selector's."""
    start, overrides = -best, []
    for row, decision, default in zip(rows, decisions, defaults, strict=True):
        start += row.weight * row.labels[default]
        if decision.index != default:
            ours, theirs = (decision.scores[place] if decision.scores else None for place in (decision.index, default))
            lead = np.inf if ours is None or theirs is None else ours - theirs
            overrides.append((lead, row.weight, row.weight * (row.labels[decision.index] - row.labels[default])))
    overrides.sort(key=lambda override: -override[0])
    shares = np.cumsum([0, *(weight for _, weight, _ in overrides)]) / sum(row.weight for row in rows)
    gains = np.cumsum([start, *(gain for _, _, gain in overrides)]).round(9)
    stops = np.unique(np.linspace(0, len(overrides), 2 * STEPS + 1).astype(int))
    return [Departure(share=shares[n], gain=gains[n]) for n in stops]


def risk(rows: Sequence[Row], decisions: Sequence[Decision]) -> Risk | None:
    scored = [
        (decision.risk, row.labels[decision.index], row.weight)
        for row, decision in zip(rows, decisions, strict=True)
        if decision.risk is not None and len(set(row.labels)) > 1
    ]
    if not (cut := len(scored) // 4):
        return None
    _, labels, weights = zip(*sorted(scored, key=lambda pick: -pick[0]), strict=True)
    return Risk(
        flagged=cut,
        flagged_accuracy=fmean(labels[:cut], weights[:cut]),
        others=len(scored) - cut,
        others_accuracy=fmean(labels[cut:], weights[cut:]),
    )
