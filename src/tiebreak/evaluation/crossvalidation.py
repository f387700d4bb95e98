"""Each question's pick, from a selector that was fitted, tuned and calibrated without it."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from tiebreak.errors import InputError
from tiebreak.evaluation.cost_curve import CallCounter
from tiebreak.learning import splits
from tiebreak.learning.dataset import TrainingSet
from tiebreak.learning.training import fit_selector
from tiebreak.progress import progress
from tiebreak.ranker.learned import Learned
from tiebreak.selection.commit import Decision
from tiebreak.signals.table import Integers

MOST_SOURCE_FOLDS = 6


@dataclass(frozen=True)
class CrossValidation:
    decisions: list[Decision]
    assignment: list[tuple[Learned, list[int]]]


def cross_validate(data: TrainingSet, folds: Integers, task: str, calls: CallCounter | None = None) -> CrossValidation:
    numbers = np.unique(folds).tolist()
    if len(numbers) < 2:
        raise InputError("cross-validation needs at least two different questions; add more")

    def fit_without(fold: int) -> Learned:
        return fit_selector(data.take(np.flatnonzero(folds != fold)), plan=calls is not None)

    decisions: dict[int, Decision] = {}
    assignment = []
    # Folds share the cores better than the small matrix products inside one do. A neural fit takes them all.
    is_neural = data.recipe.tune != "frozen"
    pool = ThreadPoolExecutor(min(len(numbers), os.cpu_count() or 1))
    with progress(task, len(numbers)) as advance, threadpool_limits(1, "blas"):
        try:
            for fold, selector in zip(numbers, (map if is_neural else pool.map)(fit_without, numbers), strict=True):
                indices = np.flatnonzero(folds == fold)
                held_out = data.take(indices)
                scorer = selector.scorer(held_out.table)
                decisions.update(zip(indices.tolist(), selector.decide_groups(scorer, held_out.choices), strict=True))
                assignment.append((selector, indices.tolist()))
                if calls:
                    calls.add(selector, scorer, held_out)
                advance(1)
        finally:
            pool.shutdown(cancel_futures=True)
    return CrossValidation([decisions[index] for index in range(len(folds))], assignment)


def source_folds(data: TrainingSet) -> Integers | None:
    """Each source is held out once; with many, several at a time. Sources that share a prompt go together."""
    groups = splits.clusters(data.groups, [row.record.source or "" for row in data.rows])
    return splits.folds(groups, MOST_SOURCE_FOLDS, data.recipe.seed) if len(set(groups)) > 1 else None
