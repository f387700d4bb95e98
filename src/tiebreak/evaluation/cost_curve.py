"""Accuracy against calls a question, on held-out rows."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from tiebreak.evaluation.results import Calls, CallsPoint
from tiebreak.learning.planning import Steps, queue
from tiebreak.ranker.learned import Learned
from tiebreak.ranker.panel import Flags, Panel, Seats

SETTINGS = {"stop much sooner": 4.0, "stop sooner": 2.0, "--frugal": 1.0, "stop later": 0.5}
"""Multiples of the fitted threshold."""
WORTH_A_CALL = 0.002
"""The accuracy that a lineage of average price must add."""


class CallCounter:
    def __init__(self) -> None:
        self._solved, self._calls, self._price = Counter[str](), Counter[str](), Counter[str]()
        self._lost, self._orders = Counter[str](), Counter[tuple[str, ...]]()
        self._prices: dict[str, float] = {}
        self._questions = 0

    def add(self, selector: Learned, panel: Panel, contests: Sequence[Seats], labels: Flags) -> None:
        if (plan := selector.plan) is None:
            return
        reads = selector.stack.read(panel) if selector.stack else None

        def right(groups: Sequence[Seats]) -> Flags:
            decisions = selector.decide_seats(panel, groups, reads)
            return labels[[seats[decision.index] for seats, decision in zip(groups, decisions, strict=True)]]

        self._orders[tuple(plan.order)] += 1
        self._prices |= dict(zip(plan.order, plan.prices, strict=True))
        self._questions += len(contests)
        full, queues = right(contests), [queue(panel, seats, plan.order) for seats in contests]
        sizes = np.array([len(seats) for seats in contests])
        prices = np.array(
            [sum(self._prices.get(name, 1) for name in panel.lineages[list(seats)]) for seats in contests]
        )
        planned = np.array([seats is not None for seats in queues])
        self._count("every call", full, sizes, prices)
        steps = Steps.of(selector, panel, reads, [seats for seats in queues if seats]) if planned.any() else None
        worth = steps.worth(plan) if steps else None
        for name, factor in SETTINGS.items():
            # A question that lacks a planned call is counted with all the calls that it has.
            self._count(name, full[~planned], sizes[~planned], prices[~planned])
            if steps and worth is not None:
                picks, calls = steps.follow(worth, plan.threshold * factor if plan.threshold > 0 else plan.threshold)
                self._count(name, labels[picks], calls, np.cumsum(plan.prices)[calls - 1])
        for name in selector.fitted.lineages if len(selector.fitted.lineages) > 1 else ():
            others = [tuple(seat for seat in seats if panel.lineages[seat] != name) for seats in contests]
            self._lost[name] += int(full.sum() - right(others).sum())

    def _count(self, name: str, right: Flags, calls: np.ndarray, prices: np.ndarray) -> None:
        self._solved[name] += int(right.sum())
        self._calls[name] += int(calls.sum())
        self._price[name] += prices.sum()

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
        needed = {name: WORTH_A_CALL * self._questions * self._prices.get(name, usual) / usual for name in self._lost}
        spare = sorted(
            (name for name in needed if name != order[0] and self._lost[name] < needed[name]),
            key=self._lost.__getitem__,
        )
        return Calls(order=list(order), curve=curve, lost_without=dict(self._lost), not_worth_asking=spare)
