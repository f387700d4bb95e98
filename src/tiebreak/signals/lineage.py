"""Who wrote each candidate, one-hot."""

from collections.abc import Sequence
from typing import Any

from tiebreak.answers.question import Question
from tiebreak.signals.signal import Block, Signal


class Lineage(Signal):
    name, weight_scale, is_verifier = "lineage", 0.5, False

    def __init__(self, lineages: Sequence[str]) -> None:
        self.columns = tuple(lineages)
        self.meanings = dict.fromkeys(lineages, "its lineage's record")

    def settings(self) -> dict[str, Any]:
        return {"lineages": self.columns}

    def compute(self, questions: Sequence[Question]) -> list[Block]:
        return [[[reply.lineage == name for name in self.columns] for reply in q.replies] for q in questions]
