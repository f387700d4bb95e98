"""Fits the built-in weights on the public boards whose licences allow it, and writes them into the package.

usage: python benchmarks/fit_weights.py BOARDS

There are two members, each fitted on half of the questions, so that every question has a member that never saw it.
"""

import random
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from reformatting import reformatted

import tiebreak
from tiebreak.answers.question import Question
from tiebreak.learning import splits
from tiebreak.learning.comparing import TREES, VOTE_MIX, mix_inputs, tree_inputs
from tiebreak.learning.corpus import Corpus
from tiebreak.learning.dataset import scaled_labels
from tiebreak.learning.model_selection import GATES, column_scales
from tiebreak.learning.strength import CLUES, pool_kind, strength_clues
from tiebreak.models.cache import Cache
from tiebreak.ranker.builtin import FOLDER, Shipped
from tiebreak.ranker.familiarity import KnownKinds
from tiebreak.ranker.groups import Groups
from tiebreak.ranker.linear import LinearProblem
from tiebreak.ranker.logistic import Block, fit_logistic
from tiebreak.ranker.mix import Mix
from tiebreak.ranker.presets import GENERAL
from tiebreak.ranker.prior import QUALITY, BuiltIn, with_quality
from tiebreak.ranker.targets import Targets
from tiebreak.ranker.trees import Forest
from tiebreak.records.duplicates import Seen, group_duplicates
from tiebreak.signals.registry import build
from tiebreak.signals.table import ONE, Columns, FeatureTable, floats

# Each board's simulated pools. The two reasoning boards answer the same questions, so they are joined.
POOLS = {
    "reasoning": 300,
    "science": 110,
    "knowledge-many": 130,
    "samples": 40,
    "puzzles": 60,
    "facts": 110,
    "code": 25,
    "judged-code": 50,
    "translation-mqm": 20,
}
SIZES = [1, 2, 2, 2, 2, 2, 3, 3, 3, 4, 5, 6, 8]
EXAMPLES_A_POOL = 130
AGREED_SHARE = 0.3
"""Of the questions with one answer, which only teach how sure to be."""
SETTINGS = {
    "seed": 0,
    "num_iterations": 130,
    "learning_rate": 0.1,
    "min_data_in_leaf": 400,
    "num_leaves": 24,
    "lambda_l2": 100,
}
TREE_POINTWISE = 1.0
CLOSE = 0.6
"""The share of pools whose lineages are of like strength."""
SET_CLUES = {"pair": {"default": 1.2, "accuracy": 0}, "pool": {"default": 0.85, "accuracy": 0.15}}
"""These are set, not fitted: about the least that keeps the loss under a point when one lineage is far ahead."""
SIGNALS = [build(name) for name in GENERAL]


@dataclass(frozen=True)
class Boards:
    records: list
    """As published, for recognising their prompts."""
    names: np.ndarray
    """Each question's board."""
    table: FeatureTable
    labels: np.ndarray
    halves: np.ndarray
    """(questions, 2): the member that trains on each."""


def read_board(folder, name):
    files = [name, "reasoning-many"] if name == "reasoning" else [name]
    return list(tiebreak.read(*(Path(folder) / f"{file}.jsonl.gz" for file in files)))


def prepare(boards):
    """`boards` holds each board's records."""
    rng, records, names, questions, labels = random.Random(0), [], [], [], []
    for name, board in boards.items():
        corpus = Corpus.read(board, scores=())
        records += [row.record for row in corpus.rows]
        names += [name] * len(corpus.rows)
        questions += [Question.of(reformatted(row.record, rng)) for row in corpus.rows]
        labels.append(scaled_labels(corpus.rows, corpus.label_kind))
    table = FeatureTable(questions).with_signals(SIGNALS, Cache(False), dict.fromkeys(range(len(questions)), 0))
    # One programming task in four languages is one question, and so are a document's sentences.
    sources = [
        r.source if n in ("judged-code", "translation-mqm") else f"row {i}"
        for i, (r, n) in enumerate(zip(records, names, strict=True))
    ]
    groups = splits.clusters(np.array(group_duplicates(records)), sources)
    return Boards(records, np.array(names), table, np.concatenate(labels), splits.halves(groups, 2, 0))


def fit_linear(boards):
    """Each lineage gets an offset that is then thrown away, so that no weight stands in for a model's style."""
    table, trains = boards.table, boards.halves[boards.table.question_index]
    names, numbers = np.unique(np.char.add(boards.names[table.question_index], table.lineages), return_inverse=True)
    one_hot = Columns(tuple(names.tolist()), "candidate", np.eye(len(names), dtype=np.float32)[numbers])
    weak = column_scales(table, SIGNALS)
    shared = {ONE: {ONE: 1.0, **weak}, **{gate: {ONE: 1.0, **weak} for gate in GATES}}
    scales = shared | {f"lineage.{name}": {ONE: 0.5} for name in names}
    sizes = dict(zip(*np.unique(boards.names, return_counts=True), strict=True))
    weights = floats([min(1, POOLS[name] / sizes[name] * 10) for name in boards.names])
    targets = Targets.of(table.sizes, boards.labels, weights, 0)
    problem = LinearProblem(table.with_columns("lineage", one_hot), scales)
    linear, _ = problem.fit(scales, 0, targets, trains, np.zeros(len(table), np.float32), pointwise=0.3)
    return replace(linear, weights={gate: linear.weights[gate] for gate in shared})


@dataclass(frozen=True)
class Pool:
    rows: np.ndarray
    """(questions, size): the examples."""
    clues: np.ndarray
    """(size, clues): what would be known of each candidate's lineage with no labels."""
    kind: str


