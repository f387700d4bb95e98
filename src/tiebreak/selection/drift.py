"""Whether traffic has moved from the data that a selector was fitted on, as far as its picks show."""

import math
from collections import Counter, deque
from collections.abc import Mapping
from typing import NamedTuple

from tiebreak.records.record import SETTLED, Pick
from tiebreak.selection.commit import Decision

UNLIKE = "unlike the training questions"
"""The remark on a row whose kind of work, or whose lengths, training did not have."""
MEANINGS = {
    "differ": "the answers differ",
    "unlike": "the kind of work or the texts' lengths are new",
    "unsure": "p_correct is under a half",
}
WINDOW = 1000
FEWEST_PICKS = 30
LEAST_CHANGE = 0.15
ERRORS = 4


class Shift(NamedTuple):
    measure: str
    before: float
    now: float
    has_moved: bool

    def __str__(self) -> str:
        return f"{MEANINGS[self.measure]} on {self.now:.0%} of rows, against {self.before:.0%} in training"


def marks(pick: Pick | Decision) -> list[str]:
    """The measures that a pick counts towards."""
    holds = {
        "differ": pick.reason not in SETTLED,
        "unlike": UNLIKE in pick.remarks,
        "unsure": pick.p_correct is not None and pick.p_correct < 0.5,
    }
    return [measure for measure, is_so in holds.items() if is_so]


class DriftMonitor:
    def __init__(self, training: Mapping[str, float], questions: int, window: int | None = WINDOW) -> None:
        """`training` holds each measure's share of so many `questions`. With no window, every pick counts."""
        self._training, self._questions, self._window = training, questions, window
        self._recent, self._counts, self._picks = deque[list[str]](), Counter[str](), 0

    def add(self, pick: Pick) -> None:
        self._counts.update(marked := marks(pick))
        self._picks += 1
        if self._window:
            self._recent.append(marked)
            if self._picks > self._window:
                self._counts.subtract(self._recent.popleft())
                self._picks -= 1

    def shifts(self) -> list[Shift]:
        return [self._shift(measure, before) for measure, before in self._training.items() if self._picks]

    def _shift(self, measure: str, before: float) -> Shift:
        now = self._counts[measure] / self._picks
        middle = (before + now) / 2
        error = math.sqrt(middle * (1 - middle) * (1 / self._picks + 1 / self._questions))
        return Shift(
            measure, before, now, self._picks >= FEWEST_PICKS and abs(now - before) > max(LEAST_CHANGE, ERRORS * error)
        )
