"""A fitted selector, with all that it needs to meet rows that are not like its training rows."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from tiebreak.answers.question import Question
from tiebreak.errors import InputError
from tiebreak.ranker.explaining import reasons
from tiebreak.ranker.familiarity import KnownKinds
from tiebreak.ranker.plan import Plan
from tiebreak.ranker.ranker import Scorer
from tiebreak.ranker.ranking import Ranking
from tiebreak.ranker.review import reviewing_half
from tiebreak.records.digest import digest
from tiebreak.records.duplicates import Seen
from tiebreak.records.record import FAILED, Pick, Record
from tiebreak.selection.commit import Decision
from tiebreak.selection.drift import UNLIKE, WINDOW, DriftMonitor
from tiebreak.signals.scores import with_scores
from tiebreak.signals.signal import Signal
from tiebreak.signals.table import FeatureTable, Group


@dataclass(frozen=True, eq=False, kw_only=True)
class Learned(Ranking):
    plan: Plan | None = None
    seen: Seen = Seen()
    """Recognises the questions whose labels it was fitted on."""
    content: str = ""
    """A hash of all that is stored of it."""
    suppliers: Mapping[str, Signal] = field(default_factory=dict)
    """Signals that the user has named to compute `scores` columns that rows lack."""
    kinds: KnownKinds | None = None
    """The kinds of work that it was fitted on."""
    renamed: Mapping[str, str] = field(default_factory=dict)
    """Lineages' names in training, by their names now. The user vouches that these are the same models."""
    min_accuracy: float | None = None
    review_below: float | None = None
    """The threshold that keeps that promise."""

    def given(self, signals: Sequence[Signal]) -> Self:
        """Each takes the place of the signal of its name, or computes the `scores` column of its name."""
        own, suppliers = {signal.name: signal for signal in self.signals}, dict(self.suppliers)
        for signal in signals:
            if signal.name in own:
                signal.variant, own[signal.name] = own[signal.name].variant, signal
            elif "scores" in own and signal.name in own["scores"].columns:
                suppliers[signal.name] = signal
            elif signal.name not in self.provenance.findings.kept:
                raise InputError(f"the selector was not fitted with the signal {signal.name}; give that to `fit` too")
        return self.changed(signals=tuple(own.values()), suppliers=suppliers)

    def adapted(self, min_accuracy: float | None, rename: Mapping[str, str] | None) -> Self:
        known = self.provenance.lineages
        if unknown := [old for old in (rename or {}).values() if old not in known]:
            raise InputError(f"--rename: the selector knows no {unknown[0]}; its lineages are {', '.join(known)}")
        selector = self.changed(renamed=dict(rename)) if rename else self
        if min_accuracy is None:
            return selector
        if not 0 < min_accuracy < 1:
            raise InputError("--min-accuracy is a share between 0 and 1, as in 0.95")
        return selector.changed(
            min_accuracy=min_accuracy, review_below=self.calibration.coverage.threshold(min_accuracy)
        )

    @property
    def all_signals(self) -> tuple[Signal, ...]:
        return (*self.signals, *self.suppliers.values())

    @property
    def is_quick(self) -> bool:
        is_plain = all(signal.cost == "free" and signal.origin is None for signal in self.all_signals)
        return is_plain and not (self.extractor and self.extractor.key)

    @property
    def fingerprint(self) -> str:
        return digest(
            super().fingerprint,
            self.content,
            self.renamed,
            self.min_accuracy,
            [signal.fingerprint for signal in self.all_signals],
        )

    @property
    def decoding(self) -> Mapping[str, Any] | None:
        return self.provenance.decoding

    @property
    def trained_sources(self) -> frozenset[str]:
        return frozenset(self.provenance.sources)

    def notes(self) -> list[str]:
        estimated = ["It was fitted with no labels, so p_correct is an estimate."]
        return super().notes() + estimated * (self.calibration.basis == "estimate")

    def monitor(self, window: int | None = WINDOW) -> DriftMonitor:
        return DriftMonitor(self.provenance.shares, self.provenance.findings.questions, window)

    def known_name(self, lineage: str) -> str:
        return self.renamed.get(lineage, lineage)

    def as_read(self, questions: Sequence[Question]) -> list[Question]:
        def known(question: Question) -> Question:
            replies = (replace(reply, lineage=self.known_name(reply.lineage)) for reply in question.replies)
            return replace(question, replies=tuple(replies))

        return self._supplied([known(q) if self.renamed else q for q in super().as_read(questions)])

    def _supplied(self, questions: list[Question]) -> list[Question]:
        for column, signal in self.suppliers.items():
            wanted = np.flatnonzero(self._contested(questions)).tolist()
            asked = [questions[index] for index in wanted]
            scored = with_scores(asked, column, signal, self.cache, [self.policy.default(q) for q in asked])
            for index, question in zip(wanted, scored, strict=True):
                questions[index] = question
        return questions

    def changed_lineages(self, record: Record) -> tuple[str, ...]:
        """Those whose weights, by the row's own account, are not the ones that it was fitted on."""
        made = record.extra("generation")
        now = made.get("lineages") if isinstance(made, dict) else None
        return tuple(
            name
            for name, known in self.provenance.lineages.items()
            if isinstance(now, dict) and isinstance(now.get(name), dict) and name not in self.renamed
            if known.fingerprint and now[name].get("fingerprint") not in (None, known.fingerprint)
        )

    def after_change(self, lineages: Sequence[str]) -> Self:
        """The selector for rows on which these lineages have changed. No lineage's record then counts, since each was
        only ever a record against the others, and no pick has its accuracy promised."""
        if not lineages:
            return self
        return self.changed(
            ranker=self.ranker.without_lineages(),
            rule="vote" if self.rule == "lineage" and self.recipe.preset.compares else self.rule,
            remarks=tuple(f"lineage {name} has changed since training, so records do not count" for name in lineages),
            review_below=None if self.review_below is None else np.inf,
        )

    def pick(self, records: Sequence[Record]) -> list[Pick]:
        places: dict[tuple[str, ...], list[int]] = {}
        for place, record in enumerate(records):
            places.setdefault(self.changed_lineages(record), []).append(place)
        picks: dict[int, Pick] = {}
        for lineages, part in places.items():
            picks.update(zip(part, Ranking.pick(self.after_change(lineages), [records[i] for i in part]), strict=True))
        return [picks[place] for place in range(len(records))]

    def decide_groups(self, scorer: Scorer, groups: Sequence[Group]) -> list[Decision]:
        if self.explains or self.review_below is not None:  # These score again, and must not pay again.
            scorer = self.completed(scorer, groups, self._contested([scorer.table.question_of(g) for g in groups]))[0]
        decisions, table = super().decide_groups(scorer, groups), scorer.table
        if self.kinds:
            is_known = self.kinds.knows(table)[table.question_index[[group[0] for group in groups]]]
            decisions = [
                d if known else replace(d, remarks=(*d.remarks, UNLIKE))
                for d, known in zip(decisions, is_known, strict=True)
            ]
        if self.explains:  # Only a pick that the ranker made has a risk.
            decisions = [
                d if d.risk is None else replace(d, why=tuple(reasons(self.ranker, self.signals, table, group, d)))
                for d, group in zip(decisions, groups, strict=True)
            ]
        return decisions if self.review_below is None else self._reviewed(table, groups, decisions, self.review_below)

    def _reviewed(
        self, table: FeatureTable, groups: Sequence[Group], decisions: list[Decision], threshold: float
    ) -> list[Decision]:
        half = Scorer(self.ranker, table, reviewing_half(table.questions, self.ranker.linear.members))
        reviewed = []
        for group, decision, review in zip(groups, decisions, super().decide_groups(half, groups), strict=True):
            agrees = table.answer_index[group[decision.index]] == table.answer_index[group[review.index]]
            # The promise was made on rows with every lineage and score.
            is_whole = not self._lineage_remarks(table.question_of(group)) and not review.remarks
            is_safe = agrees and is_whole and (review.p_correct or 0) >= threshold
            reviewed.append(replace(decision, needs_review=not is_safe or decision.reason in FAILED))
        return reviewed

    def calls_for(self, lineages: Collection[str]) -> list[str]:
        known = self.provenance.lineages
        if unknown := [name for name in lineages if self.known_name(name) not in known]:
            raise InputError(
                f"the selector was not fitted on {unknown[0]}; use --rename, or name lineages as in training: "
                f"{', '.join(known)}"
            )
        return [name for name in lineages for _ in range(known[self.known_name(name)].calls or 1)]

    def plan_for(self, lineages: Collection[str]) -> list[str]:
        if self.plan is None:
            return super().plan_for(lineages)
        names = {self.known_name(name): name for name in lineages}
        if missing := [name for name in self.plan.order if name not in names]:
            raise InputError(f"the selector's plan calls {missing[0]}; add --lineage {missing[0]}=MODEL")
        return [names[name] for name in self.plan.order]

    def has_enough(self, questions: Sequence[Question]) -> list[bool]:
        answered = [question for question in questions if question.replies]
        if self.plan is None or not answered:
            return [False] * len(questions)
        situations = [
            self.situations(self.scorer(table), table.groups) for table in self._tables(self.as_read(answered))
        ]
        worth = iter(self.plan.worth(np.concatenate(situations)))
        return [bool(question.replies and next(worth) < self.plan.threshold) for question in questions]
