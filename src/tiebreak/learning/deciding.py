"""The steps that turn held-out scores into decisions: probabilities, thresholds, and whether learning helped at all."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from tiebreak.learning.dataset import TrainingSet
from tiebreak.learning.model_selection import is_real
from tiebreak.learning.splits import spread
from tiebreak.learning.starting import guard_of
from tiebreak.ranker.calibration import Basis, Calibration, platt
from tiebreak.ranker.familiarity import KnownKinds
from tiebreak.ranker.learned import Learned
from tiebreak.ranker.ranker import Ranker, Scorer
from tiebreak.ranker.ranking import Rule, rows_of
from tiebreak.ranker.review import Coverage
from tiebreak.selection.commit import commit, settle
from tiebreak.selection.drift import MEANINGS, marks
from tiebreak.signals.table import Flags, Integers

COMPARING_MARGIN = 0.01
"""A ranker that compares knows each lineage's strength, so it needs little more than a guard against noise."""
MARGINS = (0.0, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 1.0)
RISK_LIMITS = (1.0, 0.8, 0.5, 0.2)
KEEP_OF_COSTLY_GAIN = 0.9
"""The share of the costly signals' expected gain that is kept when they are computed only on close questions."""
DROP_ERRORS = 2.0
"""How far a plain rule must lead a ranker with built-in weights, in standard errors, to take its place."""
KEEP_ERRORS = 0.5
"""The lead that keeps any other ranker. It is low because half an ensemble makes each estimate."""
FAR_AHEAD = 1.5
"""From this guard on, a vote is likely to lose to the default, so with no labels it is not taken."""


def calibrated(selector: Learned, held_out: Scorer, data: TrainingSet) -> Learned:
    """Fits on the natural mix of questions, and on the candidates that get picked, which run high."""
    basis: Basis = "labels" if data.label_kind == "correct" else "ratings" if data.label_kind else "estimate"
    compares = data.recipe.preset.compares
    used = np.flatnonzero(data.labelled & (data.contested | compares)).tolist()
    selector = replace(selector, calibration=Calibration(basis))
    if selector.ranker.is_blank:
        return selector
    groups = [data.choices[index] for index in used]
    scores = held_out.score(groups, data.contested[used])
    tops = [max(zip(scored.logits, group, strict=True)) for scored, group in zip(scores, groups, strict=True)]
    labels = data.labels[[row for _, row in tops]]
    slope, offset = platt([logit for logit, _ in tops], np.nan_to_num(labels), ~np.isnan(labels))
    selector = replace(selector, calibration=Calibration(basis, slope, offset))
    if compares:
        return replace(selector, policy=replace(selector.policy, margin=COMPARING_MARGIN))

    questions = [data.rows[index].question for index in used]
    evidence = [selector.evidence(question, scored) for question, scored in zip(questions, scores, strict=True)]
    defaults = np.array([group[selector.policy.default(q)] for group, q in zip(groups, questions, strict=True)], int)
    risks, picks = np.array([scored.risk for scored in scores]), {}
    for margin in MARGINS:
        policy = replace(selector.policy, margin=margin)
        picks[margin] = rows_of(groups, [commit(*pair, policy) for pair in zip(questions, evidence, strict=True)])

    def merit(setting: tuple[float, float]) -> float:
        """Answers gained, less half a standard error, so a looser rule has to earn its place."""
        gains = np.nan_to_num(data.labels[picks[setting[0]]] - data.labels[defaults]) * (risks <= setting[1])
        return gains.sum() - np.sqrt((gains**2).sum()) / 2

    margin, most_risk = max(product(MARGINS[::-1], RISK_LIMITS[::-1]), key=merit)
    calibration = replace(selector.calibration, most_risk=most_risk)
    return replace(selector, policy=replace(selector.policy, margin=margin), calibration=calibration)


def with_asking_threshold(selector: Learned, held_out: Scorer, data: TrainingSet) -> Learned:
    """Finds the lead beyond which the costly signals seldom change a pick.

    The gain is taken from the full ranker's probabilities, which are far less noisy than the labels.
    """
    groups = [group for group, is_contested in zip(data.choices, data.contested, strict=True) if is_contested]
    if not selector.ranker.costly or not groups:
        return selector
    without, with_them = held_out.score(groups), held_out.score(groups, np.ones(len(groups), dtype=bool))
    chances = [selector.calibration.chances(scored.logits) for scored in with_them]
    gains = np.array([max(full) - full[np.argmax(free.logits)] for free, full in zip(without, chances, strict=True)])
    leads = np.array([scored.lead for scored in without])
    order = np.argsort(leads)
    needed = np.searchsorted(gains[order].cumsum(), KEEP_OF_COSTLY_GAIN * gains.sum()) + 1
    ask_below = float(leads[order[needed]]) if needed < len(order) else np.inf
    return replace(selector, ranker=replace(selector.ranker, ask_below=ask_below))


