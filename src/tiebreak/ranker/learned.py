"""A fitted selector: the stack's scores, calibrated, under the commit rule."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import numpy as np
from scipy.special import expit

from tiebreak.answers.question import Question
from tiebreak.errors import InputError
from tiebreak.models.protocol import Failure
from tiebreak.ranker.design import Method
from tiebreak.ranker.panel import Floats, Panel, Seats
from tiebreak.ranker.plan import Plan, situation
from tiebreak.ranker.stack import Reads, Stack
from tiebreak.records.digest import digest
from tiebreak.selection.commit import Decision, Evidence, Policy
from tiebreak.selection.selector import Selector
from tiebreak.selection.vote import count_votes
from tiebreak.usage import Usage

if TYPE_CHECKING:
    from tiebreak.ranker.backbone import Backbone

Rule = Literal["learned", "vote", "lineage"]


@dataclass
class Fitted:
    """What training settled, apart from the weights."""

    method: Method
    rule: Rule = "learned"
    slope: float = 1.0
    offset: float = 0.0
    most_risk: float = 1.0
    agreed_rates: dict[int, float] = field(default_factory=dict)
    """Held-out accuracy where this many candidates give one answer."""
    contested_rate: float = 0.5
    default_rate: float = 0.5
    """The default's accuracy where answers differ."""
    lineages: dict[str, int] = field(default_factory=dict)
    """How many candidates it expects from each in a row."""
    summary: list[str] = field(default_factory=list)


