"""`evaluate`: is choosing worth it?"""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, Unpack

from tiebreak.errors import InputError, ModelError
from tiebreak.evaluation import controls
from tiebreak.evaluation.baselines import decide_all, lowest_loss, solved
from tiebreak.evaluation.cost_curve import CallCounter
from tiebreak.evaluation.judge_curve import judge_curve
from tiebreak.evaluation.next_command import command, next_command
from tiebreak.evaluation.results import Evaluation, Remark, Spending
from tiebreak.evaluation.scoring import Scoreboard
from tiebreak.evaluation.survey import Survey, survey
from tiebreak.evaluation.trials import fit_without_labels, try_method, try_selector
from tiebreak.learning.corpus import Corpus, Row
from tiebreak.models import ModelLike
from tiebreak.options import Choosing, Evaluating, Reading, Training, among, checked
from tiebreak.ranker.learned import Learned
from tiebreak.ranker.opening import SelectorLike, open_selector
from tiebreak.ranker.recipe import Recipe
from tiebreak.records.io.reading import Data, Dataset, as_dataset
from tiebreak.records.record import SETTLED
from tiebreak.selection.announcing import announce
from tiebreak.selection.commit import Decision
from tiebreak.selection.configuring import extractor_for
from tiebreak.selection.selector import Selector
from tiebreak.signals.registry import check_scores, named_signals, score_names

FOR_ANY_SELECTOR = ("scores", "by_source", "seed", "prices")
"""The training options that do not call for a method."""


def evaluate(
    data: Data,
    *,
    selector: SelectorLike | None = None,
    lineages: Sequence[str] | None = None,
    loss: ModelLike | None = None,
    router: bool = False,
    causality: bool = False,
    **options: Unpack[Evaluating],
) -> Evaluation | Survey:
    """Test whether choosing beats the best lineage and the vote.

    It cross-validates a method (`light` unless told), with any signals fitted beside the rest. Given a selector, or one
    signal and no method, it tests that instead.

    Args:
        data: Files, a table or rows.
        selector: A fitted selector, or its folder, to test as it is.
        lineages: Choose among these lineages only.
        loss: A model, to add the rival that takes the answer with its lowest loss.
        router: Whether to add the rival that reads only the prompt.
        causality: Whether to add the control that shuffles prompts and drafts.
        **options: How to fit, and how to choose.

    Returns:
        The findings, which print as the command's text. They have a `verdict`, its `sentence`, and a row of the table
        for each `method(name)`, such as "selector" or "vote". With no labels, they are a survey of the lineages.
    """
    dataset, chosen = as_dataset(data), checked(Evaluating, options)
    Recipe.of(chosen)  # A wrong option should not wait for the data to be read.
    given = _given_selector(selector, chosen)
    corpus = Corpus.read(
        dataset,
        lineages=lineages,
        default=chosen.get("default"),
        scores=chosen.get("scores"),
        extractor=given.extractor if given else extractor_for(chosen),
        complete=True,
        trained_on=given.seen if isinstance(given, Learned) else None,
    )
    check_scores(chosen.get("by"), score_names(row.record for row in corpus.rows))
    own = {"selector": selector, "lineages": lineages, "loss": loss, "router": router, "causality": causality}
    asked = {name: value for name, value in own.items() if value} | chosen
    if corpus.label_kind is None:
        return _survey(corpus, dataset, asked)
    result = _evaluation(corpus, given, asked)
    result.next_command = next_command(result, dataset, asked)
    return result


def _given_selector(selector: SelectorLike | None, options: Mapping[str, Any]) -> Selector | None:
    """None if a method is to be cross-validated."""
    training = [name for name in among(Training, options) if name not in FOR_ANY_SELECTOR]
    if selector is not None and training:
        raise InputError(f"--{training[0]} is for cross-validating a method; drop it, or drop --selector")
    if selector is not None or (not training and len(named_signals(options)) == 1):
        return open_selector(selector, **among(Choosing, options))
    if "margin" in options:
        raise InputError("--margin belongs to a judge or a signal that chooses alone; drop it")
    if "rename" in options:
        raise InputError("--rename needs a selector that `tiebreak fit` saved; add --selector DIR")
    return None


