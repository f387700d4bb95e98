"""The look of the final answer itself, and whether the working arrives at it. Nothing is computed or run."""

from itertools import pairwise
from math import log1p, nan

from tiebreak.signals.text import ReplySignal, Values
from tiebreak.signals.tokens import TOKEN, TokenisedQuestion, TokenisedReply, distance, share


class FinalAnswer(ReplySignal):
    name = "answer"
    meanings = {
        "is_number": "whether its answer is a number",
        "is_whole": "whether its answer is a whole number",
        "is_negative": "whether its answer is negative",
        "is_zero": "whether its answer is zero",
        "magnitude": "the size of its answer",
        "roundness": "how round its answer is",
        "digits": "its answer's significant digits",
        "length": "the length of its answer",
        "words": "the number of words in its answer",
        "in_question": "whether its answer is copied from the question",
        "from_question": "how much of its answer comes from the question",
        "mentions": "how often its working gives its answer",
        "first_mention": "how early its working gives its answer",
        "is_last": "whether its working ends on its answer",
        "from_last": "how far its working goes on past its answer",
        "is_result": "whether its answer is the result of an equation",
        "miss_by": "how near its working comes to its answer",
        "scale": "its answer's size beside the question's numbers",
        "last_is_whole": "whether its last result is a whole number",
        "ragged": "the ragged decimals in its working",
    }

    def read(self, asked: TokenisedQuestion) -> list[Values]:
        return [{**_form(asked, reply), **_support(asked, reply)} for reply in asked.distinct]


def _form(asked: TokenisedQuestion, read: TokenisedReply) -> Values:
    number, written = read.answer.number, read.written
    parts = {part for part in TOKEN.findall(written[:400].lower()) if part[0].isalnum()}
    values = {
        "is_number": number is not None,
        "length": log1p(len(written)),
        "words": log1p(written.count(" ")),
        "from_question": share(parts, asked.stem.counts.keys()),
    }
    if number is None:
        return values | {"in_question": len(written) > 1 and written in asked.question.text}
    return values | {
        "in_question": abs(number) in asked.given,
        "is_whole": float(number).is_integer(),
        "is_negative": number < 0,
        "is_zero": number == 0,
        "magnitude": log1p(abs(number)),
        "roundness": 2 if number % 10 == 0 else 1 if number % 5 == 0 else 0.5 if number % 2 == 0 else 0,
        "digits": len(f"{abs(number):.6g}".partition("e")[0].replace(".", "").strip("0")),
    }


def _support(asked: TokenisedQuestion, read: TokenisedReply) -> Values:
    working, text, size, written = read.working, read.working_text, read.size, read.written
    ragged = log1p(sum(len(token.partition(".")[2]) > 1 and token[-1] != "0" for token in working.values))
    if size is None:
        count = text.count(written) if written else 0
        return {
            "ragged": ragged,
            "mentions": log1p(count),
            "first_mention": text.find(written) / (len(text) + 1) if count else nan,
            "is_last": count > 0 and written in text[-len(written) - 60 :],
        }
    numbers = working.numbers
    places = [place for place, number in enumerate(numbers) if number == size]
    results = [working.values[b] for a, b in pairwise(working.tokens[-400:]) if a == "=" and b in working.values]
    return {
        "ragged": ragged,
        "mentions": log1p(len(places)),
        "first_mention": places[0] / len(numbers) if places else nan,
        "is_last": numbers[-1:] == [size],
        "from_last": log1p(len(numbers) - 1 - places[-1]) if places else nan,
        "is_result": (size in results) + (size in results[-1:]),
        "miss_by": min((distance(size, number) for number in numbers[-12:] if number != size), default=nan),
        "scale": log1p(size) - log1p(max(asked.given, default=0)),
        "last_is_whole": results[-1].is_integer() if results else nan,
    }
