"""A reply's final answer, with its type."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from tiebreak.answers.canonical import Context, answer_key
from tiebreak.answers.finding import find_answer

Kind = Literal["quantity", "formula", "options", "phrase", "json", "calls", "program", "prose", "none"]


@dataclass(frozen=True)
class Answer:
    kind: Kind
    key: str | None
    """Equal for equal answers. None for a refusal, an error or an empty reply."""
    text: str = ""
    """The answer as the reply wrote it."""
    stated: bool = False
    """The reply said that this is its answer, or is nothing else. Otherwise it was inferred."""
    marker: str | None = None
    """What marked it in the reply, if anything did."""
    start: int = 0
    """Where that marker begins in the reply's body."""
    number: float | None = None
    """A quantity's value."""


@dataclass(frozen=True)
class Extractor:
    """The user's own rule for what the answer is: a field of a JSON reply, or a function of its text."""

    field: str | None = None
    key: Callable[[str], Any] | None = None


def read_answer(body: str, calls: str, context: Context) -> Answer:
    if calls:
        return Answer("calls", f"\0{calls}", calls, stated=True)
    if (found := find_answer(body)) is None:
        return Answer("none", None)
    key = answer_key(found.text, context)
    fraction = re.fullmatch(r"(-?\d{1,30})(?:/(\d{1,30}))?", key)
    number = int(fraction[1]) / (int(fraction[2] or 1) or 1) if fraction else None
    kind: Kind = "options" if key in context.options else "phrase" if number is None else "quantity"
    return Answer(kind, key, found.text, found.marker != "conclusion", found.marker, found.start, number)
