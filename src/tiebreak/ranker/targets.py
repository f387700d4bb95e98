"""What a ranker is fitted to: each candidate's label, and the pairs in which one candidate beats another."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from tiebreak.signals.table import Floats, Integers, by_size, consecutive, floats

MOST_PAIRS = 64
"""A question, so that one with hundreds of candidates does not fill the memory."""


@dataclass(frozen=True)
class Targets:
    labels: Floats
    """From 0 to 1 for each row of the table; 0 where there is none."""
    weights: Floats
    """For each row; zero where there is no label."""
    winners: Integers
    losers: Integers
    pair_weights: Floats
    pair_questions: Integers

    @classmethod
    def of(cls, sizes: Integers, labels: Floats, question_weights: Floats, seed: int) -> "Targets":
        """Rows run question after question, with `sizes` in each. `labels` is NaN where there is none."""
        question_index = np.repeat(np.arange(len(sizes)), sizes)
        rng, pairs = np.random.default_rng(seed), [np.empty((2, 0), dtype=np.int64)]
        for indices, rows in by_size(consecutive(sizes)):
            beats = (labels[rows][:, :, None] > labels[rows][:, None, :]) & (question_weights[indices, None, None] > 0)
            beats &= rng.random(beats.shape) * beats.sum((1, 2), keepdims=True) < MOST_PAIRS
            group, winner, loser = np.nonzero(beats)
            pairs.append(np.stack([rows[group, winner], rows[group, loser]]))
        winners, losers = np.concatenate(pairs, 1)
        questions = question_index[winners]
        # A question's pairs are far from independent, so together they count as their square root.
        shares = question_weights[questions] / np.sqrt(np.bincount(questions, minlength=1)[questions])
        # A pair counts by how far apart its labels are, beside what is usual for these labels.
        gaps = labels[winners] - labels[losers]
        gaps = gaps / gaps.mean() if len(gaps) else gaps
        return cls(
            np.nan_to_num(labels),
            question_weights[question_index] * ~np.isnan(labels),
            winners,
            losers,
            (shares * gaps).astype(np.float32),
            questions,
        )

    def among(self, rows: Integers) -> "Targets":
        """For these rows alone, numbered from 0."""
        places = np.full(len(self.labels), -1)
        places[rows] = np.arange(len(rows))
        kept = (places[self.winners] >= 0) & (places[self.losers] >= 0)
        pairs = (
            places[self.winners[kept]],
            places[self.losers[kept]],
            self.pair_weights[kept],
            self.pair_questions[kept],
        )
        return Targets(self.labels[rows], self.weights[rows], *pairs)

    @cached_property
    def leads(self) -> sparse.csr_array:
        """Turns a value for each row into each winner's lead over its loser."""
        count = len(self.winners)
        signs, rows = np.tile(floats([1, -1]), count), np.stack([self.winners, self.losers], 1).ravel()
        return sparse.csr_array((signs, rows, np.arange(0, 2 * count + 1, 2)), (count, len(self.labels)))

    @cached_property
    def contested(self) -> Integers:
        """The questions that have a pair."""
        return np.unique(self.pair_questions)

    def losses(self, logits: Floats) -> Floats:
        """The pairwise loss of each of those questions."""
        losses = self.pair_weights * np.logaddexp(0, -(self.leads @ logits))
        return np.bincount(self.pair_questions, losses)[self.contested].astype(np.float32)
