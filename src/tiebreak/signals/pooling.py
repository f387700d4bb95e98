"""The critic's reading: an encoder's token states, pooled over each part of a reply and matched between parts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tiebreak.answers.question import Question
from tiebreak.signals.table import Floats
from tiebreak.signals.tokens import tokenised

ENDING, CLOSING = 24, 64
"""Tokens at the end of the working: its last result, and its last step or two."""
MOST_MATCHED = 1024
"""Tokens from the end of each part that are matched, which keeps the time linear. The means cover every token."""
POOLED = ("working", "ending", "statement", "answer")
MATCHED = (
    *(("answer", other) for other in ("working", "ending", "closing", "opening", "prompt", "draft")),
    *(("ending", other) for other in ("prompt", "opening", "answer")),
    *(("working", other) for other in ("prompt", "draft")),
    *((other, "working") for other in ("prompt", "draft")),
    ("second_half", "first_half"),
)
QUANTILES = (0, 0.1, 0.25, 0.5, 0.75, 1)
SHARPNESS = 10
"""Of the soft maximum, which also rises with the number of good matches."""
STATISTICS = (*(f"q{round(100 * share)}" for share in QUANTILES), "mean", "soft")
MATCH_COLUMNS = tuple(f"{one}_in_{other}_{name}" for one, other in MATCHED for name in STATISTICS)


class Parts(NamedTuple):
    """All that the encoder reads of one candidate, in this order."""

    prompt: str
    draft: str
    working: str
    statement: str
    """The rest of the reply, from where it starts to give its final answer."""
    answer: str
    """That answer again, with an option's text in place of its letter."""


def parts_of(question: Question) -> list[Parts]:
    asked, parts = tokenised(question), []
    for read in asked.distinct:
        working, answer = read.working_text, read.answer
        spelled = question.context.options.get(answer.key or "") or answer.text * read.is_short
        parts.append(Parts(question.text, question.draft or "", working, read.reply.content[len(working) :], spelled))
    return [parts[place] for place in asked.places]


def pooled(states: Sequence[Floats]) -> Floats:
    """`MATCH_COLUMNS`, then a mean for each of `POOLED`, from each part's unit vectors. NaN where a part is empty."""
    parts = dict(zip(Parts._fields, states, strict=True))
    working = parts["working"]
    parts |= {"ending": working[-ENDING:], "closing": working[-CLOSING:], "opening": working[:-ENDING]}
    parts |= {"first_half": working[: len(working) // 2], "second_half": working[len(working) // 2 :]}
    matches = [_match(parts[one][-MOST_MATCHED:], parts[other][-MOST_MATCHED:]) for one, other in MATCHED]
    means = [parts[name].mean(0) if len(parts[name]) else np.full(working.shape[1], np.nan) for name in POOLED]
    return np.concatenate([*matches, *means], dtype=np.float32)


def _match(one: Floats, other: Floats) -> list[float]:
    """Late interaction: how near each token of one part comes to any token of the other."""
    if not len(one) or not len(other):
        return [np.nan] * len(STATISTICS)
    cosines = one @ other.T
    nearest = np.sort(cosines.max(1))
    quantiles = np.interp(np.multiply(QUANTILES, len(one) - 1), np.arange(len(one)), nearest)
    return [*quantiles, nearest.mean(), np.log(np.exp(SHARPNESS * cosines).sum(1)).mean() / SHARPNESS]
