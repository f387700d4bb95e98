"""What can be known of lineages without labels."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import BaseModel

from tiebreak.evaluation.remarks import remarks_on
from tiebreak.evaluation.results import Remark
from tiebreak.learning.corpus import Corpus

GAINS = (0.1, 0.05, 0.02)
DECISIVE = 0.3
"""The assumed share of disagreements on which exactly one of a selector and the best lineage is right."""
Z_POWER = 1.96 + 0.84
"""Standard errors that a gain must span for a 5% test to find it four times in five."""


class LabelsNeeded(BaseModel):
    gain: float
    """In accuracy, over the whole file."""
    labels: int
    """Questions whose answers differ."""


class Survey(BaseModel):
    verdict: Literal["unlabelled"] = "unlabelled"
    next_command: str = ""
    questions: int
    left_out: dict[str, int]
    answers_differ: int
    order: list[str]
    """The lineages by estimated strength."""
    differ: dict[str, dict[str, float]]
    """The share of questions on which two lineages give different final answers."""
    labels_needed: list[LabelsNeeded]
    notes: list[str]
    remarks: list[Remark]


def survey(corpus: Corpus, order: Sequence[str]) -> Survey:
    """Every row of the corpus has every lineage."""
    outcomes = [row.question.outcomes for row in corpus.rows]
    answers = np.array(
        [[said.index(said[row.first(name)]) for name in order] for row, said in zip(corpus.rows, outcomes, strict=True)]
    )
    differing = sum(len(set(said)) > 1 for said in outcomes)
    return Survey(
        questions=len(outcomes),
        left_out=dict(corpus.left_out),
        answers_differ=differing,
        order=list(order),
        differ={
            name: dict(zip(order, (answers != answers[:, [place]]).mean(0).tolist(), strict=True))
            for place, name in enumerate(order)
        },
        labels_needed=labels_needed(differing / len(outcomes)),
        notes=list(corpus.notes),
        remarks=remarks_on(corpus),
    )


def labels_needed(differing: float) -> list[LabelsNeeded]:
    """The usual sample size for a paired test, where `differing` is the share of questions that can show a gain."""
    effects = {gain: gain / differing for gain in GAINS if gain <= DECISIVE * differing}
    return [
        LabelsNeeded(gain=gain, labels=10 * math.ceil(Z_POWER**2 * (DECISIVE - effect**2) / effect**2 / 10))
        for gain, effect in effects.items()
    ]
