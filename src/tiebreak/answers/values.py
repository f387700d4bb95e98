"""The type and key of a piece of text that is known to be an answer."""

import re
from collections.abc import Iterable
from functools import lru_cache

from tiebreak.answers.answer import Answer, Kind
from tiebreak.answers.context import Context
from tiebreak.answers.dates import CANONICAL, with_standard_dates
from tiebreak.answers.formulas import formula_key, is_formula
from tiebreak.answers.languages import Vocabulary, vocabulary
from tiebreak.answers.literals import NOT_A_LITERAL, literal_key, parse_literal
from tiebreak.answers.markup import LONGEST_ANSWER, plain, unwrap
from tiebreak.answers.options import named_options
from tiebreak.answers.phrases import is_sentence, phrase_key, prose_key
from tiebreak.answers.quantities import Quantity, parse_quantity, parse_unit

LONGEST_PHRASE = 12
"""In words."""
_NAME = re.compile(r"(\\?[^\W\d_]{1,8}(?:_\{?\w{1,8}\}?|\d)?(?:\([a-z\d]\))?) ?(?:=|≈|\\approx) ?(?=[^=<>≤≥]+$)")
_WORKED_SUM = re.compile(r"(?:[a-z] ?=)?(?:[\d\s$.,%()*/×÷+=-]|\\times|\\div|\\cdot)+=([^=]+)")
_ASIDE = re.compile(r"(.+?) \((?!mod|base)(?=[^()]*[^\W\d_]{2})[^()]*\)")
_TRAILING_WORDS = re.compile(r"(.*?(?:[\d})π]|\\pi)) ((?!pi\b)[a-z]{2}[a-z /]*(?:\^\{?\d\}?)?|m(?:\^\{?\d\}?|/s))")
# A remark may follow, but not a further verdict, as in "yes, no, no".
_VERDICT = r"(?:(<yes>)|<no>)(?:[,.:;!](?! ?(?:<yes>|<no>)(?:[,.;]|$))(?: .*|[^\x00-\x7f].*)?| [-—] .*)?"
_BRACKETS = ("[]", "{}", "()")


def read_value(text: str, context: Context) -> Answer:
    key = ("value", text)
    if key not in context.cache:
        context.cache[key] = _read(text, context)
    return context.cache[key]


def _read(text: str, context: Context) -> Answer:
    if len(text) > LONGEST_ANSWER:
        literal = parse_literal(unwrap(text))
        return (
            literal_answer(literal, text)
            if isinstance(literal, list | dict)
            else Answer("prose", prose_key(text), text)
        )
    if context.options:
        if (letter := text.strip("()")) in context.options:
            return options_answer(letter, text)
        return _option(text, context) or _typed(text, context.words(text), context.verbatim)
    if text.isdigit() and text.isascii():  # The commonest answer reads alike in every language.
        return _typed(text, vocabulary(), False)
    answer = _typed(text, context.words(text), context.verbatim)
    if answer.kind in ("phrase", "formula", "prose") and not context.verbatim and len(text) < 200:
        letters = named_options(plain(text), context)
        # With no options in sight, several letters may be variables, or be in an order that matters.
        if len(letters) == 1 or (letters and context.asks("several")):
            return options_answer(letters, text)
    return answer


def options_answer(letters: Iterable[str], text: str) -> Answer:
    letters = tuple(letters)
    return Answer("options", ",".join(letters), text, value=letters)


def _option(text: str, context: Context) -> Answer | None:
    """A label comes first if it is the whole answer; then an option's text; then labels that begin it."""
    bare = plain(text)
    if re.search(r"\n\W{0,3}[A-Z][.)] ", text) and len(named_options(bare, context)) < 2:
        return None  # It goes through the options.
    is_labelled = re.match(r"\(?[A-Z][.)] .{3}", bare) and bare not in context.options.values()
    if (is_labelled or len(bare.strip("()[].")) == 1) and (letters := named_options(bare, context)):
        return options_answer(letters, text)
    letters = _by_text(text, bare, context) or named_options(bare, context) or _in_json(bare, context)
    is_ordered = len(letters) > 1 and context.asks("order")
    return options_answer(letters, text) if letters and not is_ordered else None


