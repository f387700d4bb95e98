"""The heart of a fitted selector: the ranker's scores, calibrated, under the commit rule."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Literal

import numpy as np

from tiebreak.answers.question import Question
from tiebreak.models.protocol import Failure
from tiebreak.parallel import batched
from tiebreak.ranker.calibration import Calibration
from tiebreak.ranker.plan import situation
from tiebreak.ranker.prior import FAMILIAR
from tiebreak.ranker.provenance import Provenance
from tiebreak.ranker.ranker import Ranker, Scored, Scorer
from tiebreak.ranker.recipe import Recipe
from tiebreak.selection.commit import Decision, Evidence, settle
from tiebreak.selection.highest import SignalSelector
from tiebreak.selection.vote import Vote, count_votes
from tiebreak.signals.table import FeatureTable, Flags, Floats, Group, Integers

Rule = Literal["learned", "vote", "lineage"]
MOST_PAIRS = 1 << 17
"""Of candidates in one table, which bounds its memory."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Ranking(SignalSelector):
    recipe: Recipe
    provenance: Provenance
    ranker: Ranker = field(default_factory=Ranker)
    rule: Rule = "learned"
    """What chooses. Under the other rules, a ranker only gives `p_correct`."""
    calibration: Calibration = Calibration()
    remarks: tuple[str, ...] = ()
    """Said of every row."""

    is_fitted: ClassVar[bool] = True

    @property
    def has_verifier(self) -> bool:
        """It weighs a score that says by itself which answers are better."""
        stages = [self.ranker.linear, *([self.ranker.costly] if self.ranker.costly else [])]
        used = {column.partition(".")[0] for stage in stages for column in stage.columns}
        return any(signal.is_verifier and signal.name in used for signal in self.signals)

    def decide(self, questions: Sequence[Question]) -> list[Decision]:
        tables = self._tables(self.as_read(questions))
        return [decision for table in tables for decision in self.decide_groups(self.scorer(table), table.groups)]

    def weigh(self, questions: Sequence[Question]) -> list[Evidence | Failure]:
        return [
            evidence
            for table in self._tables(self.as_read(questions))
            for evidence in self._weigh(
                self.scorer(table), table.groups, table.questions, self._contested(table.questions)
            )
        ]

    def scorer(self, table: FeatureTable) -> Scorer:
        return Scorer(self.ranker, table)

    def decide_groups(self, scorer: Scorer, groups: Sequence[Group]) -> list[Decision]:
        """`decide`, for candidates whose free signals are already computed."""
        questions = [scorer.table.question_of(group) for group in groups]
        settled = [settle(question, self.policy) for question in questions]
        weighed = self._weigh(scorer, groups, questions, np.array([decision is None for decision in settled]))
        decisions = []
        for question, decision, evidence in zip(questions, settled, weighed, strict=True):
            if decision is None:
                decision = self.conclude(question, evidence)
            elif isinstance(evidence, Evidence) and evidence.p_correct and not self.calibration.agreed_rates:
                decision = replace(decision, p_correct=evidence.p_correct[decision.index])
            if decision.p_correct is None:
                rate = self.calibration.base_rate(decision, question.replies[decision.index].lineage)
                decision = replace(decision, p_correct=rate)
            decisions.append(decision)
        return decisions

    def picked_rows(self, scorer: Scorer, groups: Sequence[Group]) -> Integers:
        """The table's row that it takes from each group. That alone needs no scores where the answers agree."""
        questions = [scorer.table.question_of(group) for group in groups]
        settled = [settle(question, self.policy) for question in questions]
        contested = [index for index, decision in enumerate(settled) if decision is None]
        asked = [groups[index] for index in contested], [questions[index] for index in contested]
        weighed = iter(self._weigh(scorer, *asked, np.ones(len(contested), dtype=bool)) if contested else ())
        decisions = (done or self.conclude(q, next(weighed)) for q, done in zip(questions, settled, strict=True))
        return rows_of(groups, decisions)

    def _tables(self, questions: Sequence[Question]) -> Iterator[FeatureTable]:
        for batch in batched(questions, MOST_PAIRS, lambda question: len(question.replies) ** 2 / MOST_PAIRS):
            defaults = {index: self.policy.default(question) for index, question in enumerate(batch)}
            free = [signal for signal in self.signals if signal.cost == "free"]
            table = FeatureTable(batch).with_signals(free, self.cache, defaults)
            yield self.ranker.prior.weights.read(table) if self.ranker.prior else table

    def _contested(self, questions: Sequence[Question]) -> Flags:
        return np.array([settle(question, self.policy) is None for question in questions], dtype=bool)

    def asks(self, scorer: Scorer, groups: Sequence[Group], contested: Flags) -> Flags:
        """Where the signals that cost something are worth computing."""
        if not self.ranker.costly or self.ranker.ask_below == np.inf:
            return contested
        return contested & np.array([scored.lead < self.ranker.ask_below for scored in scorer.score(groups)])

    def completed(self, scorer: Scorer, groups: Sequence[Group], contested: Flags) -> tuple[Scorer, Flags]:
        """The scorer with those signals computed where they are worth it, and where that is."""
        asked, table = self.asks(scorer, groups, contested), scorer.table
        if (lacking := [signal for signal in self.signals if signal.name not in table.signals]) and asked.any():
            wanted = table.question_index[[group[0] for group in groups]][asked].tolist()
            defaults = {index: self.policy.default(table.questions[index]) for index in wanted}
            scorer = Scorer(scorer.ranker, table.with_signals(lacking, self.cache, defaults), scorer.held_out)
        return scorer, asked

    def _weigh(
        self, scorer: Scorer, groups: Sequence[Group], questions: Sequence[Question], contested: Flags
    ) -> list[Evidence | Failure]:
        if self.ranker.is_blank:
            return [self.evidence(question, None) for question in questions]
        scorer, asked = self.completed(scorer, groups, contested)
        scores = scorer.score(groups, asked)
        # With no labels to calibrate them, chances that held the default's guard would be far too sure.
        unguarded = scorer.unguarded if self.calibration.basis == "estimate" else None
        believed = unguarded.score(groups, asked) if unguarded else scores
        table, results = scorer.table, list[Evidence | Failure]()
        parts = [(signal.cost, table.signals[signal.name]) for signal in self.signals if signal.name in table.signals]
        parts = [(cost, part) for cost, part in parts if part.failures or part.remarks]
        # With no labels, the built-in weights are all that it has, and they cannot speak for work that they never saw.
        lost = (table.select([FAMILIAR])[:, 0] == 0) & (self.calibration.basis == "estimate") & (not self.has_verifier)
        for group, question, scored, belief, is_asked in zip(groups, questions, scores, believed, asked, strict=True):
            index, used = table.question_index[group[0]], [part for cost, part in parts if is_asked or cost == "free"]
            failure = next((part.failures[index] for part in used if index in part.failures), None)
            remarks = [remark for part in used for remark in part.remarks.get(index, ())]
            evidence = self.evidence(question, scored, remarks, votes=lost[group[0]])
            if unguarded:
                evidence = replace(evidence, p_correct=self.calibration.chances(belief.logits))
            results.append(failure or evidence)
        return results

    def evidence(
        self, question: Question, scored: Scored | None, remarks: Sequence[str] = (), *, votes: bool = False
    ) -> Evidence:
        chances = scored and self.calibration.chances(scored.logits)
        p_correct = None if self.calibration.basis == "ratings" else chances
        said = (*self.remarks, *self._lineage_remarks(question), *remarks)
        if self.rule == "vote" or votes:
            # Only labels can show that a plain count does no harm in a large pool.
            count = Vote(self.policy).count if self.calibration.basis == "estimate" else count_votes
            return replace(count(question), p_correct=p_correct, remarks=said)
        if self.rule == "lineage" or not (scored and chances):
            nothing = [None] * len(question.replies)
            return Evidence(nothing, p_correct, abstain="no method beat the default in training", remarks=said)
        abstain = "the risk is too high" if scored.risk > self.calibration.most_risk else None
        return Evidence(chances, p_correct, scored.risk, abstain, remarks=said)

    def _lineage_remarks(self, question: Question) -> list[str]:
        present, known = {reply.lineage for reply in question.replies}, self.provenance.lineages
        return [
            *(f"missing lineage {name}" for name, lineage in known.items() if lineage.calls and name not in present),
            *(f"unknown lineage {name}" for name in sorted(present.difference(known))),
        ]

    def situations(self, scorer: Scorer, groups: Sequence[Group]) -> Floats:
        """What the stopping rule knows of each group."""
        questions = [scorer.table.question_of(group) for group in groups]
        if self.ranker.is_blank:
            return np.array([situation(question, None) for question in questions], dtype=np.float32)
        scorer, asked = self.completed(scorer, groups, self._contested(questions))
        scores = scorer.score(groups, asked)
        rows = [situation(q, self.calibration.chances(s.logits)) for q, s in zip(questions, scores, strict=True)]
        return np.array(rows, dtype=np.float32)


def rows_of(groups: Sequence[Group], decisions: Iterable[Decision]) -> Integers:
    return np.array([group[decision.index] for group, decision in zip(groups, decisions, strict=True)], dtype=np.int64)
