"""Numbers that came with the candidates, under `scores`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tiebreak.answers.question import Question
from tiebreak.models.cache import Cache
from tiebreak.models.protocol import Failure
from tiebreak.signals.computing import compute, first_column
from tiebreak.signals.signal import Block, Signal


class Scores(Signal):
    name = "scores"

    def __init__(self, columns: Sequence[str], fill: bool = True) -> None:
        """With `fill`, a missing score is its question's mean, so that being scored at all is no advantage."""
        self.columns, self.fill = tuple(columns), fill
        self.meanings = {name: f"its score {name}" for name in columns}

    def settings(self) -> dict[str, Any]:
        return {"columns": self.columns, "fill": self.fill}

    def compute(self, questions: Sequence[Question]) -> list[Block]:
        return [self._block(question) for question in questions]

    def _block(self, question: Question) -> Block:
        values = np.array([[reply.scores.get(name, np.nan) for name in self.columns] for reply in question.replies])
        if self.fill and (missing := np.isnan(values)).any():
            with np.errstate(invalid="ignore"):
                return np.where(missing, np.nansum(values, 0) / (~missing).sum(0), values)
        return values

    def remarks(self, question: Question, block: Block) -> list[str]:
        lacking = [name for name in self.columns if any(name not in reply.scores for reply in question.replies)]
        return [f"missing score {name}" for name in lacking]


def with_scores(
    questions: Sequence[Question], column: str, signal: Signal, cache: Cache, defaults: Sequence[int]
) -> list[Question]:
    """The questions, with a signal's values as a `scores` column. Where it fails, the column stays as it was."""
    scored = []
    for question, block in zip(questions, compute(signal, questions, cache, defaults), strict=True):
        values = [np.nan] * len(question.replies) if isinstance(block, Failure) else first_column(signal, block)
        replies = [
            reply if np.isnan(value) else replace(reply, scores={**reply.scores, column: value})
            for reply, value in zip(question.replies, values, strict=True)
        ]
        scored.append(replace(question, replies=tuple(replies)))
    return scored
