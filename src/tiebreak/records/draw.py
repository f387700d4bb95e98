"""The `tiebreak_draw` field, which says how the labelled rows of a partly labelled file were sampled.

It is priority sampling (Duffield, Lund and Thorup, 2007). Each row has a size, and a rank that is a uniform random
number over that size. Rows are labelled in order of rank. Wherever the labelling stops, a labelled row had the chance
min(1, size * the next rank) of being reached, and weighing each by its inverse gives unbiased totals. When the sizes
are revised, every row keeps its random number, and a row that was already drawn keeps the chance that it had.
"""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field, ValidationError

from tiebreak.errors import InputError
from tiebreak.records.record import Record, explain

FIELD = "tiebreak_draw"


class Draw(BaseModel):
    version: Literal[1] = 1
    size: float = Field(ge=0, allow_inf_nan=False)
    """0 for a row whose answers all agree, which is never drawn."""
    rank: float = Field(ge=0, allow_inf_nan=False)
    """0 for a row that is not in the draw: its answers agree, or it had labels before."""
    turn: int = Field(default=0, ge=0)
    """Its place in the order of labelling, from 1; 0 until it is labelled or skipped."""
    chance: float = Field(default=0, ge=0, le=1)
    """The chance that it had of being drawn before the sizes were last revised, if it was."""
    skipped: bool = False

    @classmethod
    def of(cls, record: Record) -> "Draw | None":
        try:
            return None if record.extra(FIELD) is None else cls.model_validate(record.extra(FIELD))
        except ValidationError as error:
            raise InputError(f"id {record.id!r}: in {FIELD}, {explain(error)}") from None


class Sample(NamedTuple):
    weights: list[float]
    """The number of questions that each row stands for; 0 for a row that does not count."""
    agreed: int
    """Unlabelled rows whose answers all agree. They add nothing to the difference between two methods."""
    skipped: int
    """Rows that were drawn and left unlabelled. They are taken to be like the labelled ones."""


def is_labelled(record: Record) -> bool:
    return bool(record.candidates) and all(c.has_label for c in record.candidates)


def draw_sample(records: Sequence[Record]) -> Sample | None:
    """None for a file that `label` did not draw from."""
    draws = [Draw.of(record) for record in records]
    return weigh(draws, [is_labelled(record) for record in records]) if any(draws) else None


def chances(draws: Sequence[Draw | None], labelled: Sequence[bool]) -> tuple[dict[int, float], float]:
    """For each row that has been drawn, by its place, the chance of that; and the sum of the other rows' chances."""
    pool = {place: draw for place, draw in enumerate(draws) if draw and draw.size and draw.rank}
    waiting = (draw.rank for place, draw in pool.items() if not (labelled[place] or draw.skipped or draw.chance))
    threshold = min(waiting, default=math.inf)
    drawn = {place: draw for place, draw in pool.items() if draw.chance or draw.rank < threshold}
    missed = sum(min(1, draw.size * threshold) for place, draw in pool.items() if place not in drawn)
    return {place: min(1, max(draw.chance, draw.size * threshold)) for place, draw in drawn.items()}, missed


def weigh(draws: Sequence[Draw | None], labelled: Sequence[bool]) -> Sample:
    """A labelled row that was not in the draw stands for itself."""
    had, missed = chances(draws, labelled)
    # The next rank is itself noisy. The chances of the rows not drawn are known, so the weights are scaled to fit them.
    seen = sum(1 - chance for chance in had.values())
    drawn = {place: 1 + (1 / chance - 1) * missed / (seen or 1) for place, chance in had.items()}
    answered = sum(weight for place, weight in drawn.items() if labelled[place])
    scale = sum(drawn.values()) / answered if answered else 0
    weights = [
        (drawn.get(place, 0) * scale if draw and draw.rank else 1.0) if labelled[place] else 0.0
        for place, draw in enumerate(draws)
    ]
    agreed = sum(bool(draw and not draw.size and not done) for draw, done in zip(draws, labelled, strict=True))
    return Sample(weights, agreed, sum(not labelled[place] for place in drawn))