def with_best_rule(selector: Learned, held_out: Scorer, data: TrainingSet) -> Learned:
    """Keeps the ranker, unless a vote or the default alone does as well on the labelled questions."""
    plain = replace(selector, policy=replace(selector.policy, margin=0.0), ranker=Ranker(), signals=())
    rivals: dict[Rule, Learned] = {"vote": replace(plain, rule="vote"), "lineage": replace(plain, rule="lineage")}
    groups = [group for group, use in zip(data.choices, data.labelled & data.contested, strict=True) if use]
    picks = {rule: each.picked_rows(held_out, groups) for rule, each in (rivals | {"learned": selector}).items()}
    known = ~np.isnan(sum(data.labels[rows] for rows in picks.values()))
    results = {rule: data.labels[rows[known]] for rule, rows in picks.items()}
    scores = {str(rule): float(data.given_labels[rows[known]].mean()) for rule, rows in picks.items() if known.any()}
    findings = replace(selector.provenance.findings, tuned_on=int(known.sum()), tuning_scores=scores)
    selector = replace(selector, provenance=replace(selector.provenance, findings=findings))

    ranker, may_vote = selector.ranker, data.recipe.preset.compares
    named = next(iter(data.policy.strength), None)
    votes = may_vote and (
        results["vote"].sum() > results["lineage"].sum() if known.any() else guard_of(data, named) < FAR_AHEAD
    )
    better: Rule = "vote" if votes else "lineage"
    lead = results["learned"] - results[better]
    if ranker.prior and (ranker.prior.trust > 0 or selector.has_verifier):
        keep = not is_real(-lead, DROP_ERRORS)
    else:
        keep = not ranker.is_blank and (not may_vote or is_real(lead, KEEP_ERRORS))
    if keep:
        return selector
    free = tuple(signal for signal in selector.signals if signal.cost == "free")
    return replace(selector, rule=better, policy=plain.policy, ranker=replace(ranker, costly=None), signals=free)


def with_base_rates(selector: Learned, held_out: Scorer, data: TrainingSet) -> Learned:
    """For the picks that get no score from a ranker."""
    if data.label_kind != "correct":
        return selector

    def rate(rows: Sequence[int] | Integers) -> float:
        labels = data.labels[np.array(rows, dtype=int)]
        return round(float(np.nansum(labels) + 1) / float((~np.isnan(labels)).sum() + 2), 5)

    table, policy = data.table, selector.policy
    contested = [group for group, is_contested in zip(data.choices, data.contested, strict=True) if is_contested]
    rows = np.array([row for group in contested for row in group], dtype=int)
    fallback = {name: rate(rows[table.lineages[rows] == name]) for name in policy.strength}
    calibration = replace(selector.calibration, fallback_rates=fallback)
    if selector.ranker.is_blank:
        calibration = replace(calibration, chosen_rate=rate(selector.picked_rows(held_out, contested)))
    if not selector.ranker.mix:
        agreed: dict[int, list[int]] = {}
        for group in spread(data.choices):
            ranked = sorted(group, key=lambda row: policy.rank(str(table.lineages[row])))
            for size in {*range(1, min(len(group), 8) + 1), len(group)}:
                if decision := settle(table.question_of(tuple(ranked[:size])), policy):
                    agreed.setdefault(size, []).append(ranked[decision.index])
        calibration = replace(calibration, agreed_rates={size: rate(rows) for size, rows in sorted(agreed.items())})
    return replace(selector, calibration=calibration)


def with_held_out_record(selector: Learned, held_out: Scorer, data: TrainingSet) -> Learned:
    """What its picks on the training questions were like, for `--min-accuracy` and for noticing drift."""
    if any(signal.name == "kind" for signal in selector.signals):
        kinds = KnownKinds.of(data.table, [""] * len(data.rows))
        selector = replace(selector, kinds=kinds if len(kinds.low) else None)
    decisions = selector.decide_groups(held_out, data.choices)
    counts = Counter(measure for decision in decisions for measure in marks(decision))
    provenance = replace(
        selector.provenance, shares={name: round(counts[name] / len(decisions), 4) for name in MEANINGS}
    )
    labels = data.labels[rows_of(data.choices, decisions)]
    chances = np.array([decision.p_correct or 0 for decision in decisions])
    used = _fair_sample(data, ~np.isnan(labels)) if data.label_kind == "correct" else []
    calibration = replace(selector.calibration, coverage=Coverage.of(chances[used], labels[used]))
    return replace(selector, provenance=provenance, calibration=calibration)


def _fair_sample(data: TrainingSet, labelled: Flags) -> list[int]:
    """One copy of each labelled question, with as large a share of those where answers agree as of the others."""
    first = np.zeros(len(labelled), dtype=bool)
    first[np.unique(data.groups, return_index=True)[1]] = True
    strata = [part for side in (True, False) if len(part := np.flatnonzero(first & (data.contested == side)))]
    share, rng = min(labelled[part].mean() for part in strata), np.random.default_rng(data.recipe.seed)
    return [i for part in strata for i in rng.permutation(part[labelled[part]])[: round(share * len(part))].tolist()]
