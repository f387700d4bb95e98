"""Each question's pick, from a selector that was fitted, tuned and calibrated without it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from tiebreak.errors import InputError
from tiebreak.evaluation.cost_curve import CallCounter
from tiebreak.learning import splits
from tiebreak.learning.dataset import TrainingSet
from tiebreak.learning.training import fit_selector
from tiebreak.parallel import map_in_forks
from tiebreak.progress import progress
from tiebreak.ranker.learned import Learned
from tiebreak.selection.commit import Decision
from tiebreak.signals.table import Integers

MOST_SOURCE_FOLDS = 6


@dataclass(frozen=True)
class CrossValidation:
    decisions: list[Decision]
    assignment: list[tuple[Learned, list[int]]]


class Fold(NamedTuple):
    scheme: int
    tested: Integers
    trained: Integers


def cross_validate(
    data: TrainingSet, schemes: Sequence[Integers], task: str, calls: CallCounter | None = None
) -> list[CrossValidation]:
    """Each scheme gives every question its fold. They share the cores, and `calls` counts those of the first."""
    if any(len(np.unique(scheme)) < 2 for scheme in schemes):
        raise InputError("cross-validation needs at least two different questions; add more")
    folds = [
        Fold(number, np.flatnonzero(scheme == fold), np.flatnonzero(scheme != fold))
        for number, scheme in enumerate(schemes)
        for fold in np.unique(scheme)
    ]

    def try_fold(fold: Fold) -> tuple[Learned, list[Decision], CallCounter]:
        selector = fit_selector(data.take(fold.trained), plan=calls is not None and fold.scheme == 0)
        held_out, counter = data.take(fold.tested), CallCounter()
        scorer = selector.scorer(held_out.table)
        counter.add(selector, scorer, held_out)
        return selector, selector.decide_groups(scorer, held_out.choices), counter

    def try_apart(fold: Fold) -> tuple[Learned, list[Decision], CallCounter]:
        """Signals may hold models and connections, and the built-in weights are large, so neither is sent back."""
        selector, decisions, counter = try_fold(fold)
        return _lent(selector, [signal.name for signal in selector.signals], None), decisions, counter

    # Folds share the cores better than the small matrix products inside one do. Training a network takes them all.
    is_apart = data.recipe.tune == "frozen"
    signals, weights = {signal.name: signal for signal in data.signals}, data.shipped and data.shipped.weights
    decisions: list[dict[int, Decision]] = [{} for _ in schemes]
    assignments: list[list[tuple[Learned, list[int]]]] = [[] for _ in schemes]
    with progress(task, len(folds)) as advance:
        results = map_in_forks(try_apart, folds) if is_apart else map(try_fold, folds)
        for fold, (selector, decided, counter) in zip(folds, results, strict=True):
            if is_apart:
                selector = _lent(selector, [signals[str(name)] for name in selector.signals], weights)
                selector = selector.changed(cache=data.cache, extractor=data.rows[0].extractor)
            decisions[fold.scheme].update(zip(fold.tested.tolist(), decided, strict=True))
            assignments[fold.scheme].append((selector, fold.tested.tolist()))
            if calls and fold.scheme == 0:
                calls.update(counter)
            advance(1)
    return [
        CrossValidation([decided[index] for index in range(len(data.rows))], assignment)
        for decided, assignment in zip(decisions, assignments, strict=True)
    ]


def _lent(selector: Learned, signals: list[Any], weights: Any) -> Learned:
    prior = selector.ranker.prior
    ranker = replace(selector.ranker, prior=replace(prior, weights=weights) if prior else None)
    return selector.changed(signals=tuple(signals), ranker=ranker, extractor=None)


def source_folds(data: TrainingSet) -> Integers | None:
    """Each source is held out once; with many, several at a time. Sources that share a prompt go together."""
    groups = splits.clusters(data.groups, [row.record.source or "" for row in data.rows])
    return splits.folds(groups, MOST_SOURCE_FOLDS, data.recipe.seed) if len(set(groups)) > 1 else None
