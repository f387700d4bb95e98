"""The one value that a sentence gives in passing: an option, something in bold, or a number."""

import re

from tiebreak.answers.answer import Answer
from tiebreak.answers.context import Context
from tiebreak.answers.languages import Vocabulary
from tiebreak.answers.markup import LONGEST_ANSWER, plain
from tiebreak.answers.options import mentioned_option
from tiebreak.answers.quantities import DIGITS, Quantity, parse_quantity
from tiebreak.answers.values import options_answer, quantity_answer, read_value

LONGEST_SENTENCE = 600
BOLD = re.compile(r"\*\*([^*\n]{1,80})\*\*(?!:)")
NUMBER = re.compile(
    rf"(?<![A-Za-z\d_.,:/^-])-?[$€£¥₹]?(?:\\frac\{{\d+\}}\{{\d+\}}|(?:\d+ (?=\d+/))?{DIGITS}(?:/\d+)?)(?![\d:]|[.,]\d)"
)
_MATHEMATICS = re.compile(r"\\(?!frac)|[\^<>≤≥≠√π±]|\d ?[-+*×÷] ?\d|\d!")
# Beside one of these, a number is a limit, an alternative, an operand or a date.
_BEFORE = r"(?:<bounds>|<or>|<operators>|<months>) ?\Z"
_AFTER = r" ?(?:<or>|<operators>|<months>|<bounds_after>)|(?!<units>)[a-z]|-\d"


def value_in(sentence: str, context: Context, is_conclusion: bool = False) -> Answer | None:
    if len(sentence) > LONGEST_SENTENCE or sentence.endswith(("?", "？")):
        return None
    sentence, words = last_clause(sentence, context), context.words(sentence)
    is_denied = words.pattern("<negations>").search(sentence)
    bold = BOLD.findall(sentence)
    if context.options:
        if letter := mentioned_option(sentence, context):
            return options_answer(letter, letter)
        named = read_value(bold[0] if len(bold) == 1 else words.pattern(" <links>:? ").split(sentence)[-1], context)
        return named if named.kind == "options" and not is_denied else None
    if is_denied:
        return None
    if len(bold) == 1 and not words.pattern(r"<bounds> ?\*\*").search(sentence):
        answer = read_value(bold[0], context)
        if answer.kind == "quantity":  # Its unit may stand outside the bold.
            return answer if answer.core else _number(sentence, context, answer.value) or answer
        if is_conclusion and answer.is_short and not re.search(r"\d", bold[0]):
            return answer
    return _number(sentence, context) if is_conclusion or context.wants_number else None


def last_clause(sentence: str, context: Context) -> str:
    """What follows "but", if that holds a value."""
    clause = context.words(sentence).pattern(r"[,，;] ?<turns>").split(sentence)[-1]
    return clause if re.search(r"\d|\*\*|\([A-Z]\)", clause) else sentence


def given_numbers(context: Context) -> set[str]:
    return set(NUMBER.findall(plain(context.stem[-LONGEST_ANSWER:])))


def _number(sentence: str, context: Context, wanted: Quantity | None = None) -> Answer | None:
    words = context.words(sentence)
    text = plain(sentence).rpartition("=")[2].strip()
    numbers = [] if _MATHEMATICS.search(text) else list(NUMBER.finditer(text)) or _spelt(text, words)
    if wanted:
        numbers = [one for one in numbers if (read := parse_quantity(one[0], words)) and read.value == wanted.value]
    elif len(numbers) > 1:
        last, given = numbers[-1], given_numbers(context)
        is_result = len(text) - last.end() < 12 and words.pattern(r"<links> \Z").search(text, 0, last.start())
        numbers = [last] if is_result else [number for number in numbers if number[0] not in given]
    if len(numbers) != 1:
        return None
    before, written, after = text[: numbers[0].start()], numbers[0][0], text[numbers[0].end() :]
    if words.pattern(_BEFORE).search(before[-30:]) or words.pattern(_AFTER).match(after):
        return None
    unit = words.pattern(r"(?: ?<scales>)*(?: ?<units>(?: <units>|\^\d)?)?").match(after)
    assert unit
    if (quantity := parse_quantity(written + unit[0], words) or parse_quantity(written, words)) is None:
        return None
    trend = {name for name in ("rises", "falls") if words.pattern(f"<{name}>").search(text)}
    return quantity_answer(Quantity(quantity.value, quantity.unit | trend), written + unit[0])


def _spelt(text: str, words: Vocabulary) -> list[re.Match[str]]:
    """Numbers in words, but for "one", which is as often a pronoun."""
    numbers = words.pattern(r"<numbers>(?:[ -](?:<numbers>|<scales>))*").finditer(text) if text.isascii() else ()
    return [number for number in numbers if number[0].islower() and words.table("numbers").get(number[0]) != "1"]