def _in_json(bare: str, context: Context) -> tuple[str, ...]:
    """As in ["A", "C"] or {"choice": "B"}."""
    value = parse_literal(bare) if bare.startswith(("[", "{")) else None
    if isinstance(value, dict) and len(value) == 1:
        (value,) = value.values()
    items = value if isinstance(value, list) else [value]
    named = [read_value(item, context) for item in items if isinstance(item, str)]
    is_whole = len(named) == len(items) and all(one.kind == "options" for one in named)
    return tuple(sorted({letter for one in named for letter in one.value})) if is_whole else ()


def _by_text(text: str, bare: str, context: Context) -> tuple[str, ...]:
    if len(bare) > 30 + 2 * max(map(len, context.options.values())):
        return ()
    if "options" not in context.cache:
        options = context.options.items()
        context.cache["options"] = {a: _typed(option, context.words(option), context.verbatim) for a, option in options}
    answer, offered = _typed(text, context.words(text), context.verbatim), context.cache["options"]
    same = [letter for letter, option in offered.items() if option.key == answer.key]
    same = same or [letter for letter, option in offered.items() if is_same(option, answer)]
    if len(same) > 1:  # Options may differ only in case.
        same = [letter for letter in same if plain(context.options[letter]) == bare]
    return tuple(same) if len(same) == 1 else ()


def is_same(a: Answer, b: Answer) -> bool:
    """Equal, or equal but for what one of them leaves unsaid."""
    if (a.core or a.key) == (b.core or b.key):
        is_named_alike = a.name == b.name or not (a.name and b.name)
        return a.key is not None and is_named_alike and (a.unit <= b.unit or b.unit <= a.unit)
    return a.kind == b.kind == "quantity" and a.value.measure() is not None and a.value.measure() == b.value.measure()


@lru_cache(maxsize=4096)
def _typed(text: str, words: Vocabulary, verbatim: bool) -> Answer:
    bare = unwrap(text)
    literal = parse_literal(bare.removesuffix(".")) if bare[:1] in "[{('\"" and bare else NOT_A_LITERAL
    if isinstance(literal, list | tuple | dict | set):
        return literal_answer(literal, text)
    if verbatim and (answer := _string(text, bare, literal, words)):
        return answer
    if "\n" in bare and "\\" not in bare and len(rows := [plain(row) for row in bare.splitlines() if row.strip()]) > 1:
        is_grid = not any(is_sentence(row, words, LONGEST_PHRASE) and not is_formula(row) for row in rows)
        return Answer("phrase", "\n".join(rows).casefold(), text) if is_grid else Answer("prose", prose_key(text), text)
    return _short(plain(text), text, words)


def _string(text: str, bare: str, literal: object, words: Vocabulary) -> Answer | None:
    """What a program gives, exactly. None for what is no string: a formula in LaTeX, or a plain yes or no."""
    if isinstance(literal, str):
        return Answer("phrase", literal or '""', text)
    string = text if bare == text.strip() else bare
    is_number = string == string.strip() and re.search(r"\d", bare) and not re.fullmatch(r"[\d,]+,\d\d?", bare)
    if is_number and (number := _quantity(plain(text), text, words)):
        return number
    if re.search(r"\\(?:frac|sqrt|pi)\b", bare) or bare.rstrip(".").lower() in ("yes", "no"):
        return None
    return Answer("prose" if len(string.split()) > 40 else "phrase", string or '""', text)


def literal_answer(value: object, text: str) -> Answer:
    return Answer("json" if isinstance(value, list | dict) else "formula", literal_key(value), text, value=value)


