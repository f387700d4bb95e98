"""`--by`: the highest of one `scores` column, or of several combined with no labels."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiebreak.answers.question import Question
from tiebreak.errors import InputError
from tiebreak.signals.signal import Block, Signal

ALL = "all"
ROUNDS = 3


class By(Signal):
    name, is_coarse, meanings = "by", True, {"score": "the scores that --by names"}
    pass_agreed = False  # Its scores are there already, so skipping a question saves nothing.

    def __init__(self, scores: str | Sequence[str]) -> None:
        """`all` stands for every column of a row. A minus before a name says that lower is better."""
        names = scores.split(",") if isinstance(scores, str) else scores
        self.scores = tuple(dict.fromkeys(name.strip() for name in names if name.strip()))
        if not self.scores:
            raise InputError("--by needs the name of a score, or all")
        self._signs = {name.removeprefix("-"): -1 if name[0] == "-" else 1 for name in self.scores if name != ALL}

    def settings(self) -> dict[str, Any]:
        return {"scores": self.scores}

    def check_present(self, present: Collection[str]) -> None:
        """`present` holds the names of the scores in all of the data."""
        if absent := [name for name in self._signs if name not in present]:
            there = ", ".join(sorted(present)[:30]) or "none"
            raise InputError(f"--by {absent[0]}: no candidate has that score; the scores are {there}")
        if not present:
            raise InputError("--by all: no candidate has a score; add some with `tiebreak score`")

    def _columns(self, question: Question) -> dict[str, int]:
        """Each column's sign."""
        others = {name for reply in question.replies for name in reply.scores} if ALL in self.scores else ()
        return dict(sorted((dict.fromkeys(others, 1) | self._signs).items()))

    def compute(self, questions: Sequence[Question]) -> list[Block]:
        return [self._block(question) for question in questions]

    def _block(self, question: Question) -> Block:
        columns = self._columns(question).items()
        values = np.array(
            [[sign * r.scores.get(name, np.nan) for name, sign in columns] for r in question.replies], dtype=float
        )
        return values if len(self.scores) == 1 and self._signs else combined(values)

    def remarks(self, question: Question, block: Block) -> list[str]:
        replies = question.replies
        return [
            f"missing score {name}" for name in self._columns(question) if any(name not in r.scores for r in replies)
        ]


def combined(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """(candidates, columns) to each candidate's share of a weighted vote, from this one question alone.

    A column's vote is the softmax of its standardised scores. So its scale does not matter, a clear favourite counts
    for more than a narrow one, and a very low score cannot veto. Its weight is its agreement with the whole.
    """
    known = ~np.isnan(values)
    if not known.any():
        return np.full(len(values), np.nan)
    values = np.clip(np.nan_to_num(values), -1e100, 1e100)
    # Measured from one of its own values, a column that does not vary is exactly zero.
    values = known * (values - np.where(known, values, -1e100).max(0))
    leads = known * (values - values.sum(0) / np.maximum(known.sum(0), 1))
    spread = leads.std(0)
    votes = np.exp(leads / np.where(spread > 0, spread, 1))
    votes /= votes.sum(0)
    centred, weights = votes - 1 / len(votes), np.ones(votes.shape[1])
    for _ in range(ROUNDS):
        agreement = np.maximum(centred.T @ (centred @ weights), 0)
        if agreement.max() < 1e-9:
            break
        weights = agreement / agreement.max()
    return np.where(known.any(1), votes @ weights / weights.sum(), np.nan)
