"""What the labels so far say, by `evaluate`'s own statistics."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tiebreak.evaluation.statistics import Comparison, Verdict, compare, verdict_of
from tiebreak.labelling.item import Item
from tiebreak.records.draw import Sample
from tiebreak.selection.commit import Policy
from tiebreak.selection.vote import Vote

FEWEST = 20
"""Labelled questions. With fewer, an interval misses too often to show, unless they are all that there are."""


@dataclass(frozen=True)
class Standing:
    verdict: Verdict
    best: str
    questions: float
    """The number that the gains are totals over."""
    vote_against_best: Comparison
    selector_against_best: Comparison | None
    selector_against_vote: Comparison | None


def standing(items: Sequence[Item], groups: Sequence[int], lineages: Sequence[str], sample: Sample) -> Standing | None:
    """`groups` numbers the copies of each question. As in `evaluate`, a row counts only if every lineage was asked."""
    counted = [n for n, item in enumerate(items) if sample.weights[n] and len(item.firsts) == len(lineages)]
    rows, copies = [items[n] for n in counted], [groups[n] for n in counted]
    weights = np.array([sample.weights[n] for n in counted])
    if not rows or (len(rows) < FEWEST and weights.max() > 1):
        return None
    solved = {name: [item.is_right(item.firsts[name]) for item in rows] for name in lineages}
    strength = tuple(sorted(lineages, key=lambda name: (-round(weights @ solved[name], 9), name)))
    decisions = Vote(Policy(strength)).decide([item.question for item in rows])
    best, vote = solved[strength[0]], [item.is_right(d.index) for item, d in zip(rows, decisions, strict=True)]
    vote_against_best = compare(vote, best, copies, weights)
    against_best, against_vote = None, None
    if rows[0].pick is not None:
        picked = [item.is_right(item.pick) for item in rows]
        against_best, against_vote = compare(picked, best, copies, weights), compare(picked, vote, copies, weights)
    questions = weights.sum() + sample.agreed
    verdict = verdict_of(
        against_best or vote_against_best,
        against_vote or compare(vote, vote, copies, weights),
        vote_against_best,
        len(set(copies)) * questions / weights.sum(),
        questions,
    )
    return Standing(verdict, strength[0], questions, vote_against_best, against_best, against_vote)
