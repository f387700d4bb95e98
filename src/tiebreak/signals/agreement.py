"""How each candidate stands beside another: on the final answer, and on the way to it."""

import math
from functools import lru_cache

from tiebreak.signals.text import Comparison, PairSignal, Values
from tiebreak.signals.tokens import TokenisedQuestion, TokenisedReply, jaccard


class Agreement(PairSignal):
    name = "agreement"
    meanings = {
        "same_answer": "other replies that give the same answer",
        "same_words": "the words that it shares with other replies",
        "same_numbers": "the intermediate results that it shares with other replies",
        "numbers_confirmed": "how many of its intermediate results other replies also get",
        "like_spelling": "other answers that are spelt almost the same",
        "near_value": "other answers of almost the same size",
        "reached_by": "other replies whose working passes through its answer",
        "reaches": "whether its working passes through another reply's answer",
    }

    def comparison(self, asked: TokenisedQuestion) -> Comparison:
        return _beside


def _beside(one: TokenisedReply, other: TokenisedReply) -> Values:
    same, shared = one.outcome == other.outcome, len(one.derived & other.derived)
    rivals = not same and one.is_short and other.is_short
    return {
        "same_answer": same,
        "same_words": jaccard(one.working.words, other.working.words),
        "same_numbers": shared / (len(one.derived) + len(other.derived) - shared + 1),
        "numbers_confirmed": shared / (len(one.derived) + 1),
        "like_spelling": rivals and jaccard(_trigrams(one.normal[:200]), _trigrams(other.normal[:200])),
        "near_value": rivals and _nearness(one.size, other.size),
        "reached_by": not same and _reaches(other, one),
        "reaches": not same and _reaches(one, other),
    }


@lru_cache(maxsize=2048)
def _trigrams(text: str) -> frozenset[str]:
    padded = f"^{text}$"
    return frozenset(padded[start : start + 3] for start in range(len(padded) - 2))


def _nearness(a: float | None, b: float | None) -> float:
    return 0 if a is None or b is None else math.exp(-8 * abs(a - b) / (max(a, b) or 1))


def _reaches(worker: TokenisedReply, other: TokenisedReply) -> bool:
    """One candidate passes through the other's final answer on the way to its own."""
    if other.size is not None:
        return other.size in worker.derived
    return len(other.written) > 2 and other.written in worker.working_text
