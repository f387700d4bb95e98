"""The `draw` field, which says how the labelled rows of a partly labelled file were sampled.

It is priority sampling (Duffield, Lund and Thorup, 2007). Each row has a size, and a rank that is a uniform random
number over that size. Rows are labelled in order of rank. Wherever the labelling stops, a labelled row had the chance
min(1, size * the next rank) of being reached, and weighing each by its inverse gives unbiased totals.
"""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field, ValidationError

from tiebreak.errors import InputError
from tiebreak.records.record import Record, explain

FIELD = "draw"


class Draw(BaseModel):
    tiebreak_draw: Literal[1] = 1
    """The version of this format, under a name that tells it from a user's own `draw` column."""
    size: float = Field(ge=0, allow_inf_nan=False)
    """0 for a row whose answers all agree, which is never drawn."""
    rank: float = Field(ge=0, allow_inf_nan=False)
    """0 for a row that had its labels before the draw."""
    skipped: bool = False

    @classmethod
    def of(cls, record: Record) -> "Draw | None":
        field = record.extra(FIELD)
        if not isinstance(field, dict) or "tiebreak_draw" not in field:
            return None
        try:
            return cls.model_validate(field)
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
    return bool(record.candidates) and all(c.correct is not None or c.quality is not None for c in record.candidates)


def draw_sample(records: Sequence[Record]) -> Sample | None:
    """None for a file that `label` did not draw from."""
    draws = [Draw.of(record) for record in records]
    return weigh(draws, [is_labelled(record) for record in records]) if any(draws) else None


def weigh(draws: Sequence[Draw | None], labelled: Sequence[bool]) -> Sample:
    """A row with no draw came from elsewhere, and stands for itself."""
    pool = {place: draw for place, draw in enumerate(draws) if draw and draw.size and draw.rank}
    waiting = [draw.rank for place, draw in pool.items() if not labelled[place] and not draw.skipped]
    threshold = min(waiting, default=math.inf)
    drawn = {place: 1 / min(1, draw.size * threshold) for place, draw in pool.items() if draw.rank < threshold}
    answered = sum(weight for place, weight in drawn.items() if labelled[place])
    scale = sum(drawn.values()) / answered if answered else 0
    weights = [
        (drawn.get(place, 0) * scale if place in pool else 1.0) if has_labels else 0.0
        for place, has_labels in enumerate(labelled)
    ]
    agreed = sum(bool(draw and not draw.size and not done) for draw, done in zip(draws, labelled, strict=True))
    return Sample(weights, agreed, sum(not labelled[place] for place in drawn))
