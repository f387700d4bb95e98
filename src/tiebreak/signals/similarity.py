"""How alike two answers are, by the measure of their type: texts, programs, JSON values or tool calls."""

from functools import lru_cache

from tiebreak.answers import similarity
from tiebreak.answers.code import program_coverage
from tiebreak.signals.text import Comparison, PairSignal, Values
from tiebreak.signals.tokens import TokenisedQuestion, TokenisedReply

LONGEST_SPELT = 800
"""The characters of a text that are compared by their runs."""


class Similarity(PairSignal):
    name = "similarity"
    meanings = {
        "answers": "how like the other answers it is",
        "programs": "how like the other programs it is",
        "program_coverage": "how much of the other programs it holds",
        "text_coverage": "how much of the other texts it holds",
        "text_confirmed": "how much of its text the others hold",
    }

    def comparison(self, asked: TokenisedQuestion) -> Comparison:
        return _beside


def _beside(one: TokenisedReply, other: TokenisedReply) -> Values:
    ours, theirs = one.answer, other.answer
    if ours.kind == theirs.kind == "program":
        return {"programs": similarity(ours, theirs), "program_coverage": program_coverage(ours.text, theirs.text)}
    if "prose" in (ours.kind, theirs.kind) and ours.key and theirs.key:
        own, others = _runs(ours.text[:LONGEST_SPELT]), _runs(theirs.text[:LONGEST_SPELT])
        shared = len(own & others)
        return {"text_coverage": shared / (len(others) or 1), "text_confirmed": shared / (len(own) or 1)}
    return {"answers": 1.0 if one.outcome == other.outcome else similarity(ours, theirs)}


@lru_cache(maxsize=1024)
def _runs(text: str) -> frozenset[str]:
    """Runs of characters need no spaces between words, so they serve any language."""
    text = f" {' '.join(text.casefold().split())} "
    return frozenset([text[start : start + 4] for start in range(len(text) - 3)])
