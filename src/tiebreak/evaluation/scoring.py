"""Scores a selector's picks beside the baselines, on the same rows, and gives the verdict."""

from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import fmean

import numpy as np

from tiebreak.evaluation.baselines import HighestScore, random_choice, solved
from tiebreak.evaluation.results import Change, Departure, Evaluation, Kind, MethodResult, Risk, Verdict
from tiebreak.evaluation.statistics import Comparison, calibration, compare, macro
from tiebreak.learning.corpus import Corpus, Row, by_strength
from tiebreak.selection.commit import Decision, Policy
from tiebreak.selection.vote import Vote

WORTHWHILE = 0.02
"""A gain in accuracy that is surely below this does not pay for asking more models."""
NO_DOMAIN = "(none)"


class Scoreboard:
    def __init__(self, corpus: Corpus, default: str | None = None) -> None:
        self.corpus, self.rows = corpus, corpus.rows
        self.prompts = corpus.groups
        self.domains = [row.record.domain or NO_DOMAIN for row in self.rows]
        self.differ = np.array([len(set(row.labels)) > 1 for row in self.rows])
        # The best lineage is named with hindsight, which can only count against a selector.
        self.lineages = {
            name: [float(row.labels[row.first(name)]) for row in self.rows] for name in by_strength(self.rows)
        }
        self.best_lineage = next(iter(self.lineages))
        self.best = self.lineages[self.best_lineage]
        self.policy = Policy(by_strength(self.rows, default))
        self.questions = [row.question for row in self.rows]
        self.vote = solved(self.rows, Vote(self.policy).decide(self.questions))
        self.oracle = [float(any(row.labels)) for row in self.rows]

    def against_best(self, outcomes: Sequence[float]) -> Comparison:
        return compare(outcomes, self.best, self.prompts)

    def result(self, name: str, kind: Kind, outcomes: Sequence[float]) -> MethodResult:
        values, headroom = np.array(outcomes), sum(self.oracle) - sum(self.best)
        total = round(float(values.sum()), 1)
        domains, numbers = np.unique(self.domains, return_inverse=True)
        return MethodResult(
            name=name,
            kind=kind,
            solved=int(total) if total.is_integer() else total,
            accuracy=values.mean(),
            macro=macro(values, self.domains),
            accuracy_where_outcomes_differ=values[self.differ].mean() if self.differ.any() else None,
            recovery=(values.sum() - sum(self.best)) / headroom if headroom else None,
            against_best=self.against_best(outcomes),
            against_vote=compare(outcomes, self.vote, self.prompts),
            domains=dict(zip(domains.tolist(), np.bincount(numbers, values).round(1).tolist(), strict=True)),
        )

    def evaluation(
        self, name: str, decisions: Sequence[Decision], defaults: Sequence[int], rivals: Mapping[str, Sequence[float]]
    ) -> Evaluation:
        """`defaults` holds each row's default candidate, which may differ between folds."""
        rows, outcomes = self.rows, solved(self.rows, decisions)
        columns = {column: HighestScore(column, self.policy).decide(self.questions) for column in self.corpus.columns}
        vote, selector = self.result("majority vote", "vote", self.vote), self.result("selector", "selector", outcomes)
        methods = [
            *(self.result(lineage, "lineage", results) for lineage, results in self.lineages.items()),
            self.result("random choice", "random", [random_choice(row) for row in rows]),
            vote,
            *(self.result(f"scores.{column}", "score", solved(rows, picks)) for column, picks in columns.items()),
            *(self.result(rival, "rival", results) for rival, results in rivals.items()),
            selector,
            self.result("oracle (a ceiling)", "oracle", self.oracle),
        ]
        verdict, sentence = give_verdict(selector, vote, self.best_lineage, len(set(self.prompts)), len(rows))
        chances = [decision.p_correct for decision in decisions]
        patterns = Counter(
            " + ".join(n for n, results in self.lineages.items() if results[i]) or "none" for i in range(len(rows))
        )
        return Evaluation(
            verdict=verdict,
            sentence=sentence,
            selector=name,
            questions=len(rows),
            left_out=dict(self.corpus.left_out),
            outcomes_differ=int(self.differ.sum()),
            best_lineage=self.best_lineage,
            default=Counter(row.lineages[place] for row, place in zip(rows, defaults, strict=True)).most_common(1)[0][
                0
            ],
            methods=methods,
            domains=dict(sorted(Counter(self.domains).items())),
            who_is_right=dict(patterns.most_common()),
            reasons=dict(Counter(decision.reason for decision in decisions).most_common()),
            left_default=fmean(decision.index != place for decision, place in zip(decisions, defaults, strict=True)),
            departures=_departures(rows, decisions, defaults),
            calibration=None if None in chances else calibration(np.array(chances), outcomes),
            risk=_risk(
                [
                    (d.risk, y)
                    for d, y, differ in zip(decisions, outcomes, self.differ, strict=True)
                    if differ and d.risk is not None
                ]
            ),
            notes=list(self.corpus.notes),
            changes=[self._change(i, decisions[i]) for i in range(len(rows)) if outcomes[i] != self.best[i]],
        )

    def _change(self, index: int, decision: Decision) -> Change:
        row = self.rows[index]
        picked, best = row.question.replies[decision.index], row.question.replies[row.first(self.best_lineage)]
        return Change(
            id=row.record.id,
            fixed=row.labels[decision.index] > self.best[index],
            domain=self.domains[index],
            prompt=row.question.text,
            lineage=picked.lineage,
            picked=picked.content,
            best=best.content,
        )


