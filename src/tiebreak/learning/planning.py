"""Learns the order in which to ask lineages, and when to stop."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tiebreak.learning.dataset import TrainingSet
from tiebreak.learning.splits import spread
from tiebreak.ranker.learned import Learned
from tiebreak.ranker.plan import Plan
from tiebreak.ranker.ranker import Scorer
from tiebreak.ranker.trees import fit_regression
from tiebreak.signals.table import FeatureTable, Floats, Group, Integers

KEEP = 0.95
"""The share of the full selector's expected gain that the stopping rule keeps."""
LONGEST_PLAN = 16
SMALLEST_LEAF = 60
ENOUGH_QUESTIONS = 500
BENEFIT_TREES = {"num_iterations": 50, "num_leaves": 8, "min_data_in_leaf": SMALLEST_LEAF}


@dataclass(frozen=True)
class Steps:
    """What each question would look like after each call, (calls, questions)."""

    picks: Integers
    situations: Floats

    @classmethod
    def of(cls, selector: Learned, scorer: Scorer, queues: Sequence[Group]) -> "Steps":
        picks, situations = [], []
        for calls in range(1, len(queues[0]) + 1):
            groups = [tuple(sorted(queue[:calls])) for queue in queues]
            situations.append(selector.situations(scorer, groups))
            picks.append(selector.picked_rows(scorer, groups))
        return cls(np.array(picks), np.array(situations))

    def worth(self, plan: Plan) -> Floats:
        return plan.worth(np.concatenate(self.situations)).reshape(self.picks.shape)

    def follow(self, worth: Floats, threshold: float) -> tuple[Integers, Integers]:
        """Each question's pick, and its number of calls."""
        stops = worth < threshold
        stops[-1] = True
        last = stops.argmax(0)
        return self.picks[last, np.arange(len(last))], last + 1


def queues(table: FeatureTable, groups: Sequence[Group], order: Sequence[str]) -> list[Group | None]:
    """Each group's candidates in the order of the calls, if it has them all."""
    lineages, needed = table.lineages.tolist(), Counter(order)

    def queue(group: Group) -> Group | None:
        waiting = {name: [row for row in group if lineages[row] == name] for name in needed}
        if any(len(waiting[name]) < count for name, count in needed.items()):
            return None
        return tuple(waiting[name].pop(0) for name in order)

    return [queue(group) for group in groups]


def call_order(chances: Floats, calls: list[str], prices: Mapping[str, float]) -> list[str]:
    """Each next call is the one that most often brings a right answer where those before it lack one, for its price."""
    missed, waiting, order = np.ones(len(chances)), list(range(len(calls))), list[str]()
    while waiting and len(order) < LONGEST_PLAN:
        # Beside finding a right answer, a second right one is what lets the first be trusted.
        best = max(waiting, key=lambda call: ((1 + missed) * chances[:, call]).mean() / prices.get(calls[call], 1))
        missed *= 1 - chances[:, best]
        waiting.remove(best)
        order.append(calls[best])
    return order


def learn_plan(selector: Learned, held_out: Scorer, data: TrainingSet) -> Plan:
    table, prices = data.table, data.recipe.prices
    # Each candidate's held-out probability given all the others: far less noisy than its label, and needing none.
    chance = np.nan_to_num(data.labels, nan=0.5)
    if not selector.ranker.is_blank:
        logits = [logit for scored in held_out.score(data.choices, data.contested) for logit in scored.logits]
        chance[np.concatenate(data.choices)] = selector.calibration.chances(logits)
    order = [name for name, known in selector.provenance.lineages.items() for _ in range(known.calls)]
    if selector.rule == "lineage" or not order:
        order = [selector.policy.strength[0]]
    elif complete := list(filter(None, queues(table, data.choices, order))):
        order = call_order(chance[np.array(complete)], order, prices)
    plan = Plan(tuple(order[:LONGEST_PLAN]), tuple(prices.get(name, 1.0) for name in order[:LONGEST_PLAN]))
    usable = list(filter(None, queues(table, spread(data.choices, ENOUGH_QUESTIONS), plan.order)))
    if len(order) < 2 or len(usable) < 2 * SMALLEST_LEAF:
        return plan

    steps = Steps.of(selector, held_out, usable)
    value = chance[steps.picks]
    situations, benefit = np.concatenate(steps.situations[:-1]), (value[-1] - value[:-1]).ravel()
    plan = replace(plan, benefit=fit_regression(situations, benefit, BENEFIT_TREES | {"seed": data.recipe.seed}))
    worth = steps.worth(plan)
    defaults = [min(queue, key=lambda row: selector.policy.rank(str(table.lineages[row]))) for queue in usable]
    allowed_loss = (1 - KEEP) * max(0.0, value[-1].sum() - chance[defaults].sum())
    thresholds = np.quantile(worth[:-1], np.linspace(0, 1, 201))
    fine = [t for t in thresholds if value[-1].sum() - chance[steps.follow(worth, t)[0]].sum() <= allowed_loss]
    return replace(plan, threshold=float(max(fine, default=thresholds[0])))