def simulate(boards, table, name, rng):
    """Lineages of like strength or of any, on a whole board or on one of its sources, with or without a default."""
    questions = np.flatnonzero(boards.names == name)
    sources = np.array([boards.records[index].source for index in questions])
    if rng.random() < 0.4 and (part := questions[sources == rng.choice(sources)]).size >= 150:
        questions = part
    questions = questions[table.sizes[questions] == np.bincount(table.sizes[questions]).argmax()]
    rows = table.starts[questions, None] + np.arange(table.sizes[questions[0]])
    rows = np.take_along_axis(rows, np.argsort(table.lineages[rows], axis=1, kind="stable"), 1)
    accuracy, size = np.nanmean(boards.labels[rows], 0), min(rng.choice(SIZES), rows.shape[1])
    order = np.argsort(accuracy + rng.normal(0, 0.02 if rng.random() < CLOSE else 1, len(accuracy)))
    chosen = order[(start := rng.integers(len(order) - size + 1)) : start + size]
    rows = rng.permutation(rows[:, chosen])[: rng.choice([200, 600, 2000])]
    lineages = table.lineages[rows[0]].tolist()
    # Users mostly know which of their models is best.
    default = lineages[np.argmax(accuracy[chosen] + rng.normal(0, 0.02, size))] if rng.random() < 0.8 else None
    distinct = list(dict.fromkeys(lineages))
    clues = strength_clues(table, list(map(tuple, rows.tolist())), distinct, default)
    keep = (np.ptp(table.answer_index[rows], axis=1) > 0) | (rng.random(len(rows)) < AGREED_SHARE)
    return Pool(rows[keep][:EXAMPLES_A_POOL], clues[[distinct.index(name) for name in lineages]], pool_kind(distinct))


def targets_of(boards, pools):
    rows = np.concatenate([pool.rows.ravel() for pool in pools])
    sizes = np.concatenate([np.full(*pool.rows.shape) for pool in pools])
    return rows, Targets.of(sizes, boards.labels[rows], np.ones(len(sizes), np.float32), 0)


def fit_head_start(boards, table, quality, pools):
    """What each clue to a lineage's strength is worth, beside a candidate's own quality and votes."""
    rows, targets = targets_of(boards, pools)
    votes = np.concatenate(
        [Groups(table, pool.rows, quality[pool.rows]).features(["group:log_votes"]) for pool in pools]
    )
    clues = np.concatenate([np.tile(pool.clues, (len(pool.rows), 1)) for pool in pools])
    clues[:, CLUES.index("accuracy")] = 0
    inputs = floats(np.column_stack([clues, votes, quality[rows]]))
    block = Block(slice(None), inputs, floats([*(0.3 / (clues.std(0) + 0.05)), 1, 0.1]))
    (weights,), _ = fit_logistic([block], targets, np.ones((len(rows), 1), bool), quality[rows], 0)
    fitted = dict(zip(CLUES, weights[:, 0].tolist(), strict=False))
    # A few dozen lineages taught these, so all but the votes' weight are halved.
    halved = {name: round(weight if name == "votes" else weight / 2, 3) for name, weight in fitted.items()}
    return halved | SET_CLUES[pools[0].kind]


def fit_weights(boards):
    rng, linear = np.random.default_rng(0), fit_linear(boards)
    # A shorter text has fewer cues, but none that mislead.
    kinds = KnownKinds.of(boards.table, boards.names, shorter=1.8)
    table = with_quality(boards.table, linear, kinds, boards.halves[boards.table.question_index])
    quality = table.select([QUALITY])[:, 0]
    pools = [simulate(boards, table, name, rng) for name in np.unique(boards.names) for _ in range(POOLS[name])]
    pools = [pool for pool in pools if len(pool.rows)]
    head_start = {
        kind: fit_head_start(boards, table, quality, [pool for pool in pools if pool.kind == kind])
        for kind in ("pair", "pool")
    }
    batches = [
        Groups(table, pool.rows, floats(quality[pool.rows] + pool.clues @ list(head_start[pool.kind].values())))
        for pool in pools
    ]
    rows, targets = targets_of(boards, pools)
    trains = boards.halves[table.question_index[rows]]

    names = mix_inputs(table, SIGNALS)
    values = np.nan_to_num(np.concatenate([batch.features([*names, ONE]) for batch in batches]))
    values = np.repeat(values[..., None], 2, -1)
    values[:, -1] = 0  # There are no built-in trees yet.
    start = Mix(tuple(names), np.repeat(floats([*(VOTE_MIX.get(name, 0) for name in names), 0])[:, None], 2, 1))
    mix = start.refitted(values, floats([*[0.5] * len(names), 0]), targets, trains)

    inputs = (*tree_inputs(table, SIGNALS), *(f"lead:{name}" for name in column_scales(table, SIGNALS) if is_own(name)))
    features = np.concatenate([batch.features(inputs) for batch in batches])
    forest = Forest.fit(
        inputs, features, targets, trains, (mix.predict(values) * trains).sum(1), TREE_POINTWISE, TREES | SETTINGS
    )
    seen = [
        Seen.of(record for record, used in zip(boards.records, half, strict=True) if used) for half in boards.halves.T
    ]
    return Shipped(BuiltIn(linear, mix, forest, tuple(seen), kinds), head_start)


def is_own(column):
    """It can differ between one question's candidates."""
    return not column.startswith(("prompt.", "kind.work_"))


if __name__ == "__main__":
    fit_weights(prepare({name: read_board(sys.argv[1], name) for name in POOLS})).save(FOLDER)
