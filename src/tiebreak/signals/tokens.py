"""A question's and its replies' words and numbers, found once for all the signals that read text."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Set
from itertools import compress, count
from typing import Any
from weakref import WeakValueDictionary
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from tiebreak.answers.answer import EXPLICIT
from tiebreak.answers.question import Question

TOKEN = re.compile(r" ?+([a-z]++[^\W\d]*+|[^\W\d]++|\d(?:[\d,]*\d)?+(?:\.\d+)?+|\S)")
"""A word, a number or a sign. The commonest letters are tried first, which is quicker."""
TERM_BUCKETS = 1 << 20
ENDING = 40
"""Tokens before the final answer that count as its conclusion."""


class Tokens:
    """A text's lower-case tokens, and its numbers in order."""

    def __init__(self, text: str) -> None:
        self.tokens = TOKEN.findall(text.lower().replace("\\n", " "))
        self.counts = Counter(self.tokens)
        self.values = {token: float(token.replace(",", "")[:30]) for token in self.counts if token[0].isdecimal()}
        self.places = list(compress(count(), map(self.values.__contains__, self.tokens))) if self.values else []
        """Where the numbers are among the tokens."""
        self.numbers = [self.values[self.tokens[place]] for place in self.places]
        self.words = {token for token in self.counts if len(token) > 2 and token not in self.values}


class TokenisedReply:
    def __init__(self, asked: "TokenisedQuestion", place: int) -> None:
        question = asked.question
        self.place, self.outcome = place, question.outcomes[place]
        self.reply, self.answer = reply, answer = question.replies[place], question.answers[place]
        self.is_short = (
            answer.is_short or answer.kind == "json" or (answer.kind != "none" and answer.marker in EXPLICIT)
        )
        """It has a final answer that is less than the whole reply's work."""
        start = reply.parts.start + answer.start
        self.working_text = reply.text[:start] if self.is_short and start > len(reply.text) // 2 else reply.content
        self.working = Tokens(self.working_text)
        """All that comes before a late final answer, and otherwise everything."""
        self.derived = set(self.working.numbers) - asked.given
        """Numbers in the working that the question did not give."""
        self.option = option = asked.options.get(answer.key or "")
        self.normal = " ".join(option.tokens) if option else (answer.key or "") * self.is_short
        """The final answer's key, or the text of the option that it names."""
        self.written = answer.text.strip("\"'`") if self.is_short and not option else self.normal
        self.size = abs(answer.number) if answer.number is not None else None
        """The final answer's size, if it is a number or an option that starts with one."""
        if option:
            self.size = option.numbers[0] if option.numbers else None


class TokenisedQuestion:
    def __init__(self, question: Question) -> None:
        self.question = question
        self.options = {letter: Tokens(text) for letter, text in question.context.options.items()}
        self.stem = Tokens(question.context.stem or question.text)
        self.given = set(self.stem.numbers)
        self.draft = Tokens(question.draft) if question.draft else None
        places: dict[tuple[str, bool], int] = {}
        self.distinct: list[TokenisedReply] = []
        """Each different reply, once."""
        self.places: list[int] = []
        """Where each candidate is in `distinct`."""
        for place, reply in enumerate(question.replies):
            self.places.append(places.setdefault((reply.content, reply.cut_off), len(places)))
            if len(places) > len(self.distinct):
                self.distinct.append(TokenisedReply(self, place))


_in_use: WeakValueDictionary[int, TokenisedQuestion] = WeakValueDictionary()


def tokenised(question: Question) -> TokenisedQuestion:
    """The work is done once for as long as anything holds its result."""
    return _in_use.get(id(question)) or _in_use.setdefault(id(question), TokenisedQuestion(question))


def hashed(terms: Iterable[str]) -> NDArray[np.int32]:
    """So that a saved selector holds no words from its training data."""
    return np.sort(np.fromiter(map(crc32, map(str.encode, terms)), np.int64) % TERM_BUCKETS).astype(np.int32)


def share(wanted: Set[Any], present: Set[Any]) -> float:
    return len(wanted & present) / len(wanted) if wanted else np.nan


def jaccard(one: Set[Any], other: Set[Any]) -> float:
    shared = len(one & other)
    return shared / (len(one) + len(other) - shared or 1)


def distance(a: float, b: float) -> float:
    """Between two sizes, on a log scale."""
    return math.log(1e-3 + abs(a - b) / (max(a, b) or 1))
