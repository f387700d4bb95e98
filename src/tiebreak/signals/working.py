"""How a reply's working hangs together: where its numbers come from, and where they go. Nothing is recomputed."""

from itertools import pairwise
from math import log1p

from tiebreak.signals.text import ReplySignal, Values
from tiebreak.signals.tokens import TokenisedQuestion, TokenisedReply, distance, jaccard, share

_GIVES = frozenset(["=", "≈", "is", "get", "gives", "approx", "be", "are"])
_SIGNS = frozenset(["$", "\\", "-", "(", "{"])
_OPERATORS = frozenset(["+", "-", "*", "/", "×", "÷", "times", "cdot", "frac", "^"])
_LEAPS = frozenset(
    """solving simplifying simplifies calculator calculating calculations checking testing trial known
inspection clearly obviously pattern shown numerical estimate complex complicated""".split()
)
_CHECKS = frozenset("verify check confirm confirms indeed satisfies matches consistent".split())
QUESTION_ENDING = 200


class Working(ReplySignal):
    name = "working"
    meanings = {
        "unexplained": "numbers that come from nowhere",
        "dangling": "results that it never uses",
        "steps": "how many results it works out",
        "operators": "how much arithmetic it shows",
        "answer_unexplained": "whether its answer comes from nowhere",
        "leaps": "words that skip a step",
        "checks": "words that check a result",
        "loops": "passages that it repeats",
        "new_words": "how many of its words are not in the question",
        "answers_given": "how often it speaks of the answer",
        "answer_is_small": "whether its answer is 0, 1 or 2",
        "answer_copied": "how much of its answer's spelling is in the question",
        "answer_beside_question": "its answer's length beside the question's last line",
        "option_in_question": "how many of its option's words are in the question",
        "option_is_closest": "whether its option is the closest to its last result",
        "option_named": "how often its working names its option",
        "others_named": "how many other options its working names",
    }

    def read(self, asked: TokenisedQuestion) -> list[Values]:
        ending = asked.question.context.stem[-QUESTION_ENDING:]
        return [{**_trail(asked, reply), **_answer(reply, ending), **_option(asked, reply)} for reply in asked.distinct]


def _trail(asked: TokenisedQuestion, reply: TokenisedReply) -> Values:
    working = reply.working
    tokens, counts, values = working.tokens, working.counts, working.values
    results, others = set[float](), set[float]()
    for place, number in zip(working.places, working.numbers, strict=True):
        if number not in results and number not in others:
            while place and tokens[place - 1] in _SIGNS:
                place -= 1
            (results if place and tokens[place - 1] in _GIVES else others).add(number)
    unexplained = {number for number in others - asked.given if number > 12 or not number.is_integer()}
    used_once = {number for token, number in values.items() if counts[token] == 1}
    tail = tokens[-300:]
    runs = list(zip(tail, tail[1:], tail[2:], tail[3:], strict=False))
    found = {
        "unexplained": log1p(len(unexplained)),
        "dangling": log1p(len((results & used_once) - {reply.size})),
        "steps": log1p(len(results - asked.given)),
        "operators": log1p(sum(map(counts.__getitem__, _OPERATORS.intersection(counts)))),
        "leaps": log1p(len(_LEAPS.intersection(counts))),
        "checks": log1p(len(_CHECKS.intersection(counts))),
        "loops": 1 - len(set(runs)) / len(runs) if runs else 0,
        "new_words": 1 - share(working.words, asked.stem.words),
        "answers_given": log1p(counts["answer"]),
    }
    if reply.size is not None:
        found |= {"answer_unexplained": reply.size not in results, "answer_is_small": reply.size in (0, 1, 2)}
    return found


def _answer(reply: TokenisedReply, ending: str) -> Values:
    written = reply.written[:QUESTION_ENDING]
    if reply.option or not written:
        return {}
    return {
        "answer_copied": share(set(pairwise(written)), set(pairwise(ending))),
        "answer_beside_question": log1p(len(written)) - log1p(len(max(ending.splitlines()[-2:] or [""], key=len))),
    }


def _option(asked: TokenisedQuestion, reply: TokenisedReply) -> Values:
    if reply.option is None:
        return {}
    text = reply.working_text
    named = {letter: text.count(f"({letter})") + text.count(f"ption {letter}") for letter in asked.options}
    found = {
        "option_in_question": jaccard(reply.option.words, asked.stem.words),
        "option_named": log1p(named.pop(reply.answer.key or "")),
        "others_named": sum(map(bool, named.values())) / len(asked.options),
    }
    sizes = {option.numbers[0] for option in asked.options.values() if option.numbers}
    worked = [number for number in reply.working.numbers if number not in sizes and number not in asked.given]
    if reply.size is not None and worked:
        found["option_is_closest"] = reply.size == min(sorted(sizes), key=lambda size: distance(size, worked[-1]))
    return found