def give_verdict(
    selector: MethodResult, vote: MethodResult, best: str, prompts: int, questions: int
) -> tuple[Verdict, str]:
    def lead(comparison: Comparison) -> str:
        return f"{comparison.gain:+z,.0f} answers (95% interval {comparison.low:+z,.0f} to {comparison.high:+z,.0f})"

    if selector.against_best.is_better and selector.against_vote.is_better:
        return (
            "selector",
            f"Use the selector: it beats {best} by {lead(selector.against_best)} and majority vote by "
            f"{lead(selector.against_vote)}.",
        )
    if vote.against_best.is_better:
        return (
            "vote",
            f"Just vote: it beats {best} by {lead(vote.against_best)}, and the selector is not shown to beat the vote.",
        )
    most = max(selector.against_best.high, vote.against_best.high) / questions
    # With no difference seen, three in n is the 95% bound on how often there is one.
    if most < 0 or max(most, 3 / prompts) < WORTHWHILE:
        return (
            "lineage",
            f"Just use {best}: neither the selector nor a vote gains as much as {WORTHWHILE * 100:.0f} points of "
            "accuracy.",
        )
    return "unsure", (
        f"There is too little data to tell: the selector differs from {best} by {lead(selector.against_best)} "
        f"and from majority vote by {lead(selector.against_vote)}."
    )


def _departures(rows: Sequence[Row], decisions: Sequence[Decision], defaults: Sequence[int]) -> list[Departure]:
    leaps = []
    for row, decision, default in zip(rows, decisions, defaults, strict=True):
        if decision.index != default:
            ours, theirs = decision.scores[decision.index], decision.scores[default]
            lead = np.inf if ours is None or theirs is None else ours - theirs
            leaps.append((lead, row.labels[decision.index] - row.labels[default]))
    gains = np.cumsum([0, *(gain for _, gain in sorted(leaps, key=lambda leap: -leap[0]))])
    return [
        Departure(share=n / len(rows), gain=gains[n]) for n in np.unique(np.linspace(0, len(leaps), 41).astype(int))
    ]


def _risk(rows: list[tuple[float, float]]) -> Risk | None:
    outcomes = [outcome for _, outcome in sorted(rows, key=lambda row: -row[0])]
    flagged, others = outcomes[: len(rows) // 4], outcomes[len(rows) // 4 :]
    if not flagged:
        return None
    return Risk(
        flagged=len(flagged), flagged_accuracy=fmean(flagged), others=len(others), others_accuracy=fmean(others)
    )
