"""In multiple choice, whether the working points to the chosen option rather than to another."""

from collections import Counter
from collections.abc import Container
from math import nan

from tiebreak.signals.text import ReplySignal, Values
from tiebreak.signals.tokens import ENDING, TokenisedQuestion, TokenisedReply, distance


class Options(ReplySignal):
    name = "options"
    meanings = {
        "place": "where its option stands in the list",
        "length": "its option's length beside the others",
        "typical": "how much its option resembles the others",
        "size": "whether its option is an extreme value",
        "in_ending": "whether its conclusion uses its option's words",
        "ending_lead": "whether its conclusion fits its option best",
        "in_working": "whether its working uses its option's words",
        "working_lead": "whether its working fits its option best",
        "nearest": "how near its last results come to its option",
        "reached": "how many options its working reaches",
    }

    def read(self, asked: TokenisedQuestion) -> list[Values]:
        if not asked.options:
            return [{}] * len(asked.distinct)
        choices = _Choices(asked)
        return [choices.read(reply) for reply in asked.distinct]


class _Choices:
    def __init__(self, asked: TokenisedQuestion) -> None:
        self._asked, options = asked, asked.options
        uses = Counter(token for option in options.values() for token in option.counts)
        # What tells an option from the others: the tokens that few of them share.
        self._marks = {
            letter: {
                token: 1 / uses[token] for token in option.counts if uses[token] < len(options) and token[0].isalnum()
            }
            for letter, option in options.items()
        }
        self._typical = {
            letter: sum(uses[token] - 1 for token in option.counts) / (len(option.counts) or 1) / len(options)
            for letter, option in options.items()
        }
        self._lengths = {letter: float(len(option.tokens)) for letter, option in options.items()}
        self._sizes = {letter: option.numbers[0] for letter, option in options.items() if option.numbers}

    def read(self, reply: TokenisedReply) -> Values:
        letter, working = reply.answer.key, reply.working
        if letter is None or reply.option is None:
            return {}
        ending, whole = self._fits(set(working.tokens[-ENDING:])), self._fits(working.counts)
        in_ending, in_working = ending.pop(letter), whole.pop(letter)
        late = [number for number in working.numbers[-8:] if number not in self._asked.given]
        return {
            "place": (ord(letter) - ord("A")) / len(self._marks),
            "length": _rank(self._lengths, letter),
            "typical": _rank(self._typical, letter),
            "size": abs(_rank(self._sizes, letter) - 0.5),
            "in_ending": in_ending,
            "ending_lead": in_ending - max(ending.values()),
            "in_working": in_working,
            "working_lead": in_working - max(whole.values()),
            "nearest": nan if reply.size is None else min((distance(reply.size, x) for x in late), default=nan),
            "reached": len(set(self._sizes.values()).intersection(working.numbers)),
        }

    def _fits(self, present: Container[str]) -> dict[str, float]:
        return {
            letter: sum([weight for token, weight in marks.items() if token in present]) / (sum(marks.values()) or 1)
            for letter, marks in self._marks.items()
        }


def _rank(values: dict[str, float], letter: str) -> float:
    if letter not in values:
        return nan
    return sum((other < values[letter]) + (other == values[letter]) / 2 for other in values.values()) / len(values)
