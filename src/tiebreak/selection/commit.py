"""The one rule that turns scores into a pick, for every selector and every interface."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from tiebreak.answers.question import Question
from tiebreak.records.record import Reason

TIE = 1e-9


@dataclass(frozen=True)
class Policy:
    strength: tuple[str, ...] = ()
    """Lineages, the default first. In a row with none of them, the first candidate is the default."""
    margin: float = 0.0
    """How far a challenger's score must exceed the default's."""
    pass_agreed: bool = True

    def rank(self, lineage: str) -> int:
        return self.strength.index(lineage) if lineage in self.strength else len(self.strength)

    def default(self, question: Question) -> int:
        lineages = [reply.lineage for reply in question.replies]
        for name in self.strength:
            if name in lineages:
                return lineages.index(name)
        return 0


@dataclass(frozen=True)
class Evidence:
    scores: Sequence[float | None]
    """Higher is better. None where there is nothing to go on."""
    p_correct: Sequence[float] | None = None
    risk: float | None = None
    abstain: str | None = None
    """Why these scores are too weak to act on."""
    remarks: tuple[str, ...] = ()
    """What was missing on this row, for the summary to count."""
    outcomes: Sequence[str | None] | None = None
    """What each candidate stands for, where that is not just its own answer."""


@dataclass(frozen=True)
class Decision:
    index: int
    reason: Reason
    p_correct: float | None = None
    risk: float | None = None
    scores: Sequence[float | None] = field(default_factory=tuple)
    detail: str | None = None
    remarks: tuple[str, ...] = ()
    needs_review: bool | None = None
    why: tuple[str, ...] = ()
    """The evidence that moved it most, if that was asked for and can be told apart."""


def settle(question: Question, policy: Policy) -> Decision | None:
    """The pick for a row that needs no scores, if this is one."""
    replies, eligible = question.replies, question.eligible
    if all(reply.content == replies[0].content for reply in replies):
        reason: Reason = "unanimous"
    elif policy.pass_agreed and _is_agreed(question, eligible):
        reason = "agreed"
    else:
        return None
    return Decision(_preferred(question, policy, eligible), reason, scores=[None] * len(replies))


def _is_agreed(question: Question, places: list[int]) -> bool:
    """An answer that was only inferred may be a misreading, so it never spares a row its judge."""
    keys = {question.keys[place] for place in places}
    return len(places) > 1 and len(keys) == 1 and None not in keys and all(question.answers[p].stated for p in places)


def commit(question: Question, evidence: Evidence, policy: Policy) -> Decision:
    index, detail = _choose(question, evidence, policy)
    return Decision(
        index,
        "fallback" if detail else "chosen",
        None if evidence.p_correct is None else evidence.p_correct[index],
        evidence.risk,
        evidence.scores,
        "; ".join(filter(None, (detail, *evidence.remarks))) or None,
        evidence.remarks,
    )


def _choose(question: Question, evidence: Evidence, policy: Policy) -> tuple[int, str | None]:
    """The pick, and the reason if it is only a fallback."""
    eligible, default = question.eligible, policy.default(question)
    fallback = _preferred(question, policy, eligible)
    replaced = "" if fallback == default else ", and the default is empty, cut off, a refusal or an error"
    scores = {place: score for place in eligible if (score := evidence.scores[place]) is not None}
    if evidence.abstain or not scores:
        return fallback, (evidence.abstain or "no candidate has a score") + replaced

    top = max(scores.values())
    best = [place for place, score in scores.items() if score >= top - TIE]
    outcomes = evidence.outcomes or question.outcomes
    if len({outcomes[place] for place in best}) > 1:
        return _preferred(question, policy, best) if replaced else fallback, "different answers tie" + replaced
    winner = _preferred(question, policy, best)
    if winner != fallback and fallback in scores and top - scores[fallback] <= policy.margin:
        return fallback, "no challenger leads by the margin" + replaced
    return winner, None


def _preferred(question: Question, policy: Policy, places: list[int]) -> int:
    """The default, else the strongest lineage's. Names and texts settle the rest, so that order cannot."""
    if (default := policy.default(question)) in places:
        return default
    replies = question.replies
    return min(places, key=lambda i: (policy.rank(replies[i].lineage), replies[i].content, replies[i].lineage))
