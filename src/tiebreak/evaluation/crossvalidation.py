"""Each question's pick, from a selector that was fitted, tuned and calibrated without it."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from tiebreak.errors import InputError
from tiebreak.evaluation.cost_curve import CallCounter
from tiebreak.learning import splits
from tiebreak.learning.training import Trainer
from tiebreak.progress import progress
from tiebreak.ranker.learned import Learned
from tiebreak.ranker.panel import Integers
from tiebreak.selection.commit import Decision

MOST_SOURCE_FOLDS = 6


@dataclass(frozen=True)
class CrossValidation:
    decisions: list[Decision]
    assignment: list[tuple[Learned, list[int]]]


def cross_validate(trainer: Trainer, folds: Integers, task: str, calls: CallCounter | None = None) -> CrossValidation:
    numbers = np.unique(folds).tolist()
    if len(numbers) < 2:
        raise InputError("cross-validation needs at least two different questions; add more")
    decisions: dict[int, Decision] = {}
    assignment = []
    # Folds share the cores better than the small matrix products inside one do. A neural fit takes them all.
    is_neural = trainer.recipe.tune != "frozen"
    pool = ThreadPoolExecutor(1 if is_neural else min(len(numbers), os.cpu_count() or 1))
    with progress(task, len(numbers)) as advance, threadpool_limits(1, "blas"):
        try:
            selectors = pool.map(
                lambda fold: trainer.fit(np.flatnonzero(folds != fold), plan=calls is not None), numbers
            )
            for fold, selector in zip(numbers, list(selectors) if is_neural else selectors, strict=True):
                held_out = np.flatnonzero(folds == fold)
                panel, contests = trainer.panel_for(selector, held_out), [trainer.contests[index] for index in held_out]
                decisions.update(zip(held_out.tolist(), selector.decide_seats(panel, contests), strict=True))
                assignment.append((selector, held_out.tolist()))
                if calls:
                    calls.add(selector, panel, contests, trainer.labels)
                advance(1)
        finally:
            pool.shutdown(cancel_futures=True)
    return CrossValidation([decisions[index] for index in range(len(folds))], assignment)


def source_folds(trainer: Trainer) -> Integers | None:
    """Each source is held out once; with many, several at a time. Sources that share a prompt go together."""
    rows = trainer.corpus.rows
    groups = splits.clusters([row.key for row in rows], [row.record.source or "" for row in rows])
    return splits.folds(groups, MOST_SOURCE_FOLDS, trainer.recipe.seed) if len(set(groups)) > 1 else None
