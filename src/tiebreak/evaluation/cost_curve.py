"""Accuracy against calls a question, on held-out rows."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from tiebreak.evaluation.results import Calls, CallsPoint
from tiebreak.learning.dataset import TrainingSet
from tiebreak.learning.planning import Steps, queues
from tiebreak.ranker.learned import Learned
from tiebreak.ranker.ranker import Scorer
from tiebreak.signals.table import Group

SETTINGS = {"stop much sooner": 4.0, "stop sooner": 2.0, "--frugal": 1.0, "stop later": 0.5}
"""Multiples of the fitted threshold."""
WORTH_A_CALL = 0.002
"""The accuracy that a lineage of average price must add. For ratings, the unit is two standard deviations."""


class CallCounter:
    def __init__(self) -> None:
        self._solved, self._calls, self._price, self._lost = (defaultdict[str, float](float) for _ in range(4))
        self._orders = Counter[tuple[str, ...]]()
        self._prices: dict[str, float] = {}
        self._questions, self._unit = 0, 1.0

    def add(self, selector: Learned, scorer: Scorer, data: TrainingSet) -> None:
        """Rows that stand for others, as in a sample that was drawn for labelling, give no curve."""
        if (plan := selector.plan) is None or any(row.weight != 1 for row in data.rows):
            return
        table, choices, lineages = data.table, data.choices, data.table.lineages.tolist()
        labels = data.given_labels

        def results(groups: Sequence[Group]) -> np.ndarray:
            return labels[selector.picked_rows(scorer, groups)]

        self._unit = 2 * float(labels.std()) if data.label_kind == "quality" else 1.0
        self._orders[plan.order] += 1
        self._prices |= dict(zip(plan.order, plan.prices, strict=True))
        self._questions += len(choices)
        full, ordered = results(choices), queues(table, choices, plan.order)
        sizes = np.array([len(group) for group in choices])
        prices = np.array([sum(self._prices.get(lineages[row], 1) for row in group) for group in choices])
        planned = np.array([queue is not None for queue in ordered])
        self._count("every call", full, sizes, prices)
        steps = Steps.of(selector, scorer, list(filter(None, ordered))) if planned.any() else None
        worth = steps.worth(plan) if steps else None
        for name, factor in SETTINGS.items():
            # A question that lacks a planned call is counted with all the calls that it has.
            self._count(name, full[~planned], sizes[~planned], prices[~planned])
            if steps and worth is not None:
                picks, calls = steps.follow(worth, plan.threshold * factor if plan.threshold > 0 else plan.threshold)
                self._count(name, labels[picks], calls, np.cumsum(plan.prices)[calls - 1])
        for name in selector.provenance.lineages if len(selector.provenance.lineages) > 1 else ():
            others = [tuple(row for row in group if lineages[row] != name) for group in choices]
            self._lost[name] += float(full.sum() - results(others).sum())

    def update(self, other: "CallCounter") -> None:
        for name in ("_solved", "_calls", "_price", "_lost", "_orders"):
            for key, value in getattr(other, name).items():
                getattr(self, name)[key] += value
        self._prices |= other._prices
        self._questions, self._unit = self._questions + other._questions, other._unit

    def _count(self, name: str, results: np.ndarray, calls: np.ndarray, prices: np.ndarray) -> None:
        self._solved[name] += float(results.sum())
        self._calls[name] += float(calls.sum())
        self._price[name] += float(prices.sum())

    def result(self, best: float) -> Calls | None:
        if not self._questions:
            return None
        gain = self._solved["every call"] - best
        curve = [
            CallsPoint(
                name=name,
                calls=self._calls[name] / self._questions,
                price=self._price[name] / self._questions,
                solved=self._solved[name],
                gain_kept=(self._solved[name] - best) / gain if gain > 0 else None,
            )
            for name in (*SETTINGS, "every call")
        ]
        order, usual = self._orders.most_common(1)[0][0], np.mean(list(self._prices.values()))
        needed = {
            name: WORTH_A_CALL * self._unit * self._questions * self._prices.get(name, usual) / usual
            for name in self._lost
        }
        spare = sorted(
            (name for name in needed if name != order[0] and self._lost[name] < needed[name]),
            key=self._lost.__getitem__,
        )
        return Calls(order=list(order), curve=curve, lost_without=dict(self._lost), not_worth_asking=spare)
