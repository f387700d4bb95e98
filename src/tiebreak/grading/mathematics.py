"""The `math` assessor. Plain numbers are compared exactly, here; formulas go to SymPy."""

import re
from fractions import Fraction
from functools import cache
from typing import Any

from tiebreak.answers import Answer, Context
from tiebreak.answers.answer import EXPLICIT
from tiebreak.answers.inference import closing_sentences
from tiebreak.answers.languages import Vocabulary, vocabulary
from tiebreak.answers.markup import plain
from tiebreak.answers.phrases import gives
from tiebreak.answers.quantities import Quantity
from tiebreak.answers.sentences import value_in
from tiebreak.answers.values import is_same, read_value
from tiebreak.grading.gold import gold_answer
from tiebreak.grading.text import assess_text
from tiebreak.grading.verdict import BROKEN_GOLD, NO_ANSWER, UNREAD, Verdict
from tiebreak.grading.worker import SymbolicChecker

# Years, scores, versions, telephone numbers and model names, which SymPy would subtract or multiply.
_NAME_OR_CODE = re.compile(
    r"\d+(?:[-:]\d+)+|\d+(?:[./]\d+){2,}|[A-Z][A-Za-z]*[-/ ]?\d[\w-]*|[A-Z]+[-/][A-Z]+|\d+s|0\d+"
)
_ROOT = re.compile(r"(?:\\?sqrt|√) ?(?:\(((?:[^()]|\((?:[^()]|\([^()]*\))*\))*)\)|(\d+|[a-z]\b))")
_YEAR = re.compile(r"\b(?:1\d|20)\d\d\b")
_BASE = re.compile(r"([\dA-F]+)_\(?(\d+)\)?")


def is_mathematics(gold: Answer) -> bool:
    if gold.kind == "quantity":  # "12 Angry Men" is a title.
        return not re.search(r"\d.* [A-Z][a-z]{2}", gold.text) or gold.value.unit <= _known_units()
    if re.fullmatch(r"0\d\d", gold.key or ""):
        return True
    if gold.kind == "json":
        return isinstance(gold.value, list) and len(gold.value) == 2 and all(map(_is_number, gold.value))
    return gold.kind == "formula" and not _NAME_OR_CODE.fullmatch(plain(gold.text)) and "'" not in gold.text


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


@cache
def _known_units() -> frozenset[str]:
    units = {part for unit in vocabulary(foreign=True).table("units").values() for part in unit.split()}
    return frozenset(unit + power for unit in units for power in ("", "^2", "^3"))


def assess_math(gold: Any, answer: Answer, context: Context, symbols: SymbolicChecker) -> Verdict:
    bare = Context(spoken=context.language, numeric=True)
    expected = _unpadded(gold_answer(gold, bare), bare)
    if expected.text.count("{") != expected.text.count("}") and "\\{" not in expected.text:
        return BROKEN_GOLD
    if answer.kind == "options" and context.options and len(answer.value) == 1:
        answer = read_value(context.options[answer.value[0]], bare)
    elif context.verbatim and answer.is_short:
        answer = read_value(answer.text, bare)
    answer = _unpadded(answer, bare)
    if is_same(expected, answer):
        units = [one.unit & _known_units() for one in (expected, answer)]
        is_rate = all(units) and len(units[0]) != len(units[1]) and not {"°", "$"} & units[0]
        return Verdict(None, "the same number, but only one of them is a rate") if is_rate else Verdict(True)
    if answer.key is None:
        return NO_ANSWER
    if expected.kind == answer.kind == "quantity":
        if bare.words("").decimal == "," and _could_be_same(expected, answer):
            return Verdict(True)
        return _quantities(expected, answer)
    if expected.kind in ("phrase", "prose", "options") or _NAME_OR_CODE.fullmatch(expected.key or ""):
        return assess_text(gold, answer, answer.text, context)
    if answer.key == f"{expected.key}!" and answer.marker not in EXPLICIT:
        return Verdict(None, "the ! may be a factorial or an exclamation mark")
    is_relation = re.search("[<>≤≥]", answer.key) and answer.kind == "formula"
    if isinstance(answer.value, dict) or (is_relation and expected.kind == "quantity"):
        return Verdict(False)
    if answer.kind in ("prose", "program", "calls") or (answer.kind == "phrase" and "\\" not in answer.text):
        return _in_words(expected, answer, bare, symbols)
    return _formulas(expected, answer, symbols)


def _unpadded(answer: Answer, context: Context) -> Answer:
    """Competitions write 25 as 025."""
    return (
        read_value(answer.key.lstrip("0") or "0", context)
        if answer.key and re.fullmatch(r"0\d+", answer.key)
        else answer
    )


def _could_be_same(expected: Answer, answer: Answer) -> bool:
    """In a language that writes 1,25, a gold answer or a model may still write 1,250 as English does."""
    golds, answers = ((one, read_value(one.text, Context())) for one in (expected, answer))
    return any(is_same(gold, given) for gold in golds for given in answers)