def _survey(corpus: Corpus, dataset: Dataset, options: Mapping[str, Any]) -> Survey:
    if named_signals(options) or options.keys() & {"selector", "loss", "router", "causality"}:
        raise InputError(
            "every row is ungraded, so no selector, signal or control can be tested; add field correct, as "
            "`tiebreak grade` and `tiebreak label` do"
        )
    # `--default` would put that lineage first whatever the answers show.
    selector = fit_without_labels(corpus, {name: options[name] for name in ("seed", "cache") if name in options})
    found = survey(corpus, selector.policy.strength)
    if any(row.record.gold is not None or row.record.tests for row in corpus.rows):
        found.next_command = command("grade", dataset, among(Reading, options), "-o", "graded.jsonl")
    else:
        found.next_command = command("label", dataset, among(Reading, options))
    return found


def _evaluation(corpus: Corpus, given: Selector | None, options: Mapping[str, Any]) -> Evaluation:
    board, calls, prices = Scoreboard(corpus, options.get("default")), CallCounter(), options.get("prices", {})
    corpus.check_prices(prices)
    start = time.monotonic()
    trial = try_selector(corpus, given, options) if given else try_method(corpus, options, "Cross-validating", calls)
    spending = Spending(calls=trial.usage.calls, tokens=trial.usage.tokens, seconds=time.monotonic() - start)
    _check_some_worked(trial.decisions)

    rivals = _rivals(board, options)
    selectors = {index: selector for selector, indices in trial.assignment for index in indices}
    defaults = [_default(selectors[index], row) for index, row in enumerate(board.rows)]
    result = board.evaluation(trial.tested, trial.decisions, defaults, rivals)
    result.cost = controls.cost(board, spending, controls.decide_one_of_each(trial.assignment, board.questions), prices)
    result.calls = calls.result(sum(board.best))
    if isinstance(given, Learned):
        changed = Counter(name for row in board.rows for name in given.changed_lineages(row.record))
        result.remarks += [Remark(kind="changed", names=[name], count=count) for name, count in changed.items()]
    if trial.across_sources:
        result.held_out_sources = board.against_best(solved(board.rows, trial.across_sources.decisions))
    elif trial.tested.by_source:
        result.held_out_sources = result.method("selector").against_best
    if trial.data:
        result.judging = judge_curve(trial.data, trial.assignment)
        rules = [selector.rule for selector, _ in trial.assignment if isinstance(selector, Learned)]
        if plain := len(rules) - rules.count("learned"):
            result.remarks.append(Remark(kind="plain_folds", count=plain, out_of=len(rules)))
    if "causality" in options:
        questions = controls.shuffled(board.questions, board.prompts.tolist(), options.get("seed", 0))
        announce(given or selectors[0], questions)
        shuffled = controls.decide_assigned(trial.assignment, questions, "Causality")
        result.causality = controls.causality(board, trial.decisions, shuffled)
    return result


def _default(selector: Selector, row: Row) -> int:
    ranks = [selector.policy.rank(selector.known_name(name)) for name in row.lineages]
    return ranks.index(min(ranks))


def _rivals(board: Scoreboard, options: Mapping[str, Any]) -> dict[str, list[Decision]]:
    rivals = {}
    if "loss" in options:
        by_loss = lowest_loss(options["loss"], board.policy, options.get("cache")).changed(extractor=board.extractor)
        rivals["lowest loss"] = decide_all(by_loss, board.questions, "Teacher-forced loss")
        _check_some_worked(rivals["lowest loss"])
    if "router" in options:
        shared = {name: options[name] for name in ("by_source", "seed", "default", "cache") if name in options}
        rivals["router"] = try_method(board.corpus, shared | {"method": "router"}, "Router").decisions
    return rivals


def _check_some_worked(decisions: Sequence[Decision]) -> None:
    asked = [decision for decision in decisions if decision.reason not in SETTLED]
    if asked and all(decision.reason == "error" for decision in asked):
        raise ModelError(f"all {len(asked):,} requests failed: {asked[0].detail}")
