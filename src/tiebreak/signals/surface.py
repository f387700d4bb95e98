"""What one answer's text shows about it, read beside the question. Nothing in it is computed or run."""

import math
import re
import zlib
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

from tiebreak.answers.answer import Answer
from tiebreak.answers.question import Question, Reply

NAN = math.nan
_TOKEN = re.compile(r"\d[\d,]*\d(?:\.\d+)?|\d(?:\.\d+)?|[^\W\d]+|\S")
_FRACTION = re.compile(r"(-?\d{1,30})(?:/(\d{1,30}))?")
_DOUBT = frozenset("however but wait actually mistake error incorrect sorry seems unfortunately recheck".split())
_GUESS = frozenset("closest nearest assume assuming assumption likely probably might guess typo reasonable".split())
_ROUGH = frozenset(["approximately", "approx", "about", "roughly", "round", "rounded", "rounding", "≈"])
_NEGATION = frozenset(["not", "cannot", "no", "none", "without", "impossible"])
ENDING = 40
"""Tokens before the final answer that count as its conclusion."""


class Words:
    """A text's lower-case tokens, and its numbers in order."""

    def __init__(self, text: str) -> None:
        self.tokens = _TOKEN.findall(text.lower().replace("\\n", " "))
        self.counts = Counter(self.tokens)
        self.values = {token: float(token.replace(",", "")[:30]) for token in self.counts if token[0].isdecimal()}
        self.numbers = [self.values[token] for token in self.tokens if token in self.values]
        self.words = {token for token in self.counts if len(token) > 2 and token not in self.values}


class Asked:
    """The parts of a question that its answers are compared with."""

    def __init__(self, question: Question) -> None:
        self.text = question.text
        self.options = {letter: Words(text) for letter, text in question.context.options.items()}
        stem = self.text
        if self.options:
            stem = stem[
                : max(0, stem.rfind(question.context.options["A"], 0, stem.rfind(question.context.options["B"])))
            ]
        self.stem = Words(stem or self.text)
        self.given = set(self.stem.numbers)
        self.draft = Words(question.draft) if question.draft else None
        self.is_code = question.context.verbatim
        # What tells an option from the others: the tokens that few of them share.
        spread = Counter(token for option in self.options.values() for token in option.counts)
        self.marks = {
            letter: {
                token: 1 / spread[token]
                for token in option.counts
                if spread[token] < len(self.options) and token[0].isalnum()
            }
            for letter, option in self.options.items()
        }
        self.typical = {
            letter: sum(spread[token] - 1 for token in option.counts) / (len(option.counts) or 1) / len(self.options)
            for letter, option in self.options.items()
        }


@dataclass
class Reading:
    features: list[float]
    """In the order of `SURFACE`."""
    terms: set[str]
    """Words and word pairs, for the wording model."""
    words: set[str]
    derived: set[float]
    """Numbers in the working that the question did not give."""
    value: float | None
    """The final answer's size, if it is a number or an option that starts with one."""
    spelling: set[str]
    """Runs of three characters of the final answer."""
    working: str
    stated: str


SURFACE = """length lines cut_off has_answer is_explicit after_answer ends_cleanly compression variety
numbers equals number_variety doubt guess rough negation late_doubt given_used given_unused
words_used question_marks draft_overlap is_number is_whole is_negative is_zero magnitude
roundness digits answer_length answer_words answer_in_question answer_from_question mentions
first_mention is_last_number from_last is_result miss_by scale last_is_whole ragged
option_place option_length option_typical option_size option_in_ending option_lead
option_in_working option_working_lead option_nearest options_reached question_length
question_numbers options is_code""".split()


def read_answer(asked: Asked, answer: Reply, read: Answer) -> Reading:
    shown, final, key = answer.body, read if read.marker else None, read.key
    offset = len(answer.text) - len(shown)
    is_late = final is not None and final.start + offset > len(answer.text) // 2
    working_text = answer.text[: offset + final.start] if final and is_late else answer.content
    working = Words(working_text)
    tokens, counts, numbers = working.tokens, working.counts, working.numbers
    ending = tokens[-ENDING:]
    option = asked.options.get(key or "")
    stated = " ".join(option.tokens) if option else key or ""
    fraction = _FRACTION.fullmatch(key or "")
    signed = int(fraction[1]) / (int(fraction[2] or 1) or 1) if fraction else None
    value = abs(signed) if signed is not None else option.numbers[0] if option and option.numbers else None
    derived = set(numbers) - asked.given
    data = answer.content.encode(errors="replace")[-4000:]
    spelt = stated if option or not final else final.text.strip("\"'`")

    def tally(group: frozenset[str]) -> float:
        return math.log1p(sum(counts[word] for word in group if word in counts))

    features = [
        math.log1p(len(answer.content)),
        math.log1p(answer.content.count("\n") + answer.content.count("\\n")),
        not answer.is_complete,
        key is not None,
        final is not None and final.marker in ("field", "box", "tag"),
        math.log1p(max(0, len(shown) - final.start - len(final.text))) if final else NAN,
        answer.content.rstrip()[-1:] in '.!}`)]$*"',
        len(zlib.compress(data, 1, -10)) / (len(data) + 40),
        len(counts) / (len(tokens) + 1),
        math.log1p(len(numbers)),
        math.log1p(counts["="]),
        len(working.values) / len(numbers) if numbers else NAN,
        tally(_DOUBT),
        tally(_GUESS),
        tally(_ROUGH),
        tally(_NEGATION),
        sum(token in _DOUBT or token in _GUESS or token in _NEGATION for token in tokens[-2 * ENDING :]),
        _share(asked.given, set(numbers)),
        math.log1p(len(asked.given.difference(numbers))),
        _share(asked.stem.words, working.words),
        math.log1p(counts["?"]),
        _share(asked.draft.words, working.words) if asked.draft else NAN,
        *_form(asked, signed, spelt),
        *_support(asked, working, working_text, value, spelt),
        *_option(asked, key, working, set(ending)),
        math.log1p(len(asked.text)),
        math.log1p(len(asked.given)),
        len(asked.options),
        asked.is_code,
    ]
    shapes = ["0" if token in working.values else token for token in ending]
    terms = {*(counts.keys() - working.values.keys()), *(f"{a} {b}" for a, b in pairwise(shapes))}
    terms.update(f"={token}" for token in _TOKEN.findall(stated[:80]))
    padded = f"^{stated[:200]}$"
    spelling = {padded[start : start + 3] for start in range(len(padded) - 2)}
    return Reading(features, terms, working.words, derived, value, spelling, working_text, spelt)


