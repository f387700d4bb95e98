"""The vote."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from tiebreak.answers import Answer, similarity
from tiebreak.answers.code import program_coverage
from tiebreak.answers.question import Question, Reply
from tiebreak.models.protocol import Failure
from tiebreak.records.digest import digest
from tiebreak.selection.commit import Evidence
from tiebreak.selection.selector import Selector

MOST_COMPARED = 32
"""How many of a row's distinct answers each one is compared with, so that the work grows only with their number."""
SMALL_POOL = 5
"""Among more lineages than this, a default that was named yields only to all the others together."""
NO_CALL = "\2no call"

Ballots = dict[int, str]
"""The answer that each voting candidate stands for, by its place."""


class Vote(Selector):
    """Each complete candidate is one vote for its answer."""

    @property
    def is_quick(self) -> bool:
        """Only the user's own `--key` function could make it slow."""
        return not (self.extractor and self.extractor.key)

    def weigh(self, questions: Sequence[Question]) -> list[Evidence | Failure]:
        return [self.count(question) for question in questions]

    def count(self, question: Question) -> Evidence:
        """The best of many lineages is usually far ahead of the rest, and they share their mistakes."""
        evidence = count_votes(question)
        size = len({reply.lineage for reply in question.replies if _is_attempt(reply)})
        if size <= SMALL_POOL or not question.replies[default := self.policy.default(question)].is_complete:
            return evidence
        lead = max(filter(None, evidence.scores)) - (evidence.scores[default] or 0)
        if question.replies[default].lineage in self.policy.strength and 0 < lead < size - 2:
            return replace(evidence, abstain=f"among {size} lineages a challenger must lead by {size - 2} votes")
        return evidence


def _is_attempt(reply: Reply) -> bool:
    """A lineage that was cut off is still one of the pool. One that refuses or fails must change nothing."""
    return bool(reply.calls or reply.body.strip()) and reply.answer.marker not in ("refusal", "error")


def count_votes(question: Question) -> Evidence:
    """A complete default has its own vote, so a challenger that outscores it has at least two."""
    places = range(len(question.replies))
    if not (ballots := _ballots(question)):
        return Evidence([None for _ in places], abstain="no candidate gives an answer")
    scores = _count(question, ballots)
    if _needs_a_representative(question, ballots, scores):
        scores = _soft_count(question, ballots)
    return Evidence(
        [scores[ballots[place]] if place in ballots else None for place in places],
        abstain=None if max(scores.values()) > 1 else "no two candidates agree",
        outcomes=[ballots.get(place) for place in places],
    )


def _ballots(question: Question) -> Ballots:
    """In the order of their texts, so that nothing after can depend on the order of the candidates."""
    replies, keys = question.replies, question.keys
    places = sorted(range(len(replies)), key=lambda place: replies[place].content)
    ballots = {place: key for place in places if (key := keys[place]) is not None and replies[place].is_complete}
    kinds = {place: question.answers[place].kind for place in ballots}
    # Against a tool call, every reply in words makes the same choice.
    if "calls" in kinds.values():
        return {place: key if kinds[place] == "calls" else NO_CALL for place, key in ballots.items()}
    return ballots


def _count(question: Question, ballots: Ballots) -> dict[str, float]:
    """Prose is a vote for each short answer that it gives, and then stands for the one with the most."""
    votes = Counter(ballots.values())
    prose = [place for place, key in ballots.items() if question.answers[place].kind == "prose" and key != NO_CALL]
    short = {key: place for place, key in ballots.items() if question.answers[place].is_short} if prose else {}
    leading = sorted(short, key=lambda key: (-votes[key], key))[:MOST_COMPARED]
    given = {place: [key for key in leading if question.backs(place, short[key])] for place in prose}
    votes.update(key for keys in given.values() for key in keys)
    for place, keys in given.items():
        if keys:
            ballots[place] = max(keys, key=lambda key: votes[key])
    return {key: float(votes[key]) for key in ballots.values()}


def _needs_a_representative(question: Question, ballots: Ballots, votes: dict[str, float]) -> bool:
    """Across models, likeness is no guide: weak ones resemble each other. Short answers are equal or they are not."""
    return (
        2 * max(votes.values()) <= len(ballots) > 2
        and len({question.replies[place].lineage for place in ballots}) == 1
        and 2 * sum(question.answers[place].is_short for place in ballots) < len(ballots)
    )


def _soft_count(question: Question, ballots: Ballots) -> dict[str, float]:
    """Each candidate gives each answer as much of a vote as it resembles it."""
    votes = Counter(ballots.values())
    answers = {key: question.answers[place] for place, key in ballots.items()}
    voters = sorted(votes, key=digest)[: MOST_COMPARED + 1]
    scores = {}
    for key, answer in answers.items():
        others = [voter for voter in voters if voter != key][:MOST_COMPARED]
        shared = sum(votes[other] * _stands_for(answer, answers[other]) for other in others)
        scores[key] = votes[key] + shared * (len(ballots) - votes[key]) / sum(votes[other] for other in others)
    return scores


def _stands_for(a: Answer, b: Answer) -> float:
    return program_coverage(a.text, b.text) if a.kind == b.kind == "program" else similarity(a, b)
