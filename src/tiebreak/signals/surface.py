"""The look of a reply's text, read beside the question."""

import zlib
from math import log1p

from tiebreak.answers.answer import EXPLICIT
from tiebreak.signals.text import ReplySignal, Values
from tiebreak.signals.tokens import ENDING, TokenisedQuestion, TokenisedReply, share

_DOUBT = frozenset("however but wait actually mistake error incorrect sorry seems unfortunately recheck".split())
_GUESS = frozenset("closest nearest assume assuming assumption likely probably might guess typo reasonable".split())
_ROUGH = frozenset(["approximately", "approx", "about", "roughly", "round", "rounded", "rounding", "≈"])
_NEGATION = frozenset(["not", "cannot", "no", "none", "without", "impossible"])
_UNSURE = _DOUBT | _GUESS | _NEGATION


class Surface(ReplySignal):
    name = "surface"
    meanings = {
        "length": "its length",
        "lines": "its number of lines",
        "cut_off": "whether it is complete",
        "has_answer": "whether it gives a final answer",
        "is_explicit": "whether it marks its final answer",
        "after_answer": "how much it says after its answer",
        "ends_cleanly": "whether it ends cleanly",
        "compression": "how much it repeats itself",
        "variety": "the variety of its words",
        "numbers": "how many numbers it uses",
        "equals": "how many equations it writes",
        "number_variety": "how often it repeats a number",
        "doubt": "words of doubt",
        "guess": "words of guessing",
        "rough": "words of approximation",
        "negation": "words of negation",
        "late_doubt": "doubt near its conclusion",
        "given_used": "how many of the question's numbers it uses",
        "given_unused": "the question's numbers that it leaves unused",
        "words_used": "how many of the question's words it uses",
        "question_marks": "the questions that it asks",
        "draft_overlap": "how much of the draft it keeps",
    }

    def read(self, asked: TokenisedQuestion) -> list[Values]:
        return [_read(asked, reply) for reply in asked.distinct]


def _read(asked: TokenisedQuestion, read: TokenisedReply) -> Values:
    reply, answer, working = read.reply, read.answer, read.working
    text, counts, numbers = reply.content, working.counts, set(working.numbers)
    data = text[-4000:].encode(errors="replace")[-4000:]

    def tally(words: frozenset[str]) -> float:
        return log1p(sum(map(counts.__getitem__, words.intersection(counts))))

    values = {
        "length": log1p(len(text)),
        "lines": log1p(text.count("\n") + text.count("\\n")),
        "cut_off": not reply.is_complete,
        "has_answer": read.is_short or answer.kind == "calls",
        "is_explicit": answer.marker in EXPLICIT,
        "ends_cleanly": text.rstrip()[-1:] in '.!}`)]$*"',
        "compression": len(zlib.compress(data, 1, -10)) / (len(data) + 40),
        "variety": len(counts) / (len(working.tokens) + 1),
        "numbers": log1p(len(working.numbers)),
        "equals": log1p(counts["="]),
        "doubt": tally(_DOUBT),
        "guess": tally(_GUESS),
        "rough": tally(_ROUGH),
        "negation": tally(_NEGATION),
        "late_doubt": sum(map(_UNSURE.__contains__, working.tokens[-2 * ENDING :])),
        "given_used": share(asked.given, numbers),
        "given_unused": log1p(len(asked.given - numbers)),
        "words_used": share(asked.stem.words, working.words),
        "question_marks": log1p(counts["?"]),
    }
    if read.is_short:
        values["after_answer"] = log1p(max(0, len(reply.body) - answer.start - len(answer.text)))
    if numbers:
        values["number_variety"] = len(working.values) / len(working.numbers)
    if asked.draft:
        values["draft_overlap"] = share(asked.draft.words, working.words)
    return values
