"""The vote."""

from collections import Counter
from collections.abc import Sequence

from tiebreak.answers.question import Question
from tiebreak.models.protocol import Failure
from tiebreak.selection.commit import Evidence
from tiebreak.selection.selector import Selector


class Vote(Selector):
    """Each complete candidate is one vote for its final answer."""

    def weigh(self, questions: Sequence[Question]) -> list[Evidence | Failure]:
        return [count_votes(question) for question in questions]


def count_votes(question: Question) -> Evidence:
    ballots = [key if answer.is_complete else None for key, answer in zip(question.keys, question.replies, strict=True)]
    votes = Counter(key for key in ballots if key is not None)
    scores = [None if key is None else float(votes[key]) for key in ballots]
    return Evidence(scores, abstain=None if votes else "no candidate gives a final answer")
