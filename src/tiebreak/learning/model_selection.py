"""Fits the linear stages. Held-out results decide how much weak evidence counts, and which costly signals stay."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tiebreak.learning.dataset import TrainingSet
from tiebreak.learning.verifier_weights import verifier_weights
from tiebreak.ranker.linear import Linear, LinearProblem, WeightScales
from tiebreak.ranker.prior import QUALITY
from tiebreak.ranker.ranker import known_mean
from tiebreak.ranker.targets import Targets
from tiebreak.signals.kind import WORK
from tiebreak.signals.signal import Signal
from tiebreak.signals.table import ONE, FeatureTable, Flags, Floats
from tiebreak.signals.text import TextSignal

POINTWISE = 0.15
FEATURE_SCALES = (0.2, 0.5, 1.0)
"""With few rows, or beside a strong score, the many weak features of the text are mostly noise."""
PLENTY_OF_PAIRS = 2500
MOST_LINEAGES = 8
"""Lineages that get weights of their own on every column; the rest get only an offset."""
LINEAGE_SHARE = 0.7
"""The prior's width for one lineage's own weights, beside that of the weights that all share."""
BUILT_IN_SCALE = 0.15
VERIFIER_LOGITS = 1.2
"""What one standard deviation of the verifiers' combined score is taken to be worth."""
FEWEST_TO_TEST_A_VERIFIER = 60
GATES = ("prompt.is_code", *(f"kind.work_{work}" for work in WORK))
"""Each kind of work gets weights of its own, beside those that all share."""


class Attempt(NamedTuple):
    linear: Linear
    held_out: Floats
    """Each row's logit, with the offset, from the members that did not see it."""
    losses: Floats


class Goal(NamedTuple):
    targets: Targets
    trains: Flags
    """(rows, members)."""
    offset: Floats
    """What the earlier stages already say of each row."""

    def attempt(
        self,
        problem: LinearProblem,
        scales: WeightScales,
        term_scale: float,
        pointwise: float,
        means: Mapping[str, float],
    ) -> Attempt:
        linear, logits = problem.fit(scales, term_scale, self.targets, self.trains, self.offset, pointwise, means)
        held_out = self.offset + known_mean(np.where(self.trains, np.nan, logits))
        return Attempt(linear, held_out, self.targets.losses(held_out))


def is_real(gains: np.ndarray, errors: float = 1.0) -> bool:
    """The gains sum to more than so many standard errors."""
    return bool(len(gains) and gains.sum() > errors * np.sqrt(len(gains)) * gains.std())


def column_scales(table: FeatureTable, signals: Sequence[Signal], feature_scale: float = 1.0) -> dict[str, float]:
    scales: dict[str, float] = {}
    for signal in signals:
        if signal.level == "candidate" and signal.name != "lineage" and signal.name in table.signals:
            widths = dict(
                zip(table.names(signal.name), np.broadcast_to(signal.weight_scale, len(signal.columns)), strict=True)
            )
            factor = feature_scale if isinstance(signal, TextSignal) else 1
            scales |= {name: factor * float(widths[name]) for name in table.informative(signal.name)}
    return scales


def weight_scales(
    data: TrainingSet, signals: Sequence[Signal], lineages: Sequence[str], feature_scale: float
) -> WeightScales:
    table, preset = data.table, data.recipe.preset
    weak = column_scales(table, [signal for signal in signals if isinstance(signal, TextSignal)], feature_scale)
    gates = [gate for gate in GATES if gate in table.informative(gate.partition(".")[0])]
    scales = {ONE: {ONE: 1.0, **column_scales(table, signals, feature_scale)}, **dict.fromkeys(gates, weak)}
    if "builtin" in table.signals and data.labelled.any():
        scales[ONE][QUALITY] = BUILT_IN_SCALE
    for lineage in (signal for signal in signals if signal.name == "lineage"):
        own = column_scales(table, [signal for signal in signals if signal.name in preset.by_lineage], feature_scale)
        own = {name: LINEAGE_SHARE * scale for name, scale in own.items()}
        for place, name in enumerate(dict.fromkeys([*lineages, *lineage.columns])):
            scales[f"lineage.{name}"] = {ONE: float(np.mean(lineage.weight_scale))} | (
                own if place < MOST_LINEAGES else {}
            )
    return scales


def best_linear_stage(data: TrainingSet, signals: Sequence[Signal], lineages: Sequence[str], goal: Goal) -> Attempt:
    if not data.labelled.any():
        signals = [signal for signal in signals if signal.is_verifier]
    terms = next((signal for signal in signals if signal.level == "terms"), None)
    problem = LinearProblem(data.table, weight_scales(data, signals, lineages, 1), terms.name if terms else None)
    means = _verifier_means(problem, data, signals, goal.offset)

    def attempt(scale: float) -> Attempt:
        term_scale = scale * float(np.mean(terms.weight_scale)) if terms else 0
        return goal.attempt(problem, weight_scales(data, signals, lineages, scale), term_scale, POINTWISE, means)

    if len(goal.targets.winners) >= PLENTY_OF_PAIRS and not means:
        return attempt(FEATURE_SCALES[-1])
    best = attempt(FEATURE_SCALES[0 if means else 1])
    for scale in FEATURE_SCALES[1 if means else 2 :]:
        if not is_real(best.losses - (bolder := attempt(scale)).losses, errors=0.5):
            break
        best = bolder
    return best


def best_costly_stage(
    data: TrainingSet, signals: Sequence[Signal], free: Attempt, goal: Goal
) -> tuple[Linear | None, list[Signal]]:
    """Each signal stays only if it adds to the free ones and to those kept before it.

    A few labels cannot show that, so then a verifier that the user named stays unless they show that it does harm.
    """
    best, kept, goal = free, list[Signal](), goal._replace(offset=free.held_out)
    for signal in (signal for signal in signals if data.table.informative(signal.name)):
        scales = {ONE: column_scales(data.table, [*kept, signal])}
        problem = LinearProblem(data.table, scales)
        richer = goal.attempt(problem, scales, 0, 0, _verifier_means(problem, data, [*kept, signal], goal.offset))
        is_trusted = signal.is_verifier and len(goal.targets.contested) < FEWEST_TO_TEST_A_VERIFIER
        gains = best.losses - richer.losses
        if not is_real(-gains) if is_trusted else is_real(gains):
            best, kept = richer, [*kept, signal]
    return best.linear if kept else None, kept


def _verifier_means(
    problem: LinearProblem, data: TrainingSet, signals: Sequence[Signal], offset: Floats
) -> dict[str, float]:
    """What verifiers' scores are worth before any label is read, going by how they agree with each other."""
    table, names = data.table, list[str]()
    for signal in (signal for signal in signals if signal.is_verifier and signal.name in table.signals):
        names += table.names(signal.name)[: None if signal.name == "scores" else 1]
    if len(names) > 2 and "by.score" in names:  # It is then a sum of the others.
        names.remove("by.score")
    if not (names := [name for name in names if name in problem.columns]):
        return {}
    values = problem.design[:, [problem.columns.index(name) for name in names]]
    # A column such as a cost or a loss may be lower for better answers. The votes and the other evidence give it away.
    questions, other = table.question_index, offset + np.log(table.votes)
    leads = other - (np.bincount(questions, other) / table.sizes)[questions]
    is_upright = np.array([not is_real(-np.bincount(questions, column * leads), errors=3) for column in values.T])
    weights = VERIFIER_LOGITS * verifier_weights(values * is_upright, questions)
    return dict(zip(names, weights.tolist(), strict=True))
