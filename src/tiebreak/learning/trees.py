"""Trains the stage that weighs candidates against each other."""

from collections.abc import Sequence
from typing import Any

import lightgbm
import numpy as np

from tiebreak.learning.splits import spread
from tiebreak.ranker.panel import Flags, Panel, Seats
from tiebreak.ranker.stack import Reads, Stack

TREES = {
    "objective": "binary",
    "learning_rate": 0.07,
    "num_leaves": 16,
    "feature_fraction": 0.25,
    "lambda_l2": 10,
    "max_bin": 31,
    "extra_trees": True,
}
ROUNDS = 140
SUBSETS = 4
"""Random subsets of each question's candidates. They multiply the contests, and teach it to do without some."""
LARGEST_SUBSET = 8


def boost(settings: dict[str, Any], data: lightgbm.Dataset, rounds: int, seed: int) -> lightgbm.Booster:
    steady = {"seed": seed, "deterministic": True, "force_col_wise": True, "num_threads": 1, "verbose": -1}
    return lightgbm.train(settings | steady, data, rounds)


def train_trees(
    stack: Stack, panel: Panel, reads: Reads, labels: Flags, contests: Sequence[Seats], seen: Flags, seed: int
) -> None:
    rng, groups = np.random.default_rng(seed), set(contests)
    for contest in spread(contests):
        everyone = panel.seats(panel.owner[contest[0]])
        for size in rng.integers(1, min(len(everyone), LARGEST_SUBSET) + 1, SUBSETS):
            groups.add(tuple(sorted(rng.choice(everyone, size, replace=False).tolist())))
    parts = [
        (seats.ravel(), rows.reshape(seats.size, -1))
        for _, seats, rows, _ in stack.standings(panel, reads, sorted(groups))
    ]
    seats, features = map(np.concatenate, zip(*parts, strict=True))
    leaf = min(max(len(seats) // 100, 5), 40)
    settings = TREES | {"min_data_in_leaf": leaf}
    data = lightgbm.Dataset(features, labels[seats], params=settings | {"verbose": -1, "num_threads": 1}).construct()
    rows = [np.flatnonzero(trains[panel.owner[seats]]) for trains in seen.T]
    stack.trees = [boost(settings, data.subset(part), ROUNDS, seed + member) for member, part in enumerate(rows)]
