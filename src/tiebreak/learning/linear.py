"""Trains the linear stage: right answers should outscore wrong ones to the same question."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from tiebreak.ranker.design import Design
from tiebreak.ranker.panel import Flags, Floats, Integers, Panel
from tiebreak.ranker.stack import Stack

PENALTIES = {"dense": 70.0, "wording": 1.2, "loss": 15.0, "critic": 1.0}
PROBE_PENALTY = 3.0
"""For each of a probe's inputs, so that a wider model does not simply get more say."""
POINTWISE = 0.3
"""The weight of each candidate's own label beside the comparisons, which keeps scores on the scale of log-odds."""
MOST_PAIRS = 64
STEPS = 30


@dataclass(frozen=True)
class Lessons:
    """The training questions' labels."""

    labels: Flags
    weights: Floats
    """For each candidate; zero outside the training questions."""
    winners: Integers
    losers: Integers
    pair_weights: Floats

    @classmethod
    def of(cls, panel: Panel, labels: Flags, weights: Floats, seed: int) -> "Lessons":
        """`weights` has one entry a question."""
        rng, pairs = np.random.default_rng(seed), [np.empty((0, 2), dtype=np.int64)]
        for question in np.flatnonzero(weights).tolist():
            seats = np.array(panel.seats(question))
            contest = np.argwhere(labels[seats, None] > labels[seats]) + seats[0]
            pairs.append(contest if len(contest) <= MOST_PAIRS else rng.choice(contest, MOST_PAIRS, replace=False))
        winners, losers = np.concatenate(pairs).T
        owners = panel.owner[winners]
        pair_weights = weights[owners] / np.sqrt(np.bincount(owners, minlength=len(weights))[owners])
        return cls(labels, weights[panel.owner], winners, losers, pair_weights.astype(np.float32))

    def losses(self, logits: Floats, panel: Panel) -> Floats:
        """The pairwise loss of each question that has a pair."""
        owners = panel.owner[self.winners]
        losses = self.pair_weights * np.logaddexp(0, logits[self.losers] - logits[self.winners])
        return np.bincount(owners, losses)[np.unique(owners)].astype(np.float32)


def train_linear(design: Design, panel: Panel, lessons: Lessons, seen: Flags) -> Stack:
    blocks: dict[str, Any] = {"dense": design.dense(panel), "wording": design.wording(panel)}
    for kind in design.kinds:
        blocks[kind] = states = design.neural(panel, kind)
        if design.compares:
            states -= (np.add.reduceat(states, panel.starts[:-1]) / np.diff(panel.starts)[:, None])[panel.owner]
    penalties = {name: PENALTIES.get(name) or PROBE_PENALTY * block.shape[1] for name, block in blocks.items()}
    members = [_train_member(blocks, penalties, lessons, trains[panel.owner]) for trains in seen.T]
    return Stack(design, {name: np.stack([member[name] for member in members], 1) for name in blocks})


def _train_member(
    blocks: dict[str, Any], penalties: dict[str, float], lessons: Lessons, trains: Flags
) -> dict[str, Floats]:
    used = trains & (lessons.weights > 0)
    place, paired = np.cumsum(used) - 1, used[lessons.winners]
    winners, losers, pair_weights = (
        place[lessons.winners[paired]],
        place[lessons.losers[paired]],
        lessons.pair_weights[paired],
    )
    labels, weights = lessons.labels[used], POINTWISE * lessons.weights[used]
    # Scaling inputs by their penalty makes it one for every weight, which L-BFGS converges on much sooner.
    inputs = [block[np.flatnonzero(used)] * np.float32(penalties[name] ** -0.5) for name, block in blocks.items()]
    cuts = np.cumsum([block.shape[1] for block in inputs])

    def loss(flat: Any) -> tuple[float, Any]:
        logits: Any = sum(
            block @ part for block, part in zip(inputs, np.split(flat.astype(np.float32), cuts[:-1]), strict=True)
        )
        lead = logits[winners] - logits[losers]
        pull = pair_weights * expit(-lead)
        slope = (
            weights * (expit(logits) - labels)
            + np.bincount(losers, pull, len(labels))
            - np.bincount(winners, pull, len(labels))
        )
        total = pair_weights @ np.logaddexp(0, -lead) + weights @ (np.logaddexp(0, logits) - labels * logits)
        return total + flat @ flat / 2, np.concatenate([block.T @ slope.astype(np.float32) for block in inputs]) + flat

    flat = minimize(loss, np.zeros(cuts[-1]), jac=True, method="L-BFGS-B", options={"maxiter": STEPS, "maxcor": 6}).x
    parts = zip(blocks, np.split(flat, cuts[:-1]), strict=True)
    return {name: (part * penalties[name] ** -0.5).astype(np.float32) for name, part in parts}
