"""A selector's picks on questions that it was neither fitted nor tuned on."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tiebreak.evaluation.controls import Assignment, as_deployed, decide_assigned
from tiebreak.evaluation.cost_curve import CallCounter
from tiebreak.evaluation.crossvalidation import CrossValidation, cross_validate, source_folds
from tiebreak.evaluation.results import Tested
from tiebreak.learning import splits
from tiebreak.learning.corpus import Corpus, by_strength
from tiebreak.learning.dataset import TrainingSet
from tiebreak.learning.training import fit_selector
from tiebreak.ranker.learned import Learned
from tiebreak.selection.announcing import announce
from tiebreak.selection.commit import Decision
from tiebreak.selection.highest import Highest
from tiebreak.selection.selector import Selector
from tiebreak.signals.signal import usage_of
from tiebreak.usage import Usage

FOLDS = 5


@dataclass(frozen=True)
class Trial:
    tested: Tested
    decisions: list[Decision]
    assignment: Assignment
    usage: Usage
    data: TrainingSet | None = None
    """What it was cross-validated on, if it was."""
    across_sources: CrossValidation | None = None
    """The same again with whole sources held out, if there are several and the folds were not by source."""


def try_selector(corpus: Corpus, selector: Selector, options: Mapping[str, Any]) -> Trial:
    questions = [row.question for row in corpus.rows]
    announce(selector, questions)
    assignment = as_deployed(selector, [row.record for row in corpus.rows])
    if not selector.policy.strength:
        # Even the choice of a default is tuning, so each row gets the one that the other folds suggest.
        selector.warm_up()
        folds, parts = splits.folds(corpus.groups, FOLDS, options.get("seed", 0)), []
        for fold in np.unique(folds):
            strength = by_strength([corpus.rows[index] for index in np.flatnonzero(folds != fold)])
            part = selector.changed(policy=replace(selector.policy, strength=strength))
            parts.append((part, np.flatnonzero(folds == fold).tolist()))
        assignment = parts
    if isinstance(selector, Learned):
        tested = Tested(kind="saved", name=selector.recipe.method, min_accuracy=selector.min_accuracy)
    elif isinstance(selector, Highest):
        tested = Tested(kind="signal", name=selector.signals[0].name)
    else:
        tested = Tested(kind="given", name=type(selector).__name__)
    decisions = decide_assigned(assignment, questions, "Selecting")
    return Trial(tested, decisions, assignment, selector.usage)


def try_method(corpus: Corpus, options: Mapping[str, Any], task: str, calls: CallCounter | None = None) -> Trial:
    """Without `calls` it is only a rival, and gets no cost curve and no test across sources."""
    if not corpus.groups.any():
        selector = fit_without_labels(corpus, options)
        trial = try_selector(corpus, selector, options)
        return replace(trial, tested=Tested(kind="method", name=selector.recipe.method, folds=1))
    data = TrainingSet.of(corpus, options)
    recipe = data.recipe
    schemes = [splits.folds(data.groups, FOLDS, recipe.seed)]
    if calls and not recipe.by_source and (sources := source_folds(data)) is not None:
        schemes.append(sources)
    result, *across_sources = cross_validate(data, schemes, task, calls)
    tested = Tested(
        kind="method",
        name=recipe.method,
        folds=len(result.assignment),
        by_source=recipe.by_source,
        min_accuracy=data.min_accuracy,
    )
    return Trial(tested, result.decisions, result.assignment, usage_of(data.signals), data, *across_sources)


def fit_without_labels(corpus: Corpus, options: Mapping[str, Any]) -> Learned:
    rows = [replace(row, whole_labels=[np.nan] * len(row.whole_labels)) for row in corpus.rows]
    hidden = replace(corpus, rows=rows, label_kind=None) if corpus.label_kind else corpus
    return fit_selector(TrainingSet.of(hidden, options), plan=False)
