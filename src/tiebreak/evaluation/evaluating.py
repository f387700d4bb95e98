"""`evaluate`: is choosing worth it?"""

import shlex
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from tiebreak.errors import InputError, ModelError
from tiebreak.evaluation import controls
from tiebreak.evaluation.baselines import decide_all, lowest_loss, solved
from tiebreak.evaluation.cost_curve import CallCounter
from tiebreak.evaluation.crossvalidation import cross_validate, source_folds
from tiebreak.evaluation.results import Evaluation, Spending
from tiebreak.evaluation.scoring import Scoreboard
from tiebreak.learning import splits
from tiebreak.learning.corpus import Corpus, by_strength
from tiebreak.learning.dataset import TrainingSet
from tiebreak.models import ModelLike
from tiebreak.options import Choosing, Evaluating, Training, among, checked
from tiebreak.ranker.learned import Learned
from tiebreak.ranker.opening import SelectorLike, open_selector
from tiebreak.ranker.recipe import Recipe
from tiebreak.records.io.reading import Data, Dataset, as_dataset
from tiebreak.selection.commit import Decision
from tiebreak.selection.configuring import extractor_for
from tiebreak.selection.highest import Highest
from tiebreak.selection.selector import Selector
from tiebreak.signals.registry import named_signals
from tiebreak.signals.signal import usage_of

FOLDS = 5


def evaluate(
    data: Data,
    *,
    selector: SelectorLike | None = None,
    lineages: Sequence[str] | None = None,
    loss: ModelLike | None = None,
    router: bool = False,
    causality: bool = False,
    **options: Unpack[Evaluating],
) -> Evaluation:
    """Cross-validate a method (`light` unless told), or test a given selector, or one signal that chooses alone.

    With a method, signals are fitted beside the rest. `loss` and `router` add those rivals to the table, and
    `causality` adds that control.
    """
    dataset, chosen = as_dataset(data), checked(Evaluating, options)
    default, seed, cache = chosen.get("default"), chosen.get("seed", 0), chosen.get("cache")
    training = [name for name in among(Training, chosen) if name not in ("scores", "by_source", "seed")]
    if selector is not None and training:
        raise InputError(f"--{training[0]} is for cross-validating a method; drop it, or drop --selector")
    is_given = selector is not None or (not training and len(named_signals(chosen)) == 1)
    if not is_given and "margin" in chosen:
        raise InputError("--margin belongs to a judge or a signal that chooses alone; drop it")
    given = open_selector(selector, **among(Choosing, chosen)) if is_given else None
    recipe = Recipe.of(chosen)
    corpus = Corpus.read(
        dataset,
        lineages=lineages,
        default=default,
        scores=chosen.get("scores"),
        extractor=given.extractor if given else extractor_for(chosen),
        complete=True,
        trained_on=given.seen if isinstance(given, Learned) else (),
    )
    board = Scoreboard(corpus, default)

    start = time.monotonic()
    study = _Given(board, given, default, seed) if given else _CrossValidated(board, TrainingSet.of(corpus, chosen))
    spending = Spending(calls=study.usage.calls, tokens=study.usage.tokens, seconds=time.monotonic() - start)
    check_some_worked(study.decisions)

    rivals = {}
    if loss is not None:
        by_loss = decide_all(lowest_loss(loss, board.policy, cache), board.questions, "Teacher-forced loss")
        rivals["lowest loss"] = solved(board.rows, check_some_worked(by_loss))
        corpus.notes += failure_notes("Lowest loss", by_loss)
    if router:
        routing = TrainingSet.of(
            corpus,
            {"method": "router"}
            | {name: chosen[name] for name in ("by_source", "seed", "default", "cache") if name in chosen},
        )
        rivals["router"] = solved(
            board.rows, cross_validate(routing, splits.folds(routing.groups, FOLDS, seed), "Router").decisions
        )

    defaults = {
        index: chooser.policy.default(board.questions[index])
        for chooser, indices in study.assignment
        for index in indices
    }
    result = board.evaluation(study.name, study.decisions, [defaults[index] for index in sorted(defaults)], rivals)
    result.cost = controls.cost(board, spending, controls.decide_one_of_each(study.assignment, board.questions))
    result.notes += failure_notes("The selector", study.decisions)
    if isinstance(study, _CrossValidated):
        study.add_findings(result)
    if causality:
        questions = controls.shuffled(board.questions, board.prompts.tolist(), seed)
        result.causality = controls.causality(
            board, study.decisions, controls.decide_assigned(study.assignment, questions, "Causality")
        )

    shown: dict[str, Any] = {"lineages": lineages and ",".join(lineages), "default": default}
    shown |= (
        {"selector": str(selector)}
        if selector
        else {"judge": chosen.get("judge")}
        if given
        else {"method": recipe.method}
    )
    result.next_command = _next_command(result, dataset, shown)
    return result


