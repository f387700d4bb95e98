"""The simple ways to choose that a selector has to beat."""

from collections.abc import Sequence
from dataclasses import replace

from tiebreak.answers.question import Question
from tiebreak.learning.corpus import Row
from tiebreak.models import ModelLike, open_model
from tiebreak.models.cache import Cache
from tiebreak.models.protocol import Failure
from tiebreak.options import CacheLike
from tiebreak.progress import progress
from tiebreak.records.digest import digest
from tiebreak.records.io.writing import batched
from tiebreak.records.record import prompt_messages
from tiebreak.selection.commit import Decision, Evidence, Policy
from tiebreak.selection.selector import Selector


def decide_all(selector: Selector, questions: Sequence[Question], task: str) -> list[Decision]:
    decisions: list[Decision] = []
    with progress(task, len(questions)) as advance:
        for batch in batched(questions, selector.batch_size):
            decisions += selector.decide(batch)
            advance(len(batch))
    return decisions


def solved(rows: Sequence[Row], decisions: Sequence[Decision]) -> list[float]:
    return [float(row.labels[decision.index]) for row, decision in zip(rows, decisions, strict=True)]


def random_choice(row: Row) -> float:
    """The expected result of drawing one of the distinct texts, so no seed is involved."""
    distinct = dict(zip((answer.content for answer in row.question.replies), row.labels, strict=True))
    return sum(distinct.values()) / len(distinct)


class HighestScore(Selector):
    def __init__(self, column: str, policy: Policy) -> None:
        super().__init__(replace(policy, pass_agreed=False))
        self.column = column

    def weigh(self, questions: Sequence[Question]) -> list[Evidence | Failure]:
        return [Evidence([answer.scores.get(self.column) for answer in question.replies]) for question in questions]


class LowestLoss(Selector):
    """Teacher-forced-loss choice: the candidate that a model finds least surprising."""

    batch_size = 16

    def __init__(self, model: ModelLike, policy: Policy, cache: CacheLike) -> None:
        super().__init__(policy)
        self.model, self.cache = open_model(model), Cache(cache)

    def weigh(self, questions: Sequence[Question]) -> list[Evidence | Failure]:
        exchanges = [(prompt_messages(q.prompt), answer.content) for q in questions for answer in q.replies]
        losses = iter(self.cache.vectors(digest("loss", self.model.fingerprint), exchanges, self.model.loss))
        results: list[Evidence | Failure] = []
        for question in questions:
            row = [next(losses) for _ in question.replies]
            failure = next((loss for loss in row if isinstance(loss, Failure)), None)
            results.append(failure or Evidence([-float(loss[0]) for loss in row if not isinstance(loss, Failure)]))
        return results
