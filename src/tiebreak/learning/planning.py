"""Learns the order in which to ask lineages, and when to stop."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import lightgbm
import numpy as np

from tiebreak.learning.splits import spread
from tiebreak.learning.trees import boost
from tiebreak.ranker.learned import Learned
from tiebreak.ranker.panel import Floats, Integers, Panel, Seats
from tiebreak.ranker.plan import Plan
from tiebreak.ranker.stack import Reads

KEEP = 0.95
"""The share of the full selector's expected gain that the stopping rule keeps."""
LONGEST_PLAN = 16
SMALLEST_LEAF = 60
BENEFIT_TREES = {"objective": "l2", "learning_rate": 0.1, "num_leaves": 8, "min_data_in_leaf": SMALLEST_LEAF}


@dataclass(frozen=True)
class Steps:
    """What each question would look like after each call, (calls, questions)."""

    picks: Integers
    situations: Floats

    @classmethod
    def of(cls, selector: Learned, panel: Panel, reads: Reads | None, queues: Sequence[Seats]) -> "Steps":
        picks, situations = [], []
        for calls in range(1, len(queues[0]) + 1):
            groups = [queue[:calls] for queue in queues]
            picks.append(
                [seats[d.index] for seats, d in zip(groups, selector.decide_seats(panel, groups, reads), strict=True)]
            )
            situations.append(selector.situations(panel, groups, reads))
        return cls(np.array(picks), np.array(situations))

    def worth(self, plan: Plan) -> Floats:
        return np.array([plan.worth(step) for step in self.situations])

    def follow(self, worth: Floats, threshold: float) -> tuple[Integers, Integers]:
        """Each question's pick, and its number of calls."""
        stops = worth < threshold
        stops[-1] = True
        last = stops.argmax(0)
        return self.picks[last, np.arange(len(last))], last + 1


def queue(panel: Panel, seats: Seats, order: Sequence[str]) -> Seats | None:
    """The candidates in the order of the calls, if the question has them all."""
    waiting = {name: [seat for seat in seats if panel.lineages[seat] == name] for name in set(order)}
    if any(len(waiting[name]) < count for name, count in Counter(order).items()):
        return None
    return tuple(waiting[name].pop(0) for name in order)


def call_order(
    panel: Panel, contests: Sequence[Seats], chance: Floats, calls: list[str], prices: Mapping[str, float]
) -> list[str]:
    """Each next call is the one that most often brings a right answer where those before it lack one, for its price."""
    queues = [found for seats in contests if (found := queue(panel, seats, calls))]
    if not queues:
        return calls
    chances, missed = chance[np.array(queues)], np.ones(len(queues))
    waiting, order = list(range(len(calls))), []
    while waiting:
        # Beside finding a right answer, a second right one is what lets the first be trusted.
        best = max(waiting, key=lambda call: ((1 + missed) * chances[:, call]).mean() / prices.get(calls[call], 1))
        missed *= 1 - chances[:, best]
        waiting.remove(best)
        order.append(calls[best])
    return order


def learn_plan(
    selector: Learned,
    panel: Panel,
    reads: Reads | None,
    contests: Sequence[Seats],
    chance: Floats,
    prices: Mapping[str, float],
    seed: int,
) -> Plan:
    """`chance` is each candidate's held-out probability given all the others: far less noisy than its label."""
    calls = [name for name, count in selector.fitted.lineages.items() for _ in range(count)]
    order = (
        [] if selector.fitted.rule == "lineage" else call_order(panel, contests, chance, calls, prices)[:LONGEST_PLAN]
    )
    order = order or [selector.policy.strength[0]]
    plan = Plan(order, [prices.get(name, 1.0) for name in order])
    queues = [found for seats in spread(contests) if (found := queue(panel, seats, order))]
    if len(order) < 2 or len(queues) < 2 * SMALLEST_LEAF:
        return plan

    steps = Steps.of(selector, panel, reads, queues)
    value = chance[steps.picks]
    data = lightgbm.Dataset(np.concatenate(steps.situations[:-1]), (value[-1] - value[:-1]).ravel())
    plan.benefit = boost(BENEFIT_TREES, data, 50, seed)
    worth = steps.worth(plan)
    defaults = [seats[selector.policy.default(panel.question_of(seats))] for seats in queues]
    allowed_loss = (1 - KEEP) * max(0.0, value[-1].sum() - chance[defaults].sum())
    thresholds = np.quantile(worth[:-1], np.linspace(0, 1, 201))
    fine = [t for t in thresholds if value[-1].sum() - chance[steps.follow(worth, t)[0]].sum() <= allowed_loss]
    plan.threshold = float(max(fine, default=thresholds[0]))
    return plan
