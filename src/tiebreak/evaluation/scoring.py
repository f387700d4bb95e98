"""Scores a selector's picks beside the baselines, on the same rows."""

import json
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from tiebreak.evaluation import confidence
from tiebreak.evaluation.baselines import highest_score, random_choice, solved
from tiebreak.evaluation.remarks import failed_picks, remarks_on
from tiebreak.evaluation.results import Change, Evaluation, Kind, MethodResult, Shown, Slice, Tested
from tiebreak.evaluation.statistics import WORTHWHILE, Comparison, calibration, compare, macro, verdict_of
from tiebreak.learning.corpus import Corpus, by_strength, is_stand_in
from tiebreak.selection.commit import Decision, Policy
from tiebreak.selection.vote import Vote

UNNAMED = "(none)"
MOST_SLICES = 200
"""Smaller domains or sources than these are taken together."""


class Scoreboard:
    """Every list has one value for each row: the label of the answer that a method takes there."""

    def __init__(self, corpus: Corpus, default: str | None = None) -> None:
        self.corpus, self.rows, self.prompts = corpus, corpus.rows, corpus.groups
        self.label_kind = corpus.label_kind or "correct"
        self.extractor = self.rows[0].extractor
        self.weights = np.array([row.weight for row in self.rows], dtype=float)
        self.domains = [row.record.domain or UNNAMED for row in self.rows]
        self._domain_names, self._domain_numbers = np.unique(self.domains, return_inverse=True)
        self.differ = np.array([len(set(row.labels)) > 1 for row in self.rows])
        # The best lineage is named with hindsight, which can only count against a selector.
        strength = by_strength(self.rows)
        self.lineages = {name: [float(row.labels[row.first(name)]) for row in self.rows] for name in strength}
        self.best_lineage = strength[0]
        self.best = self.lineages[self.best_lineage]
        self.policy = Policy(tuple(dict.fromkeys([default, *strength])) if default else strength)
        self.questions = [row.question for row in self.rows]
        self.oracle = [float(max(row.labels)) for row in self.rows]

    @cached_property
    def vote(self) -> list[float]:
        return solved(self.rows, Vote(self.policy, self.extractor).decide(self.questions))

    def compare(self, ours: ArrayLike, theirs: ArrayLike, rows: Sequence[int] | np.ndarray | None = None) -> Comparison:
        """Both hold a label for each of `rows`, or for every row."""
        part = slice(None) if rows is None else rows
        return compare(ours, theirs, self.prompts[part], self.weights[part] if self.corpus.sample else None)

    def against_best(self, outcomes: Sequence[float]) -> Comparison:
        return self.compare(outcomes, self.best)

    def result(self, name: str, kind: Kind, outcomes: Sequence[float]) -> MethodResult:
        values, weights, differ = np.array(outcomes), self.weights, self.differ
        total, best, oracle = (float(weights @ labels) for labels in (values, self.best, self.oracle))
        places = 9 if self.label_kind == "quality" else 1
        by_domain = np.bincount(self._domain_numbers, weights * values).round(places)
        return MethodResult(
            name=name,
            kind=kind,
            solved=int(rounded) if (rounded := round(total, places)).is_integer() else rounded,
            accuracy=total / weights.sum(),
            macro=macro(values, self._domain_numbers, weights),
            accuracy_where_outcomes_differ=np.average(values, weights=weights * differ) if differ.any() else None,
            recovery=(total - best) / (oracle - best) if oracle > best else None,
            against_best=self.against_best(outcomes),
            against_vote=self.compare(values, self.vote),
            domains=dict(zip(self._domain_names.tolist(), by_domain.tolist(), strict=True)),
        )

    def evaluation(
        self,
        tested: Tested,
        decisions: Sequence[Decision],
        defaults: Sequence[int],
        rivals: Mapping[str, Sequence[Decision]],
    ) -> Evaluation:
        """`defaults` holds each row's default candidate, which may differ between folds."""
        rows, weights, outcomes = self.rows, self.weights, solved(self.rows, decisions)
        columns = {
            name: highest_score(name, self.policy, self.extractor).decide(self.questions)
            for name in self.corpus.columns
        }
        vote, selector = self.result("majority vote", "vote", self.vote), self.result("selector", "selector", outcomes)
        methods = [
            *(self.result(lineage, "lineage", results) for lineage, results in self.lineages.items()),
            self.result("random choice", "random", [random_choice(row) for row in rows]),
            vote,
            *(self.result(f"scores.{column}", "score", solved(rows, picks)) for column, picks in columns.items()),
            *(self.result(rival, "rival", solved(rows, picks)) for rival, picks in rivals.items()),
            selector,
            self.result("oracle (a ceiling)", "oracle", self.oracle),
        ]
        agreed = self.corpus.sample.agreed if self.corpus.sample else 0
        questions, worthwhile = weights.sum() + agreed, self._worthwhile()
        prompts = len(set(self.prompts.tolist())) * questions / weights.sum()
        chances = [decision.p_correct for decision in decisions if decision.p_correct is not None]
        has_chances = len(chances) == len(rows)
        is_calibrated = has_chances and self.label_kind != "quality"
        usual = Counter(row.lineages[place] for row, place in zip(rows, defaults, strict=True))
        departs = [decision.index != place for decision, place in zip(decisions, defaults, strict=True)]
        return Evaluation(
            verdict=verdict_of(
                selector.against_best, selector.against_vote, vote.against_best, prompts, questions, worthwhile
            ),
            tested=tested,
            label_kind=self.label_kind,
            worthwhile=worthwhile,
            questions=len(rows),
            covered=weights.sum(),
            agreed_unlabelled=agreed,
            left_out=dict(self.corpus.left_out),
            outcomes_differ=int(self.differ.sum()),
            best_lineage=self.best_lineage,
            default=usual.most_common(1)[0][0],
            methods=methods,
            domains=dict(sorted(self._count(self.domains).items())),
            by_domain=self._slices(self.domains, outcomes),
            by_source=self._slices([row.record.source or UNNAMED for row in rows], outcomes),
            who_is_right=self._count([self._winners(index) for index in range(len(rows))]),
            sole_gain=self._sole_gains(),
            reasons=dict(Counter(decision.reason for decision in decisions).most_common()),
            left_default=np.average(departs, weights=weights),
            departures=confidence.departures(rows, decisions, defaults, weights @ self.best),
            calibration=calibration(chances, outcomes, weights) if is_calibrated else None,
            coverage=confidence.coverage(chances, outcomes, weights) if has_chances else [],
            accepted=confidence.accepted(decisions, outcomes, weights),
            risk=confidence.risk(rows, decisions),
            notes=list(self.corpus.notes),
            remarks=remarks_on(self.corpus) + failed_picks({"the selector": decisions, **rivals}),
            changes=[
                self._change(index, decisions[index], defaults[index])
                for index in range(len(rows))
                if outcomes[index] != self.best[index]
            ],
        )

    def _worthwhile(self) -> float:
        """For ratings, the same share of their standard deviation as two points is of a coin toss's."""
        if self.label_kind != "quality":
            return WORTHWHILE
        return float(2 * WORTHWHILE * np.std(list(self.lineages.values()))) or WORTHWHILE

    def _count(self, names: Sequence[str]) -> dict[str, int]:
        totals: dict[str, float] = defaultdict(float)
        for name, weight in zip(names, self.weights.tolist(), strict=True):
            totals[name] += weight
        return {name: round(total) for name, total in sorted(totals.items(), key=lambda item: -item[1])}

    def _winners(self, index: int) -> str:
        top = 1 if self.label_kind == "correct" else max(labels[index] for labels in self.lineages.values())
        return " + ".join(name for name, labels in self.lineages.items() if labels[index] == top) or "none"

    def _sole_gains(self) -> dict[str, float]:
        gains = dict.fromkeys(self.lineages, 0.0)
        for row, top in zip(self.rows, self.oracle, strict=True):
            leader = row.lineages[row.labels.index(top)]
            others = [label for label, name in zip(row.labels, row.lineages, strict=True) if name != leader]
            gains[leader] += row.weight * (top - max(others, default=top))
        return gains

    def _slices(self, names: Sequence[str], outcomes: Sequence[float]) -> list[Slice]:
        """Largest first. There are none if all rows fall in one."""
        sizes = Counter(names)
        ranked = sorted(sizes, key=lambda name: (-sizes[name], name))
        members: dict[str, list[int]] = {name: [] for name in ranked[:MOST_SLICES]}
        rest = f"({len(ranked) - MOST_SLICES:,} others)"
        for index, name in enumerate(names):
            members.setdefault(name if name in members else rest, []).append(index)
        table, slices = np.array([self.best, outcomes, self.oracle]), []
        for name, rows in members.items() if len(members) > 1 else ():
            best, selector, oracle = np.average(table[:, rows], axis=1, weights=self.weights[rows])
            gain = self.compare(table[1, rows], table[0, rows], rows)
            size = self.weights[rows].sum()
            slices.append(
                Slice(name=name, questions=size, best=best, selector=selector, oracle=oracle, against_best=gain)
            )
        return slices

    def _change(self, index: int, decision: Decision, default: int) -> Change:
        row, question = self.rows[index], self.questions[index]
        gold = row.record.gold
        return Change(
            id=row.record.id,
            fixed=row.labels[decision.index] > self.best[index],
            domain=row.record.domain,
            source=row.record.source,
            prompt=question.text,
            draft=question.draft,
            gold=gold if gold is None or isinstance(gold, str) else json.dumps(gold, ensure_ascii=False, default=str),
            candidates=[
                Shown(
                    lineage=reply.lineage,
                    text=reply.content,
                    answer=None if answer.key is None else answer.text,
                    label=row.labels[place],
                    score=decision.scores[place] if decision.scores else None,
                    failed=is_stand_in(row.candidates[place]),
                )
                for place, (reply, answer) in enumerate(zip(question.replies, question.answers, strict=True))
            ],
            picked=decision.index,
            best=row.first(self.best_lineage),
            default=default,
            reason=decision.reason,
            detail=decision.detail,
            p_correct=decision.p_correct,
        )