def _share(wanted: set[str] | set[float], present: set[str] | set[float]) -> float:
    return len(wanted & present) / len(wanted) if wanted else NAN


def _form(asked: Asked, number: float | None, spelt: str) -> list[float]:
    """The look of the final answer itself."""
    parts = set(_TOKEN.findall(spelt.lower()[:400]))
    rest = [
        math.log1p(len(spelt)),
        math.log1p(spelt.count(" ")),
        abs(number) in asked.given if number is not None else len(spelt) > 1 and spelt in asked.text,
        _share({part for part in parts if part[0].isalnum()}, set(asked.stem.counts)),
    ]
    if number is None:
        return [False, NAN, NAN, NAN, NAN, NAN, NAN, *rest]
    digits = f"{abs(number):.6g}".partition("e")[0].replace(".", "").lstrip("0")
    roundness = 2 if number % 10 == 0 else 1 if number % 5 == 0 else 0.5 if number % 2 == 0 else 0
    return [
        True,
        number.is_integer(),
        number < 0,
        number == 0,
        math.log1p(abs(number)),
        roundness,
        len(digits.rstrip("0")),
        *rest,
    ]


def _support(asked: Asked, working: Words, text: str, value: float | None, spelt: str) -> list[float]:
    """Whether the working arrives at the final answer, or the answer comes from nowhere."""
    numbers = working.numbers
    ragged = math.log1p(sum(len(token.partition(".")[2]) > 1 and token[-1] != "0" for token in working.values))
    if value is None:
        count = text.count(spelt) if spelt else 0
        first = text.find(spelt) / (len(text) + 1) if count else NAN
        near_end = count > 0 and spelt in text[-len(spelt) - 60 :]
        return [math.log1p(count), first, near_end, NAN, NAN, NAN, NAN, NAN, ragged]
    places = [place for place, number in enumerate(numbers) if number == value]
    results = [working.values[b] for a, b in pairwise(working.tokens[-400:]) if a == "=" and b in working.values]
    others = [number for number in numbers[-12:] if number != value]
    largest = max(asked.given, default=0)
    return [
        math.log1p(len(places)),
        places[0] / len(numbers) if places else NAN,
        bool(numbers) and numbers[-1] == value,
        math.log1p(len(numbers) - 1 - places[-1]) if places else NAN,
        (value in results) + (value in results[-1:]),
        min((_distance(value, number) for number in others), default=NAN),
        math.log1p(value) - math.log1p(largest),
        results[-1].is_integer() if results else NAN,
        ragged,
    ]


def _distance(a: float, b: float) -> float:
    return math.log(1e-3 + abs(a - b) / (max(a, b) or 1))


def _option(asked: Asked, key: str | None, working: Words, ending: set[str]) -> list[float]:
    """Whether the working points to the chosen option rather than to another."""
    if key is None or key not in asked.options:
        return [NAN] * 10
    chosen = asked.options[key]

    def lead(present: set[str] | Counter[str]) -> tuple[float, float]:
        found = {
            letter: sum(weight for token, weight in marks.items() if token in present) / (sum(marks.values()) or 1)
            for letter, marks in asked.marks.items()
        }
        own = found.pop(key)
        return own, own - max(found.values())

    def standing(values: dict[str, float]) -> float:
        if key not in values:
            return NAN
        return sum((other < values[key]) + (other == values[key]) / 2 for other in values.values()) / len(values)

    sizes = {letter: option.numbers[0] for letter, option in asked.options.items() if option.numbers}
    late = [number for number in working.numbers[-8:] if number not in asked.given]
    nearest = min((_distance(chosen.numbers[0], number) for number in late), default=NAN) if chosen.numbers else NAN
    return [
        (ord(key) - ord("A")) / len(asked.options),
        standing({letter: len(option.tokens) for letter, option in asked.options.items()}),
        standing(asked.typical),
        abs(standing(sizes) - 0.5),
        *lead(ending),
        *lead(working.counts),
        nearest,
        len(set(sizes.values()).intersection(working.numbers)),
    ]