def _short(bare: str, text: str, words: Vocabulary) -> Answer:
    if bare.isascii() and bare.isdigit() and (quantity := parse_quantity(bare, words)):
        return quantity_answer(quantity, text)
    date = with_standard_dates(bare, words).lower() if len(bare) < 40 else ""
    if CANONICAL.fullmatch(date) and any(map(str.isdigit, date)):
        return Answer("phrase", date, text)
    if answer := _quantity(bare, text, words):
        return answer
    if verdict := words.pattern(_VERDICT).fullmatch(bare):
        return Answer("phrase", "yes" if verdict[1] else "no", text)
    if bare[:1] + bare[-1:] in _BRACKETS and isinstance(literal := parse_literal(bare), list | tuple):
        return literal_answer(literal, text)
    if answer := _formula(bare, text, words):
        return answer
    if bare.endswith(")") and (aside := _ASIDE.fullmatch(bare)) and not is_sentence(aside[1], words, LONGEST_PHRASE):
        core, remark = phrase_key(aside[1], words), bare[aside.end(1) :].strip()
        if not words.pattern("<or>|<negations>").search(remark):
            return _qualified("phrase", core, text, None, frozenset([phrase_key(remark, words)]))
    if is_sentence(bare, words, LONGEST_PHRASE):
        return Answer("prose", prose_key(bare), text)
    return Answer("phrase", phrase_key(bare, words) or text.strip(), text)


def _quantity(bare: str, text: str, words: Vocabulary) -> Answer | None:
    """A worked sum stands for the result that it states, and a remark in brackets is no part of a value."""
    name = _NAME.match(bare) if "=" in bare or "≈" in bare or "approx" in bare else None
    worked = _WORKED_SUM.fullmatch(bare) if "=" in bare and not name else None
    value = bare[name.end() :] if name else worked[1].strip() if worked else bare
    if value.endswith(")") and (aside := _ASIDE.fullmatch(value)):
        remark = value[aside.end(1) + 2 : -1]
        if words.pattern("<or>").match(remark):
            return None
        value = f"{aside[1]} {remark}" if words.pattern("<scales>|<units>").fullmatch(remark) else aside[1]
    if not value[:1].isdigit() and (rough := words.pattern(r"(?:<roughly>|\\approx) ?").match(value)):
        value = value[rough.end() :]
    if value[:1] == "(" and value[-1:] == ")" and "," not in value:
        value = value[1:-1]
    quantity = parse_quantity(value, words)
    return quantity and quantity_answer(quantity, text, name and name[1])


def quantity_answer(quantity: Quantity, text: str, name: str | None = None) -> Answer:
    number = float(quantity.value) if abs(quantity.value) < 10**300 else None
    return _qualified("quantity", str(quantity.value), text, name, quantity.unit, number, quantity)


def _formula(bare: str, text: str, words: Vocabulary) -> Answer | None:
    name = _NAME.match(bare)
    formula, unit = bare[name.end() :] if name else bare, None
    if (tail := _TRAILING_WORDS.fullmatch(formula)) and re.search(r"\\|[√π]", tail[1]):
        is_upright = tail[2] in words.table("units") or re.search(r"\\text|\\mathrm", text)
        is_variables = len(tail[2]) < 4 and not is_upright
        unit = None if is_variables else parse_unit(f" {tail[2]}", words)
        formula = tail[1] if unit else formula
    if not is_formula(formula):
        return None
    written = name[0] + formula if name else formula
    return _qualified("formula", formula_key(formula), text, name and name[1], unit or frozenset(), value=written)


def _qualified(
    kind: Kind,
    core: str,
    text: str,
    name: str | None,
    unit: frozenset[str],
    number: float | None = None,
    value: Quantity | str | None = None,
) -> Answer:
    if not name and not unit:
        return Answer(kind, core, text, number=number, value=value)
    name = formula_key(name or "")
    return Answer(kind, spelt(core, name, unit), text, number=number, value=value, core=core, name=name, unit=unit)


def spelt(core: str, name: str, unit: frozenset[str]) -> str:
    """The key of a value with its name and unit."""
    return " ".join([f"{name}={core}" if name else core, *sorted(unit)])
