"""Verdicts that a model writes: asking for them, and reading them from its own words."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tiebreak.answers.parts import visible
from tiebreak.answers.question import CUT_OFF
from tiebreak.errors import ModelError
from tiebreak.models.cache import Cache
from tiebreak.models.protocol import Completion, Decoding, Failure, Model

UNREADABLE = Failure("error", "the judge's reply holds no verdict")
UNFINISHED = Failure("error", "the judge's reply was cut off before its verdict")
FIRST_REPLIES = 16
"""If none of this many holds a verdict, the rest are not paid for."""
MEANS_CORRECT = dict.fromkeys(("correct", "yes", "true"), True) | dict.fromkeys(
    ("incorrect", "wrong", "no", "false"), False
)

# One word that is a line, a sentence or a labelled verdict. In quotation marks it may be the candidate's.
_CLOSING_WORD = re.compile(r"(?:^|\n|[.!] |\b(?:verdict|grade|answer)[*_]*(?::| is))[ *_#`\[]*(\w+)[*_`\].!]*\Z", re.I)
_LONE_LETTER = re.compile(r"(?<![A-Za-z0-9])(?<![A-Za-z0-9][_-])[AB](?![A-Za-z0-9]|['’-][A-Za-z])")
# "A = B", "neither A nor B", "A is better than B": the last letter is named, not chosen.
_IN_PASSING = re.compile(
    r"(?:\b[ABN][ *_)\]]*(?:[=/<>≈]+|\b(?:n?or|and|vs\.?|versus))|\b(?:than|over|not))[ *_(\[]*"
    r"(?:(?:[Aa]nswer|[Rr]esponse)[ *_(\[]+)?\Z"
)
_QUOTATION = re.compile(r'"[^"\n]{1,400}"|“[^“”\n]{1,400}”|`[^`\n]{1,400}`|(?<!\w)\'[^\'\n]{1,400}\'|^>.*', re.M)
MOST_QUOTATIONS = 50
"""Only the last ones are looked for in the candidates, which bounds the work on a hostile reply."""


class Request(NamedTuple):
    text: str
    candidates: tuple[str, ...]
    """The texts within it that are being judged."""
    right: str = "A"
    """The letter that stands for a correct answer, if it asks about one."""


def closing_word(reply: str) -> str | None:
    word = _CLOSING_WORD.search(reply.strip()[-200:])
    return word[1].lower() if word else None


def last_letter(reply: str) -> str | None:
    """The last lone A or B."""
    if not (letters := list(_LONE_LETTER.finditer(reply))):
        return None
    last = letters[-1]
    return None if _IN_PASSING.search(reply[max(0, last.start() - 40) : last.start()]) else last[0]


def own_words(reply: str, candidates: Sequence[str]) -> str:
    """A judge's reply, less what it repeats or quotes of the candidates. One word alone is no quotation."""
    for candidate in sorted(candidates, key=len, reverse=True):
        text, words = candidate.strip(), len(candidate.split())
        if 1 < words <= 4 and last_letter(text) and reply.rstrip().endswith(text):
            return ""  # As in "Answer: B", it could be the judge's verdict or the candidate's text.
        reply = reply.replace(text, " … ") if words > 1 else reply
    for quotation in list(_QUOTATION.finditer(reply))[: -MOST_QUOTATIONS - 1 : -1]:
        quoted = quotation[0].strip("\"“”`'>., ")
        if len(quoted.split()) > 1 and any(quoted in candidate for candidate in candidates):
            reply = f"{reply[: quotation.start()]} … {reply[quotation.end() :]}"
    return reply


@dataclass
class Writer:
    """Asks a model for written verdicts. `read` gives the letter that a reply to a request stands for, if any."""

    model: Model
    read: Callable[[str, Request], str | None]
    has_given_one: bool = False

    def letters(self, scope: str, requests: Sequence[Request], cache: Cache) -> list[str | Failure]:
        results = cache.remember(scope, requests, self._fresh, self.model) if requests else []
        return [result if isinstance(result, Failure) else result.decode() for result in results]

    def _fresh(self, requests: list[Request]) -> list[bytes | Failure]:
        if self.has_given_one or len(requests) <= FIRST_REPLIES:
            return self.ask(requests)
        first = self.ask(requests[:FIRST_REPLIES])
        if all(result in (UNREADABLE, UNFINISHED) for result in first):
            raise ModelError(
                f"{self.model.name} cannot judge: none of its first {FIRST_REPLIES} replies ends with a verdict"
            )
        return first + self.ask(requests[FIRST_REPLIES:])

    def ask(self, requests: Sequence[Request], max_tokens: int | None = None) -> list[bytes | Failure]:
        from tiebreak.models.remote.logprobs import defused

        chats = [[{"role": "user", "content": defused(request.text)}] for request in requests]
        replies = self.model.generate(chats, Decoding(max_tokens=max_tokens, thinking="auto"), [0] * len(chats))
        results = [self._letter(reply, request) for reply, request in zip(replies, requests, strict=True)]
        self.has_given_one |= any(isinstance(result, bytes) for result in results)
        return results

    def _letter(self, reply: Completion | Failure, request: Request) -> bytes | Failure:
        if isinstance(reply, Failure):
            return reply
        if (reply.finish_reason or "").lower() in CUT_OFF:
            return UNFINISHED
        # A quoted end of thinking must go first, or it would hide what the judge wrote before it.
        words = visible(own_words(reply.text.replace("\u200b", ""), request.candidates))
        return letter.encode() if (letter := self.read(words, request)) else UNREADABLE