class Learned(Selector):
    def __init__(
        self, policy: Policy, fitted: Fitted, stack: Stack | None = None, backbone: "Backbone | None" = None
    ) -> None:
        super().__init__(policy)
        self.fitted, self.stack, self.backbone = fitted, stack, backbone
        self.plan: Plan | None = None
        self.trained_on: frozenset[str] = frozenset()
        """Hashes of the training prompts."""
        self.trained_sources: frozenset[str] = frozenset()
        """Hashes of the training rows' sources, and "" if some had none."""

    @property
    def uses_local_model(self) -> bool:  # type: ignore[override]
        return self.backbone is not None

    @property
    def batch_size(self) -> int:  # type: ignore[override]
        return 32 if self.backbone else 256

    @property
    def fingerprint(self) -> str:
        return digest(super().fingerprint, self._content_digest)

    @cached_property
    def _content_digest(self) -> str:
        from tiebreak.ranker.saved import content_digest

        return content_digest(self)

    @property
    def usage(self) -> Usage:
        return self.backbone.usage if self.backbone else Usage()

    def warm_up(self) -> None:
        if self.backbone:
            self.backbone.warm_up()

    def weigh(self, questions: Sequence[Question]) -> list[Evidence | Failure]:
        if self.stack is None:
            return [self._unscored(question) for question in questions]
        panel, failures = self._panel(questions, [True] * len(questions))
        groups = [panel.seats(index) for index in range(len(questions))]
        logits = self.stack.logits(panel, self.stack.read(panel), groups)
        return [failure or self.evidence(*parts) for failure, *parts in zip(failures, questions, logits, strict=True)]  # type: ignore[arg-type]

    def decide_seats(self, panel: Panel, groups: Sequence[Seats], reads: Reads | None = None) -> list[Decision]:
        """`decide`, for candidates whose arrays are already made."""
        questions = [panel.question_of(seats) for seats in groups]

        def weigh(contested: list[int]) -> list[Evidence]:
            if self.stack is None:
                return [self._unscored(questions[index]) for index in contested]
            logits = self.stack.logits(panel, reads or self.stack.read(panel), [groups[index] for index in contested])
            return [self.evidence(questions[index], part) for index, part in zip(contested, logits, strict=True)]

        return self._decide(questions, weigh)

    def _panel(self, questions: Sequence[Question], contested: Sequence[bool]) -> tuple[Panel, list[Failure | None]]:
        assert self.stack is not None
        panel, failures = Panel.of(questions), list[Failure | None]([None] * len(questions))
        arrays = self.stack.design.arrays
        states = {
            kind: np.full((len(panel.owner), len(arrays[f"{kind}.mean"])), np.nan, np.float32)
            for kind in self.stack.design.kinds
        }
        wanted = [index for index, flag in enumerate(contested) if flag]
        for index, read in zip(
            wanted, self.backbone.read([questions[i] for i in wanted]) if self.backbone else (), strict=False
        ):
            if isinstance(read, Failure):
                failures[index] = read
                continue
            for kind, rows in states.items():
                rows[list(panel.seats(index))] = read[kind]
        return panel.with_states(states), failures

    def _unscored(self, question: Question) -> Evidence:
        if self.fitted.rule == "vote":
            votes = count_votes(question)
            return Evidence(votes.scores, abstain=votes.abstain, detail=self._gaps(question))
        return Evidence(
            [None] * len(question.replies),
            abstain="no method beat the default in training",
            detail=self._gaps(question),
        )

    def chances(self, logits: Floats) -> list[float]:
        """Rounded, since sums taken in another order differ in their last digits."""
        known = logits[:, ~np.isnan(logits[0])]
        return expit(self.fitted.slope * known.mean(1, dtype=np.float64) + self.fitted.offset).round(5).tolist()

    def evidence(self, question: Question, logits: Floats) -> Evidence:
        chances = self.chances(logits)
        risk = _risk(question, chances, logits[:, ~np.isnan(logits[0])])
        abstain = "the risk is too high" if risk > self.fitted.most_risk else None
        return Evidence(chances, chances, risk, abstain, self._gaps(question))

    def _gaps(self, question: Question) -> str | None:
        present = {answer.lineage for answer in question.replies}
        columns = self.stack.design.columns if self.stack else []
        gaps = [
            *(
                f"missing lineage {name}"
                for name, count in self.fitted.lineages.items()
                if count and name not in present
            ),
            *(f"unknown lineage {name}" for name in sorted(present.difference(self.policy.strength))),
            *(f"missing score {name}" for name in columns if any(name not in a.scores for a in question.replies)),
        ]
        return "; ".join(gaps) or None

    def base_rate(self, question: Question, decision: Decision) -> float:
        fitted = self.fitted
        if decision.reason in ("unanimous", "agreed") and fitted.agreed_rates:
            return fitted.agreed_rates[min(fitted.agreed_rates, key=lambda size: abs(size - len(question.replies)))]
        return fitted.contested_rate if decision.reason == "chosen" else fitted.default_rate

    def calls_for(self, lineages: Collection[str]) -> list[str]:
        if unknown := [name for name in lineages if name not in self.policy.strength]:
            raise InputError(
                f"the selector was not fitted on {unknown[0]}; name lineages as in training: "
                f"{', '.join(self.fitted.lineages)}"
            )
        return [name for name in lineages for _ in range(self.fitted.lineages.get(name) or 1)]

    def plan_for(self, lineages: Collection[str]) -> list[str]:
        if self.plan is None:
            return super().plan_for(lineages)
        if missing := [name for name in self.plan.order if name not in lineages]:
            raise InputError(f"the selector's plan calls {missing[0]}; add --lineage {missing[0]}=MODEL")
        return self.plan.order

    def has_enough(self, questions: Sequence[Question]) -> list[bool]:
        answered = [question for question in questions if question.replies]
        if self.plan is None or not answered:
            return [False] * len(questions)
        panel = (
            self._panel(answered, [len(set(q.outcomes)) > 1 for q in answered])[0] if self.stack else Panel.of(answered)
        )
        situations = self.situations(panel, [panel.seats(index) for index in range(len(answered))])
        worth = iter(self.plan.worth(situations))
        return [bool(question.replies and next(worth) < self.plan.threshold) for question in questions]

    def situations(self, panel: Panel, groups: Sequence[Seats], reads: Reads | None = None) -> Floats:
        logits = self.stack.logits(panel, reads or self.stack.read(panel), groups) if self.stack else None
        rows = [
            situation(panel.question_of(seats), None if logits is None else self.chances(logits[index]))
            for index, seats in enumerate(groups)
        ]
        return np.array(rows, dtype=np.float32)


def _risk(question: Question, chances: list[float], logits: Floats) -> float:
    """How far the members disagree about the best answer's lead over the next: 0 if not at all, 1 if wholly.

    It is the two-sided normal tail of the lead over its spread, so one probability can come with any risk.
    """
    ranked = sorted(range(len(chances)), key=lambda place: (-chances[place], question.replies[place].content))
    rival = next((place for place in ranked if question.outcomes[place] != question.outcomes[ranked[0]]), ranked[1])
    leads = logits[ranked[0]] - logits[rival]
    return round(math.erfc(abs(leads.mean()) / (math.sqrt(2) * leads.std(ddof=1) + 1e-4)), 4)
