"""Finds what in the data could make a true figure mislead."""

from collections import Counter
from collections.abc import Mapping, Sequence

from tiebreak.evaluation.results import Remark
from tiebreak.learning.corpus import Corpus, is_stand_in
from tiebreak.learning.leaks import ENOUGH_QUESTIONS
from tiebreak.records.record import FAILED
from tiebreak.selection.commit import Decision

MUCH_LACKING = 0.1
"""The share of questions that one lineage's gaps may cost before the rest stop being a fair sample."""
STRONG_SCORE = 0.93
"""Honest verifiers seldom order this share of pairs rightly; a grader that disagrees with a few labels does."""


def remarks_on(corpus: Corpus) -> list[Remark]:
    asked, unreadable, failed, labellers = Counter[str](), Counter[str](), Counter[str](), Counter[str]()
    for row in corpus.rows:
        for name, candidate, key in zip(row.lineages, row.candidates, row.question.keys, strict=True):
            if is_stand_in(candidate):
                failed[name] += 1
                continue
            asked[name] += 1
            unreadable[name] += key is None
            labeller = (candidate.model_extra or {}).get("labelled_by")
            if isinstance(labeller, str) and labeller.startswith("model:"):
                labellers[labeller.removeprefix("model:")] += 1

    remarks, total = [], len(corpus.rows) + corpus.left_out.total()
    for name, count in corpus.lacking.most_common(1):
        if count > MUCH_LACKING * total:
            remarks.append(Remark(kind="lacking", names=[name], count=count, out_of=total))
    if names := [name for name in asked if unreadable[name] > asked[name] / 2]:
        count, out_of = (sum(counts[name] for name in names) for counts in (unreadable, asked))
        remarks.append(Remark(kind="unreadable", names=names, count=count, out_of=out_of))
    for column in corpus.columns:
        share, questions = corpus.concordance(column)
        if share >= STRONG_SCORE and questions >= ENOUGH_QUESTIONS:
            remarks.append(Remark(kind="strong_score", names=[column], count=share * questions, out_of=questions))
    for name, count in failed.most_common():
        remarks.append(Remark(kind="failed_generations", names=[name], count=count, out_of=len(corpus.rows)))
    if labellers:
        remarks.append(
            Remark(kind="model_labelled", names=list(labellers), count=labellers.total(), out_of=asked.total())
        )
    if corpus.sample and corpus.sample.skipped:
        remarks.append(Remark(kind="skipped", count=corpus.sample.skipped))
    return remarks


def failed_picks(methods: Mapping[str, Sequence[Decision]]) -> list[Remark]:
    remarks = []
    for name, decisions in methods.items():
        if details := [decision.detail for decision in decisions if decision.reason in FAILED]:
            remarks.append(Remark(kind="failed_picks", names=[name], count=len(details), detail=details[0]))
    return remarks
