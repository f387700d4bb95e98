"""Fits a selector on a training set, step by step."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tiebreak.learning import splits
from tiebreak.learning.comparing import fit_comparison, starting_mix
from tiebreak.learning.corpus import by_strength
from tiebreak.learning.dataset import TrainingSet
from tiebreak.learning.deciding import (
    calibrated,
    with_asking_threshold,
    with_base_rates,
    with_best_rule,
    with_held_out_record,
)
from tiebreak.learning.model_selection import Goal, best_costly_stage, best_linear_stage
from tiebreak.learning.outcomes import question_weights
from tiebreak.learning.planning import learn_plan
from tiebreak.learning.starting import guarding, starting_prior
from tiebreak.ranker.learned import Learned
from tiebreak.ranker.logistic import sigmoid
from tiebreak.ranker.prior import Prior
from tiebreak.ranker.provenance import Findings, KnownLineage, Provenance
from tiebreak.ranker.ranker import Ranker, Scorer
from tiebreak.ranker.targets import Targets
from tiebreak.selection.commit import Policy
from tiebreak.signals.critic import Critic
from tiebreak.signals.signal import Signal
from tiebreak.signals.table import Flags

FEWEST_CONTESTS = 10
"""Questions on which one candidate beats another. With fewer, a method with no built-in weights learns nothing."""
LABELS_THAT_ORDER = 200
ESTIMATE_WEIGHT = 30
"""The labels that an estimate of a lineage's strength counts as."""


def fit_selector(data: TrainingSet, *, plan: bool = True, record: bool = False) -> Learned:
    """`plan` learns the order of calls. `record` adds what a selector needs only if it is kept."""
    preset, prior = data.recipe.preset, starting_prior(data)
    policy = replace(data.policy, strength=_strength(data, prior))
    if prior and (data.policy.strength or data.labelled.sum() < LABELS_THAT_ORDER):
        prior = guarding(prior, data, policy.strength[0])
    trains = splits.halves(data.groups, preset.members, data.recipe.seed)
    weights = question_weights(data, policy, balanced=preset.balanced)
    targets = Targets.of(data.table.sizes, data.labels, weights, data.recipe.seed)
    can_learn = len(targets.contested) >= FEWEST_CONTESTS and len(set(data.groups[targets.contested])) > 1
    if can_learn and any(isinstance(signal, Critic) for signal in data.signals):
        from tiebreak.learning.finetuning import with_trained_critic

        data = with_trained_critic(data, question_weights(data, policy, balanced=True), trains[:, :2])

    held_out, signals = Scorer(Ranker(), data.table, ~trains), list[Signal]()
    if can_learn or prior:
        held_out, signals = _fit_ranker(data, policy, prior, targets, trains)
    selector = Learned(
        policy,
        data.rows[0].extractor,
        signals=tuple(signals),
        cache=data.cache,
        recipe=data.recipe,
        provenance=_provenance(data, policy, signals),
        ranker=held_out.ranker,
    )
    selector = calibrated(selector, held_out, data)
    selector = with_asking_threshold(selector, held_out, data)
    selector = with_best_rule(selector, held_out, data)
    selector = with_base_rates(selector, held_out, data)
    if plan and preset.compares:
        selector = replace(selector, plan=learn_plan(selector, held_out, data))
    if record or data.min_accuracy is not None:
        selector = with_held_out_record(selector, held_out, data)
    return selector.adapted(data.min_accuracy, None)


def _strength(data: TrainingSet, prior: Prior | None) -> tuple[str, ...]:
    """Lineages, the default first. The built-in weights' estimate orders them until there are labels enough."""
    order, table, rows = by_strength(data.rows), data.table, np.concatenate(data.choices)
    if prior is not None and data.labelled.sum() < LABELS_THAT_ORDER:
        ranker = Ranker(prior=prior)
        scorer = Scorer(replace(ranker, mix=starting_mix(ranker, prior.weights.mix.inputs)), table)
        estimates = sigmoid(np.concatenate([scored.logits for scored in scorer.score(data.choices)]))

        def strength(name: str) -> float:
            own = table.lineages[rows] == name
            labels = data.labels[rows[own]]
            return (np.nansum(labels) + ESTIMATE_WEIGHT * estimates[own].mean()) / (
                np.sum(labels == labels) + ESTIMATE_WEIGHT
            )

        order = tuple(sorted(order, key=strength, reverse=True))
    return tuple(dict.fromkeys([*data.policy.strength, *order]))


def _fit_ranker(
    data: TrainingSet, policy: Policy, prior: Prior | None, targets: Targets, trains: Flags
) -> tuple[Scorer, list[Signal]]:
    """The ranker at work on held-out questions, and the signals that it needs."""
    table, preset = data.table, data.recipe.preset
    offset = prior.quality(table) if prior else np.zeros(len(table), dtype=np.float32)
    goal = Goal(targets, trains[table.question_index], offset)
    # A method that compares pays for a signal only if it has to; a critic or a router is its model.
    first = [signal for signal in data.signals if signal.cost == "free" or not preset.compares]
    free = best_linear_stage(data, first, policy.strength, goal)
    if not preset.compares:
        return Scorer(Ranker(free.linear), table, ~trains), first
    costly, kept = best_costly_stage(data, [signal for signal in data.signals if signal.cost != "free"], free, goal)
    scorer = Scorer(Ranker(free.linear, costly, prior=prior), table, ~trains)
    scorer = fit_comparison(data, scorer, first, len(targets.contested))
    return scorer, [*(signal for signal in first if signal.level != "terms" or free.linear.vocabulary), *kept]


def _provenance(data: TrainingSet, policy: Policy, signals: Sequence[Signal]) -> Provenance:
    counts = [Counter(row.lineages) for row in data.rows]
    lineages = {name: KnownLineage(math.ceil(np.median([row[name] for row in counts]))) for name in policy.strength}
    costly = [signal for signal in data.signals if signal.cost != "free" and data.recipe.preset.compares]
    findings = Findings(
        questions=len(data.rows),
        labelled=int(data.labelled.sum()),
        kept={signal.name: signal in signals for signal in costly},
        failures={name: len(part.failures) for name, part in data.table.signals.items() if part.failures},
    )
    return Provenance(lineages, findings)
