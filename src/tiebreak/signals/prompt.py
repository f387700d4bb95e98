"""What sort of question it is. It is the same for every candidate, and says how to weigh the other evidence."""

from math import log1p

from tiebreak.signals.text import ReplySignal, Values
from tiebreak.signals.tokens import TokenisedQuestion


class Prompt(ReplySignal):
    name = "prompt"
    meanings = {
        "length": "the question's length",
        "numbers": "how many numbers the question gives",
        "options": "how many options the question has",
        "is_code": "whether the question shows code",
    }

    def read(self, asked: TokenisedQuestion) -> list[Values]:
        values = {
            "length": log1p(len(asked.question.text)),
            "numbers": log1p(len(asked.given)),
            "options": len(asked.options),
            "is_code": asked.question.context.verbatim,
        }
        return [values] * len(asked.distinct)
