"""The simple ways to choose that a selector has to beat."""

from collections.abc import Sequence
from dataclasses import replace

from tiebreak.answers.answer import Extractor
from tiebreak.answers.question import Question
from tiebreak.learning.corpus import Row
from tiebreak.models import ModelLike
from tiebreak.models.cache import Cache
from tiebreak.options import CacheLike
from tiebreak.parallel import batched
from tiebreak.progress import progress
from tiebreak.selection.commit import Decision, Policy
from tiebreak.selection.highest import Highest
from tiebreak.selection.selector import Selector
from tiebreak.signals.loss import Loss
from tiebreak.signals.scores import Scores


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
    distinct = dict(zip((reply.content for reply in row.question.replies), row.labels, strict=True))
    return sum(distinct.values()) / len(distinct)


def highest_score(column: str, policy: Policy, extractor: Extractor | None = None) -> Selector:
    return Highest(replace(policy, pass_agreed=False), extractor, signals=(Scores([column], fill=False),))


def lowest_loss(model: ModelLike, policy: Policy, cache: CacheLike) -> Selector:
    """Teacher-forced-loss choice: the candidate that a model finds least surprising."""
    return Highest(policy, signals=(Loss(model),), cache=Cache(cache))
