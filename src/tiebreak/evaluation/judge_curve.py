"""What a judge or a reward model gains against what it costs, when it is asked only about the closest questions."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from pydantic import BaseModel

from tiebreak.learning.dataset import TrainingSet
from tiebreak.ranker.learned import Learned
from tiebreak.selection.selector import Selector
from tiebreak.signals.signal import Signal, usage_of
from tiebreak.signals.table import Floats

NEVER, AS_FITTED, ALWAYS = "never", "as fitted", "always"
SHARES = {"closest quarter": 0.25, "closest half": 0.5, "closest three quarters": 0.75}
"""Of the questions whose answers differ."""


class JudgePoint(BaseModel):
    name: str
    """Where it is asked."""
    questions: int
    calls: int
    """With nothing cached."""
    tokens: int | None
    """From the mean of the calls that this run made. None if it made none, or their tokens are unknown."""
    solved: float


class JudgeCurve(BaseModel):
    signals: list[str]
    folds_kept: int
    """The folds whose fit found one of them worth asking. In the others it is never asked."""
    curve: list[JudgePoint]
    """By calls."""

    def point(self, name: str) -> JudgePoint:
        return next(point for point in self.curve if point.name == name)


def judge_curve(data: TrainingSet, assignment: Sequence[tuple[Selector, Sequence[int]]]) -> JudgeCurve | None:
    """Each selector is tried on the questions that it was fitted without. None if no verifier costs anything."""
    judges = [signal for signal in data.signals if signal.cost != "free" and signal.is_verifier and signal.model]
    if not judges or not data.recipe.preset.compares:
        return None
    totals, kept = defaultdict[str, np.ndarray](lambda: np.zeros(4)), 0
    for selector, indices in assignment:
        assert isinstance(selector, Learned)
        used = [judge for judge in judges if judge in selector.signals]
        kept += bool(used)
        for name, figures in _fold(selector, used, data.take(np.array(indices))).items():
            totals[name] += figures
    curve = [
        JudgePoint(
            name=name,
            questions=round(asked),
            calls=round(calls),
            tokens=None if np.isnan(tokens) else round(tokens),
            solved=round(solved, 9),
        )
        for name, (asked, calls, tokens, solved) in totals.items()
    ]
    names = [judge.name for judge in judges]
    return JudgeCurve(signals=names, folds_kept=kept, curve=sorted(curve, key=lambda point: point.calls))


def _fold(selector: Learned, judges: Sequence[Signal], data: TrainingSet) -> dict[str, list[float]]:
    """For each setting: the questions asked about, the calls, the tokens and the labels of the picks."""
    scorer, groups = selector.scorer(data.table), data.choices
    leads = np.array([scored.lead for scored in scorer.score(groups)])[data.contested] if judges else np.empty(0)
    thresholds = {name: float(np.quantile(leads, share)) if len(leads) else 0.0 for name, share in SHARES.items()}
    thresholds = {NEVER: -np.inf, **thresholds, AS_FITTED: selector.ranker.ask_below, ALWAYS: np.inf}
    calls = [_calls(judge, data) for judge in judges]
    figures = {}
    for name, threshold in thresholds.items():
        changed = selector.changed(ranker=replace(selector.ranker, ask_below=threshold))
        asked = changed.asks(scorer, groups, data.contested) & bool(judges)
        picks = zip(data.rows, changed.decide_groups(scorer, groups), strict=True)
        made = [float(each[asked].sum()) for each in calls]
        tokens = sum(count * _tokens_a_call(judge) for count, judge in zip(made, judges, strict=True) if count)
        figures[name] = [asked.sum(), sum(made), tokens, sum(row.weight * row.labels[d.index] for row, d in picks)]
    return figures


def _calls(judge: Signal, data: TrainingSet) -> Floats:
    """For each question. A signal that may stop early says what it spent in a column, unless it failed there."""
    table = data.table
    most = np.array([judge.most_calls(question) for question in table.questions])
    spent = np.bincount(table.question_index, table.select([f"{judge.name}.calls"])[:, 0])
    return np.where(np.isnan(spent), most, spent)


def _tokens_a_call(judge: Signal) -> float:
    usage = usage_of([judge])
    return usage.tokens / usage.calls if usage.tokens and usage.calls else np.nan
