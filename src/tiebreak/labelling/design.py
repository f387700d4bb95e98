"""How much each question is worth labelling.

A question tells two methods apart only where one is right and the other wrong. Drawing it in proportion to the square
root of that chance gives the narrowest interval. The chance comes from a logistic model of which answers are right,
given who backs them, and is averaged over the lineages that may yet prove the best.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tiebreak.labelling.item import Item
from tiebreak.ranker.logistic import sigmoid

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
FOLDS = 4
FLOOR = 0.01
"""Added to every chance, so that a question which the model writes off is still drawn now and then."""


class Design:
    """The items' distinct answers, end to end, and last a stand-in for a failed generation."""

    def __init__(self, items: Sequence[Item], lineages: Sequence[str]) -> None:
        self._items, columns = items, {name: column for column, name in enumerate(lineages)}
        counts = [len(item.answers) for item in items]
        self._starts = np.cumsum([0, *counts])[:-1]
        self._rows = np.repeat(np.arange(len(items)), counts)
        backing = np.zeros((sum(counts), len(lineages)))  # the share of each lineage's samples that give an answer
        self._firsts = np.full((len(items), len(lineages)), -1)
        self._picks = np.full(len(items), -1)
        for row, item in enumerate(items):
            names = item.record.lineages()
            answer_of = {place: self._starts[row] + n for n, group in enumerate(item.answers) for place in group}
            for place, reply in enumerate(item.question.replies):
                backing[answer_of[place], columns[names[place]]] += reply.is_complete / names.count(names[place])
            for name, first in item.firsts.items():
                self._firsts[row, columns[name]] = -1 if first is None else answer_of[first]
            self._picks[row] = -1 if item.pick is None else answer_of[item.pick]
        self._votes = backing.mean(1)
        consensus = np.maximum.reduceat(self._votes, self._starts)[self._rows]
        self._features = np.column_stack([backing, np.ones(len(backing)), consensus])
        # Before any label: an answer is likely right if most back it, and less so if most back another.
        self._prior = np.append(np.full(len(lineages), 5 / len(lineages)), [-1.5, -1.5])

    def sizes(self, weights: Floats) -> Floats:
        """`weights` holds each labelled item's, and 0 for the rest.

        An item's size is learned from the other folds. If its own label could move its chance of being drawn, the
        weighted totals would be biased.
        """
        right = np.zeros(len(self._rows) + 1)
        for row in np.flatnonzero(weights).tolist():
            item = self._items[row]
            right[self._starts[row] + np.arange(len(item.answers))] = [item.is_right(g[0]) for g in item.answers]
        folds, sizes = np.arange(len(self._items)) % FOLDS, np.zeros(len(self._items))
        for fold in range(FOLDS):
            others = np.where(folds == fold, 0, weights)
            worth = self._worth(self._log_odds(right[:-1], others), self._chances_of_best(right, others))
            sizes[folds == fold] = np.sqrt(worth + FLOOR)[folds == fold]
        return sizes

    def _log_odds(self, right: Floats, weights: Floats) -> Floats:
        """Newton's method, with a unit normal prior on each coefficient."""
        known = weights[self._rows] > 0
        x, y, coefficients = self._features[known], right[known], self._prior.copy()
        for _ in range(5):
            p = sigmoid(x @ coefficients)
            curvature = (x.T * (p * (1 - p))) @ x + np.eye(len(coefficients))
            coefficients += np.linalg.solve(curvature, x.T @ (y - p) - (coefficients - self._prior))
        return self._features @ coefficients

    def _chances_of_best(self, right: Floats, weights: Floats) -> Floats:
        """Each lineage's falls with the standard errors by which it trails the leader."""
        totals = (right[self._firsts] * weights[:, None])[weights > 0]
        behind = totals - totals[:, [totals.sum(0).argmax()]]
        variance = (behind**2).sum(0) + (weights.sum() / max(1, len(totals))) ** 2
        likelihood = np.exp(-0.5 * behind.sum(0) ** 2 / np.maximum(variance, 1))
        return likelihood / likelihood.sum()

    def _worth(self, log_odds: Floats, best: Floats) -> Floats:
        """The expected squared difference, summed over the comparisons that make the verdict."""
        p = np.append(sigmoid(log_odds), 0)

        def apart(one: Integers, other: Integers) -> Floats:
            """Two answers exclude each other, unless both are so likely that they cannot."""
            either = p[one] + p[other]
            return np.where(one == other, 0, either - 2 * p[one] * p[other] * (either > 1))

        order = np.lexsort((-p[:-1], -self._votes, self._rows))
        vote = order[self._starts]
        vote_against_best = apart(vote[:, None], self._firsts) @ best
        if (self._picks >= 0).all():
            picks = self._picks
            return apart(picks[:, None], self._firsts) @ best + apart(picks, vote) + vote_against_best / 2
        # A selector that is yet to be fitted will mostly take the likelier answers.
        liking = np.exp(2 * log_odds.clip(-30, 30))
        leaving = liking * apart(np.arange(len(liking)), vote[self._rows])
        return vote_against_best + np.bincount(self._rows, leaving) / np.bincount(self._rows, liking)