def check_some_worked(decisions: list[Decision]) -> list[Decision]:
    asked = [decision for decision in decisions if decision.reason not in ("unanimous", "agreed")]
    if asked and all(decision.reason == "error" for decision in asked):
        raise ModelError(f"all {len(asked):,} requests failed: {asked[0].detail}")
    return decisions


def failure_notes(who: str, decisions: Sequence[Decision]) -> list[str]:
    failures = [decision for decision in decisions if decision.reason in ("too_long", "error")]
    return (
        [f"{who} kept the default on {len(failures):,} questions that failed, such as: {failures[0].detail}"]
        if failures
        else []
    )


class _Given:
    def __init__(self, board: Scoreboard, selector: Selector, default: str | None, seed: int) -> None:
        self.assignment: controls.Assignment = [(selector, range(len(board.rows)))]
        self.name = (
            f"a saved {selector.recipe.method} selector"
            if isinstance(selector, Learned)
            else f"the {selector.signals[0].name} signal alone"
            if isinstance(selector, Highest)
            else "the one given"
        )
        if not selector.policy.strength:
            # Even the choice of a default is tuning, so each row gets the one that the other folds suggest.
            selector.warm_up()
            folds, self.assignment = splits.folds(board.prompts, FOLDS, seed), []
            for fold in np.unique(folds):
                others = [row for row, number in zip(board.rows, folds, strict=True) if number != fold]
                part = selector.changed(policy=replace(selector.policy, strength=by_strength(others, default)))
                self.assignment.append((part, np.flatnonzero(folds == fold).tolist()))
        self.decisions = controls.decide_assigned(self.assignment, board.questions, "Selecting")
        self.usage = selector.usage


class _CrossValidated:
    def __init__(self, board: Scoreboard, data: TrainingSet) -> None:
        self._board, self._data, self._calls = board, data, CallCounter()
        recipe = data.recipe
        result = cross_validate(data, splits.folds(data.groups, FOLDS, recipe.seed), "Cross-validating", self._calls)
        self.decisions, self.assignment = result.decisions, result.assignment
        unit = "source" if recipe.by_source else "prompt"
        self.name = f"the {recipe.method} method, cross-validated in {len(self.assignment)} folds by {unit}"
        self.usage = usage_of(data.signals)

    def add_findings(self, result: Evaluation) -> None:
        board, data = self._board, self._data
        result.calls = self._calls.result(sum(board.best))
        if data.recipe.by_source:
            result.held_out_sources = result.method("selector").against_best
        elif (folds := source_folds(data)) is not None:
            result.held_out_sources = board.against_best(
                solved(board.rows, cross_validate(data, folds, "Holding out sources").decisions)
            )
        if plain := sum(selector.rule != "learned" for selector, _ in self.assignment):
            result.notes.append(
                f"In {plain} of {len(self.assignment)} folds learning added nothing, so a vote or one lineage stood in."
            )


def _next_command(result: Evaluation, dataset: Dataset, options: dict[str, Any]) -> str:
    files = [f"{source.name}={source.path}" if source.name else source.path for source in dataset.sources] or ["FILE"]
    files += [f"--column={role}={name}" for role, name in (dataset.columns or {}).items()]

    def flags(**chosen: Any) -> list[str]:
        present = {name: value for name, value in chosen.items() if value is not None and value is not False}
        return [
            word
            for name, value in present.items()
            for word in ([f"--{name}"] if value is True else [f"--{name}", str(value)])
        ]

    if result.verdict == "unsure":
        words = ["evaluate", *files, "MORE_GRADED_ROWS", *flags(**options)]
    elif result.verdict == "lineage":
        words = ["select", *files, *flags(lineages=result.best_lineage), "-o", "picks.jsonl"]
    elif result.verdict == "vote":
        words = [
            "select",
            *files,
            *flags(lineages=options["lineages"], default=options["default"] or result.best_lineage),
            "-o",
            "picks.jsonl",
        ]
    elif "method" in options:
        words = ["fit", *files, *flags(**options), "-o", "selector"]
    else:
        words = ["select", *files, *flags(**options), "-o", "picks.jsonl"]
    return shlex.join(["tiebreak", *words])
