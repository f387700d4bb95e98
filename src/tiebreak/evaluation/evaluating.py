"""`evaluate`: is choosing worth it?"""

import copy
import shlex
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from tiebreak.errors import InputError, ModelError
from tiebreak.evaluation import controls
from tiebreak.evaluation.baselines import LowestLoss, decide_all, solved
from tiebreak.evaluation.cost_curve import CallCounter
from tiebreak.evaluation.crossvalidation import cross_validate, source_folds
from tiebreak.evaluation.results import Evaluation, Spending
from tiebreak.evaluation.scoring import Scoreboard
from tiebreak.learning import splits
from tiebreak.learning.corpus import Corpus, by_strength
from tiebreak.learning.recipe import Recipe
from tiebreak.learning.training import Trainer
from tiebreak.models import ModelLike
from tiebreak.options import CacheLike
from tiebreak.ranker.backbone import Tune
from tiebreak.ranker.design import Method
from tiebreak.ranker.learned import Learned
from tiebreak.ranker.opening import SelectorLike, open_selector
from tiebreak.records.io.reading import Data, Dataset, as_dataset
from tiebreak.selection.commit import Decision
from tiebreak.selection.selector import Selector
from tiebreak.usage import Usage

FOLDS = 5


def evaluate(
    data: Data,
    *,
    method: Method | None = None,
    selector: SelectorLike | None = None,
    judge: ModelLike | None = None,
    default: str | None = None,
    lineages: Sequence[str] | None = None,
    scores: Sequence[str] | None = None,
    margin: float | None = None,
    template: str | None = None,
    pass_agreed: bool | None = None,
    backbone: str | None = None,
    tune: Tune | None = None,
    reads: Literal["whole", "ending"] | None = None,
    epochs: float | None = None,
    by_source: bool = False,
    prices: Mapping[str, float] | None = None,
    loss: ModelLike | None = None,
    router: bool = False,
    causality: bool = False,
    seed: int = 0,
    cache: CacheLike = None,
) -> Evaluation:
    """Cross-validate a method (`light` unless told), or test a given selector or judge.

    `loss` and `router` add those rivals to the table, and `causality` adds that control.
    """
    dataset = as_dataset(data)
    training = {
        "method": method,
        "backbone": backbone,
        "tune": tune,
        "reads": reads,
        "epochs": epochs,
        "prices": prices or None,
    }
    judging = {"margin": margin, "template": template}
    given = open_selector(selector, judge=judge, default=default, pass_agreed=pass_agreed, cache=cache, **judging)  # type: ignore[arg-type]
    is_given = selector is not None or judge is not None
    if is_given and (clash := [name for name, value in training.items() if value is not None]):
        raise InputError(f"--{clash[0]} is for cross-validating a method; drop it, or drop --selector and --judge")
    recipe = Recipe.of(
        **training | {"method": method or "light"}, by_source=by_source, pass_agreed=pass_agreed, seed=seed
    )
    trained_on = given.trained_on if isinstance(given, Learned) else ()
    corpus = Corpus.read(
        dataset, lineages=lineages, default=default, scores=scores, complete=True, trained_on=trained_on
    )
    board = Scoreboard(corpus, default)

    start = time.monotonic()
    study = (
        _Given(board, given, default, seed)
        if is_given
        else _CrossValidated(board, Trainer(corpus, recipe, default, cache))
    )
    spending = Spending(calls=study.usage.calls, tokens=study.usage.tokens, seconds=time.monotonic() - start)
    check_some_worked(study.decisions)

    rivals = {}
    if loss is not None:
        by_loss = decide_all(LowestLoss(loss, board.policy, cache), board.questions, "Teacher-forced loss")
        rivals["lowest loss"] = solved(board.rows, check_some_worked(by_loss))
        corpus.notes += failure_notes("Lowest loss", by_loss)
    if router:
        routing = Trainer(corpus, Recipe(method="router", by_source=by_source, seed=seed), default, cache)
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

    options: dict[str, Any] = {
        "lineages": lineages and ",".join(lineages),
        "default": default,
        "no-pass-agreed": pass_agreed is False,
    }
    if not is_given:
        options |= training | {"method": recipe.method, "scores": scores and ",".join(scores), "prices": None}
    elif selector is not None:
        options["selector"] = "DIR" if isinstance(selector, Selector) else str(selector)
    else:
        options |= {
            "judge": judge if isinstance(judge, str) else "MODEL",
            "default": result.default,
            "margin": margin,
            "template": template and "FILE",
        }
    result.next_command = _next_command(result, dataset, options)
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
            f"a saved {selector.fitted.method} selector" if isinstance(selector, Learned) else "a zero-shot judge"
        )
        if not selector.policy.strength:
            # Even the choice of a default is tuning, so each row gets the one that the other folds suggest.
            selector.warm_up()
            folds, self.assignment = splits.folds(board.prompts, FOLDS, seed), []
            for fold in np.unique(folds):
                part = copy.copy(selector)
                others = [row for row, number in zip(board.rows, folds, strict=True) if number != fold]
                part.policy = replace(selector.policy, strength=by_strength(others, default))
                self.assignment.append((part, np.flatnonzero(folds == fold).tolist()))
        self.decisions = controls.decide_assigned(self.assignment, board.questions, "Selecting")
        self.usage = selector.usage


class _CrossValidated:
    def __init__(self, board: Scoreboard, trainer: Trainer) -> None:
        self._board, self._trainer, self._calls = board, trainer, CallCounter()
        recipe = trainer.recipe
        result = cross_validate(
            trainer, splits.folds(trainer.groups, FOLDS, recipe.seed), "Cross-validating", self._calls
        )
        self.decisions, self.assignment = result.decisions, result.assignment
        unit = "source" if recipe.by_source else "prompt"
        self.name = f"the {recipe.method} method, cross-validated in {len(self.assignment)} folds by {unit}"
        self.usage = trainer.backbone.usage if trainer.backbone else Usage()

    def add_findings(self, result: Evaluation) -> None:
        board, trainer = self._board, self._trainer
        result.calls = self._calls.result(sum(board.best))
        if trainer.recipe.by_source:
            result.held_out_sources = result.method("selector").against_best
        elif (folds := source_folds(trainer)) is not None:
            result.held_out_sources = board.against_best(
                solved(board.rows, cross_validate(trainer, folds, "Holding out sources").decisions)
            )
        if plain := sum(selector.fitted.rule != "learned" for selector, _ in self.assignment):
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
