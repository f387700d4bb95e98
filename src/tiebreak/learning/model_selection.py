"""Fits the linear stages. Held-out results decide how much weak evidence counts, and which costly signals stay."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tiebreak.learning.dataset import TrainingSet
from tiebreak.ranker.linear import Linear, LinearProblem, WeightScales
from tiebreak.ranker.prior import QUALITY
from tiebreak.ranker.ranker import known_mean
from tiebreak.ranker.targets import Targets
from tiebreak.signals.kind import WORK
from tiebreak.signals.signal import Signal
from tiebreak.signals.table import ONE, FeatureTable, Flags, Floats
from tiebreak.signals.text import TextSignal

POINTWISE = 0.3
FEATURE_SCALES = (0.3, 0.6, 1.0)
"""With few rows, or beside a strong score, the many weak features of the text are mostly noise."""
PLENTY_OF_PAIRS = 2500
MOST_LINEAGES = 8
"""Lineages that get weights of their own on every column; the rest get only an offset."""
LINEAGE_SHARE = 0.7
"""The prior's width for one lineage's own weights, beside that of the weights that all share."""
BUILT_IN_SCALE = 0.15
GATES = ("prompt.is_code", *(f"kind.work_{work}" for work in WORK))
"""Each kind of work gets weights of its own, beside those that all share."""


class Attempt(NamedTuple):
    linear: Linear
    held_out: Floats
    """Each row's logit, with the offset, from the members that did not see it."""
    losses: Floats


def is_real(gains: Floats, errors: float = 1.0) -> bool:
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
    if "builtin" in table.signals:
        scales[ONE][QUALITY] = BUILT_IN_SCALE
    for lineage in (signal for signal in signals if signal.name == "lineage"):
        own = column_scales(table, [signal for signal in signals if signal.name in preset.by_lineage], feature_scale)
        own = {name: LINEAGE_SHARE * scale for name, scale in own.items()}
        for place, name in enumerate(dict.fromkeys([*lineages, *lineage.columns])):
            scales[f"lineage.{name}"] = {ONE: float(np.mean(lineage.weight_scale))} | (
                own if place < MOST_LINEAGES else {}
            )
    return scales


def best_linear_stage(
    data: TrainingSet,
    signals: Sequence[Signal],
    lineages: Sequence[str],
    targets: Targets,
    trains: Flags,
    offset: Floats,
) -> Attempt:
    """`trains` is (rows, members), and `offset` what the built-in weights already say of each row."""
    terms = next((signal for signal in signals if signal.level == "terms"), None)
    problem = LinearProblem(data.table, weight_scales(data, signals, lineages, 1), terms.name if terms else None)

    def attempt(scale: float) -> Attempt:
        term_scale = scale * float(np.mean(terms.weight_scale)) if terms else 0
        scales = weight_scales(data, signals, lineages, scale)
        return _attempt(problem, scales, term_scale, targets, trains, offset, POINTWISE)

    has_verifier = any(signal.is_verifier and data.table.informative(signal.name) for signal in signals)
    if len(targets.winners) >= PLENTY_OF_PAIRS and not has_verifier:
        return attempt(FEATURE_SCALES[-1])
    best = attempt(FEATURE_SCALES[0])
    for scale in FEATURE_SCALES[1:]:
        if not is_real(best.losses - (bolder := attempt(scale)).losses, errors=0.5):
            break
        best = bolder
    return best


def best_costly_stage(
    table: FeatureTable, signals: Sequence[Signal], free: Attempt, targets: Targets, trains: Flags
) -> tuple[Linear | None, list[Signal]]:
    """Each signal stays only if it adds to the free ones and to those kept before it."""
    best, kept = free, list[Signal]()
    for signal in signals:
        if scales := {ONE: column_scales(table, [*kept, signal])} if signal.name in table.signals else None:
            richer = _attempt(LinearProblem(table, scales), scales, 0, targets, trains, free.held_out, pointwise=0)
            if is_real(best.losses - richer.losses):
                best, kept = richer, [*kept, signal]
    return best.linear if kept else None, kept


def _attempt(
    problem: LinearProblem,
    scales: WeightScales,
    term_scale: float,
    targets: Targets,
    trains: Flags,
    offset: Floats,
    pointwise: float,
) -> Attempt:
    linear, logits = problem.fit(scales, term_scale, targets, trains, offset, pointwise)
    held_out = offset + known_mean(np.where(trains, np.nan, logits))
    return Attempt(linear, held_out, targets.losses(held_out))
