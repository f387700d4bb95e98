"""The outcome of grading one candidate."""

from typing import NamedTuple


class Verdict(NamedTuple):
    correct: bool | None
    """None means that it could not be graded, which is not the same as wrong."""
    note: str | None = None
    """Why, when the answer was not simply compared."""


NO_ANSWER = Verdict(False, "no final answer")
UNREAD = Verdict(None, "the final answer could not be read")
TIMED_OUT = Verdict(False, "timed out")
NO_GOLD = Verdict(None, "no gold answer")
BROKEN_GOLD = Verdict(None, "broken gold answer")