def _quantities(expected: Answer, answer: Answer) -> Verdict:
    gold: Quantity = expected.value
    given: Quantity = answer.value
    if gold.value == given.value:
        is_named = expected.name and answer.name and expected.name != answer.name
        differing = (gold.unit - given.unit, given.unit - gold.unit)
        if (
            is_named
            or all(words & (_known_units() | {"rises", "falls"}) for words in differing)
            or gold.unit & given.unit
        ):
            return Verdict(False)
        return Verdict(None, "the same number, with other words after it")
    if ("%" in gold.unit) != ("%" in given.unit):
        percent, share = (gold, given) if "%" in gold.unit else (given, gold)
        # A gold 20 is no share, so 2000% is not it.
        if percent.value == 100 * share.value and not share.unit and (share is given or abs(share.value) < 10):
            return Verdict(True)
    return Verdict(_rounds_to(gold.value, answer.text) or _rounds_to(given.value, expected.text))


def _rounds_to(exact: Fraction, decimal: str) -> bool:
    """A decimal of six or more significant digits stands for a fraction that no decimal can give."""
    match = re.fullmatch(r"-?\d*\.(\d+)", plain(decimal))
    if not match or len(match[0].replace(".", "").lstrip("-0")) < 6 or 10**200 % exact.denominator == 0:
        return False
    return round(exact, len(match[1])) == Fraction(match[0])


def _in_words(expected: Answer, answer: Answer, context: Context, symbols: SymbolicChecker) -> Verdict:
    """An answer in words is wrong, unless it ends by giving the gold answer in a way that could not be read."""
    if answer.stated and (number := value_in(answer.text, context)) and expected.kind == number.kind == "quantity":
        return Verdict(True) if is_same(expected, number) else _quantities(expected, number)
    ending = [answer.text[-600:]] if answer.marker else closing_sentences(answer.text, context)
    for sentence in ending:
        text, words = plain(sentence), context.words(sentence)
        if expected.kind != "quantity":
            formulas = re.findall(r"\$([^$]+)\$|\\\((.+?)\\\)|(?:\bis|\bare|:) (.+?)\.?$", sentence)
            last = read_value("".join(formulas[-1]), context) if formulas else None
            is_value = last and last.kind not in ("phrase", "prose") and not words.pattern("<negations>").search(text)
            if last and is_value and (is_same(expected, last) or _formulas(expected, last, symbols).correct):
                return Verdict(True)
        is_pronoun = expected.key == "1" and "1" not in text
        if not is_pronoun and gives(_without_bounds(text, words), expected.core or plain(expected.text), words):
            is_year = _YEAR.findall(answer.text) == [expected.key] and not words.pattern("<or>").search(text)
            return Verdict(True) if is_year else UNREAD
    return Verdict(False) if answer.marker else NO_ANSWER


def _without_bounds(text: str, words: Vocabulary) -> str:
    """Without numbers that are only limits, alternatives or operands."""
    bounded = r"(?:[\d.,]{1,30} )?(?:<bounds>|<or>|[<>≤≥]) ?\W?[\d.,]+|(?<![\d.,])[\d.,]+ ?(?:<or>|<operators>)"
    return words.pattern(bounded).sub(" ", text)


def _formulas(expected: Answer, answer: Answer, symbols: SymbolicChecker) -> Verdict:
    if (expected.core or expected.key) == (answer.core or answer.key):
        return Verdict(False)  # Only the name or the unit differs.
    if base := _BASE.fullmatch(expected.key or ""):
        return Verdict(answer.key == base[1])
    gold, given = _latex(expected), _latex(answer)
    if "" != expected.name != answer.name != "" and "quantity" in (expected.kind, answer.kind):
        return Verdict(False)
    if re.search(r",|\\pm|±", gold):  # Roots are listed with "or" too.
        given = re.sub(r" (?:or|and) ", ", ", given)
    elif re.search(r"\bor\b", given) and not re.search(r"\bor\b|\\cup", gold):
        return Verdict(False)
    return symbols.compare(*_with_case(gold, given))


def _latex(answer: Answer) -> str:
    if answer.kind == "quantity" and not re.fullmatch(r"-?\d*[.,]\d+", plain(answer.text)):
        return f"\\frac{{{answer.value.value.numerator}}}{{{answer.value.value.denominator}}}"
    text = answer.value if isinstance(answer.value, str) else plain(answer.text)
    text = _ROOT.sub(r"\\sqrt{\1\2}", _ROOT.sub(r"\\sqrt{\1\2}", text))
    text = re.sub(r"(?<![\\a-z])pi\b|π", r"\\pi ", text.replace("**", "^"))
    text = re.sub(r"^[a-z] ?(?:\\in\b|∈)", "", text).replace("±", "\\pm ").replace("∞", "\\infty ")
    return f"\\{text[:-1]}\\}}" if re.fullmatch(r"\{[^{}]*,[^{}]*\}", text) else text


def _with_case(gold: str, answer: str) -> tuple[str, str]:
    """The parser reads `R` as `r`, so where both are used the capital is renamed."""
    letters = set(re.sub(r"\\(?:begin|end)\{\w+\}|\\[A-Za-z]+", "", gold))

    def renamed(text: str) -> str:
        return re.sub(
            r"\\[A-Za-z]+|([A-Z])(?!_)",
            lambda m: f"{m[1]}_{{99}}" if m[1] and {m[1], m[1].lower()} <= letters else m[0],
            text,
        )

    return renamed(gold), renamed(answer)
