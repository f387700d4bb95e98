"""Whether other replies contain this answer, or the names and figures that it rests on."""

import re
from collections.abc import Set

from tiebreak.signals.text import Comparison, PairSignal, Values
from tiebreak.signals.tokens import TokenisedQuestion, TokenisedReply

OPENING = 300
"""Characters. Prose that answers a question mostly does so at its start."""
Claimed = dict[int, tuple[set[str], set[str]]]
_WORD = re.compile(r"[^\W\d]{3,}|\d+")


class Containment(PairSignal):
    name = "containment"
    meanings = {
        "contained": "other replies that give its answer in their prose",
        "contains": "whether its prose gives another reply's answer",
        "claims_confirmed": "how many of its new words other replies also use",
        "claims_covered": "how many of the other replies' new words it uses",
        "names_confirmed": "how many of its names and figures other replies also give",
        "names_covered": "how many of the other replies' names and figures it gives",
        "shares_a_name": "other replies that give one of its names or figures",
    }

    def comparison(self, asked: TokenisedQuestion) -> Comparison | None:
        if not any(reply.answer.kind in ("prose", "phrase") for reply in asked.distinct):
            return None
        claimed = {reply.place: _claims(asked, reply) for reply in asked.distinct}
        return lambda one, other: _beside(asked, claimed, one, other) if _are_texts(one, other) else {}


def _are_texts(*replies: TokenisedReply) -> bool:
    kinds = {reply.answer.kind for reply in replies}
    return bool(kinds & {"prose", "phrase"}) and kinds <= {"prose", "phrase", "quantity", "formula", "options"}


def _beside(asked: TokenisedQuestion, claimed: Claimed, one: TokenisedReply, other: TokenisedReply) -> Values:
    differ, question = one.outcome != other.outcome, asked.question
    (claims, names), (their_claims, their_names) = claimed[one.place], claimed[other.place]
    return {
        "contained": differ and question.backs(other.place, one.place),
        "contains": differ and question.backs(one.place, other.place),
        "claims_confirmed": _found(claims, other, their_claims),
        "claims_covered": _found(their_claims, one, claims),
        "names_confirmed": _found(names, other, their_claims),
        "names_covered": _found(their_names, one, claims),
        "shares_a_name": not names.isdisjoint(their_names),
    }


def _claims(asked: TokenisedQuestion, reply: TokenisedReply) -> tuple[set[str], set[str]]:
    """The words of its answer that the question does not have, and those of them that are names or figures."""
    short = reply.is_short
    words = _WORD.findall(reply.written[:OPENING] if short else reply.answer.text[:OPENING])
    new = [word for word in words if word.lower() not in asked.stem.counts]
    names = [word for word in new if short or (not word.islower() and (word is not words[0] or len(words) < 8))]
    return {word.lower() for word in new}, {word.lower() for word in names}


def _found(words: Set[str], reply: TokenisedReply, own: Set[str]) -> float:
    counts = reply.working.counts
    return sum(word in counts or word in own for word in words) / (len(words) or 1)
