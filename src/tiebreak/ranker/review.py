"""Which picks to set aside, so that the rest are right at least as often as the user asks.

Each training question has a score from the half of the ensemble that did not see it. A new question is reviewed by
such a half too, so the scores that the threshold is chosen on come from the very model that applies it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from zlib import crc32

import numpy as np
from numpy.typing import ArrayLike

from tiebreak.answers.question import Question
from tiebreak.errors import InputError
from tiebreak.signals.table import Flags

CHANCE_OF_MISSING = 0.03
"""In the long run. A batch as large as the labelled set has as much noise again, and falls short 9% of the time."""
STEPS = 100


@dataclass(frozen=True)
class Coverage:
    """Held-out picks, from the surest down: at each threshold, how many reach it and how many of those are right."""

    thresholds: tuple[float, ...] = ()
    accepted: tuple[int, ...] = ()
    right: tuple[int, ...] = ()
    expected: tuple[float, ...] = ()
    """The sum of their scores."""

    @classmethod
    def of(cls, chances: ArrayLike, labels: ArrayLike) -> "Coverage":
        order = np.argsort(-np.asarray(chances), kind="stable")
        if not len(order):
            return cls()
        ranked, right = np.asarray(chances)[order], np.asarray(labels)[order].cumsum()
        thresholds = np.unique(ranked[np.linspace(0, len(ranked) - 1, STEPS).astype(int)])[::-1]
        counts = np.searchsorted(-ranked, -thresholds, side="right")
        columns = thresholds, counts, right[counts - 1].astype(int), ranked.cumsum()[counts - 1].round(2)
        return cls(*(tuple(column.tolist()) for column in columns))

    def threshold(self, level: float) -> float:
        """The lowest score whose picks are shown to be right at least `level` of the time.

        Exact binomial tests run in a fixed order until one fails, which spends the chance of missing only once. They
        start where the scores alone say that a pass is likeliest.
        """
        from scipy.special import betaincinv

        if not self.accepted:
            raise InputError("--min-accuracy needs a selector fitted on right-or-wrong labels of all kinds of question")
        accepted, right = np.array(self.accepted), np.array(self.right)
        bounds = np.nan_to_num(betaincinv(right, accepted - right + 1, CHANCE_OF_MISSING))
        hoped = betaincinv(np.maximum(self.expected, 0.01), accepted - np.array(self.expected) + 1, CHANCE_OF_MISSING)
        start = int(hoped.argmax())
        if bounds[start] < level:
            raise InputError(
                f"the {accepted[-1]:,} labelled questions cannot support --min-accuracy {level:g}; "
                f"they support at most {np.floor(bounds[start] * 1000) / 1000:g}, so ask for that or label more"
            )
        return self.thresholds[start + int(np.cumprod(bounds[start:] >= level).sum()) - 1]


def reviewing_half(questions: Sequence[Question], members: int) -> Flags:
    """(questions, members): one of each pair of members, by the prompt's hash."""
    hashes = np.array([crc32(question.text.encode(errors="replace")) for question in questions])
    places = np.arange(members)
    return (hashes[:, None] >> places // 2) % 2 == places % 2
