"""Fits the stages that weigh candidates against each other: the mix, and the trees."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tiebreak.learning.dataset import TrainingSet
from tiebreak.learning.splits import spread
from tiebreak.ranker.groups import STANDING, Groups
from tiebreak.ranker.mix import Mix
from tiebreak.ranker.ranker import Ranker, Scorer
from tiebreak.ranker.targets import Targets
from tiebreak.ranker.trees import Forest
from tiebreak.signals.signal import Signal
from tiebreak.signals.table import ONE, FeatureTable, Flags, Floats, Group, Integers, floats

TREES = {
    "learning_rate": 0.07,
    "num_leaves": 16,
    "feature_fraction": 0.25,
    "lambda_l2": 10,
    "max_bin": 31,
    "extra_trees": True,
    "min_data_in_leaf": 40,
}
POINTWISE = 0.5
MOST_ROUNDS = 80
FEWEST_FOR_TREES = 150
"""Questions on which one candidate beats another."""
LARGEST_SUBSET = 8
VOTE_MIX = {ONE: 0.0, "group:quality": 1.0, "group:log_votes": 1.0, "group:log_share": 1.0}
"""Where the mix starts on work that the built-in weights do not know: a vote that counts each candidate's quality."""
MIX_SCALES = {ONE: 1.0, "group:quality": 0.2, "group:log_votes": 0.4, "group:log_share": 0.4}
PAIR_SCALE = 0.5
BUILT_IN_SCALE = 0.25


@dataclass(frozen=True)
class Examples:
    """Groups of candidates, one after another."""

    batches: list[Groups]
    rows: Integers
    """Each example's row of the table."""
    targets: Targets

    @classmethod
    def of(cls, scorer: Scorer, groups: Sequence[Group], asked: Flags | None, labels: Floats, seed: int) -> "Examples":
        batches = [batch for _, batch, _ in scorer.batches(groups, asked)]
        rows = np.concatenate([batch.rows.ravel() for batch in batches])
        sizes = np.concatenate([np.full(*batch.rows.shape) for batch in batches])
        # A question's subsets are not new evidence.
        questions = scorer.table.question_index[rows[sizes.cumsum() - sizes]]
        weights = np.bincount(questions)[questions] ** -0.5
        return cls(batches, rows, Targets.of(sizes, labels[rows], weights.astype(np.float32), seed))

    def features(self, inputs: Sequence[str]) -> Floats:
        return np.concatenate([batch.features(inputs) for batch in self.batches])


def mix_inputs(table: FeatureTable, signals: Sequence[Signal]) -> list[str]:
    pairs = [name for signal in signals if signal.level == "pair" for name in table.informative(signal.name)]
    return [*VOTE_MIX, *(f"weighted:{name}" for name in pairs)]


def tree_inputs(table: FeatureTable, signals: Sequence[Signal]) -> tuple[str, ...]:
    def columns(level: str, verifier: bool | None = None) -> list[str]:
        chosen = [signal for signal in signals if signal.level == level and verifier in (None, signal.is_verifier)]
        return [name for signal in chosen for name in table.informative(signal.name)]

    lineages = table.informative("lineage")
    return (
        *columns("candidate"),
        *(f"lead:{name}" for name in columns("candidate", verifier=True)),
        *(f"backed:{name}" for name in lineages),
        *(f"{operation}:{name}" for operation in ("weighted", "max") for name in columns("pair")),
        *(f"group:{name}" for name in STANDING),
    )


def starting_mix(ranker: Ranker, inputs: Sequence[str]) -> Mix:
    """The built-in mix as far as it is trusted, and otherwise the vote."""
    prior, known = ranker.prior, {}
    trust = prior.trust if prior else 0
    if prior:
        known = dict(zip(prior.weights.mix.inputs, prior.weights.mix.weights.mean(1).tolist(), strict=False))
    weights = [*(trust * known.get(name, 0) + (1 - trust) * VOTE_MIX.get(name, 0) for name in inputs), trust]
    return Mix(tuple(inputs), np.repeat(floats(weights)[:, None], ranker.linear.members, 1))


def fit_comparison(data: TrainingSet, scorer: Scorer, signals: Sequence[Signal], contests: int) -> Scorer:
    """`scorer` gives held-out scores. `contests` is the number of questions on which a candidate beats another."""
    table, seed, ranker = data.table, data.recipe.seed, scorer.ranker
    assert scorer.held_out is not None
    mix = starting_mix(ranker, mix_inputs(table, signals))
    if not data.labelled.any():
        return scorer.comparing(mix)
    rng = np.random.default_rng(seed)
    groups = _with_subsets(table, [group for group, use in zip(data.choices, data.labelled, strict=True) if use], rng)
    # It must weigh candidates well both with the costly signals and without them.
    examples = Examples.of(scorer, groups, rng.random(len(groups)) < 0.6, data.labels, seed)
    rows_train = ~scorer.held_out[table.question_index[examples.rows]]
    values = np.concatenate([scorer.mix_inputs(batch, mix.inputs) for batch in examples.batches])
    scales = floats([*(MIX_SCALES.get(name, PAIR_SCALE) for name in mix.inputs), BUILT_IN_SCALE])
    mix = mix.refitted(values, scales, examples.targets, rows_train)
    if contests < FEWEST_FOR_TREES:
        return scorer.comparing(mix)

    # On work that they know, the built-in trees have done much of this already.
    trust = ranker.prior.trust if ranker.prior else 0
    inputs, start = tree_inputs(table, signals), mix.predict(values).mean(1)
    settings = TREES | {"seed": seed, "num_iterations": round(min(MOST_ROUNDS, contests / 6) * (1 - trust / 2))}
    forest = Forest.fit(inputs, examples.features(inputs), examples.targets, rows_train, start, POINTWISE, settings)
    return scorer.comparing(mix, forest)


def _with_subsets(table: FeatureTable, choices: list[Group], rng: np.random.Generator) -> list[Group]:
    """Add a random subset of each question's candidates. That teaches the ranker to do without some."""
    groups = set(choices)
    for choice in spread(choices):
        everyone = table.groups[table.question_index[choice[0]]]
        draws = rng.random(len(everyone) + 1).tolist()
        size = 1 + int(draws.pop() * min(len(everyone), LARGEST_SUBSET))
        groups.add(tuple(sorted(row for _, row in sorted(zip(draws, everyone, strict=True))[:size])))
    return sorted(groups)
