"""Numbers, read exactly, each with its unit."""

import re
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from tiebreak.answers.languages import UNSPACED, Vocabulary

DIGITS = r"(?:\d{1,3}(?:[ ]\d{3}){1,20}(?!\d)(?:[.,]\d{1,200})?|\d{1,200}(?:[.,']\d{1,200}){0,20}|\.\d{1,200})"
_NUMBER = re.compile(
    rf"""[~≈]?\s?(?P<sign>[-+]?)\s?(?P<currency>(?:US|R)?[$€£¥₹₽₩]|USD|EUR|GBP)?\s?(?P<late_sign>-?)
    (?:(?:(?P<whole>\d{{1,30}})(?:\s|(?=\\)))?
        (?:\\frac\{{(?P<top>-?{DIGITS})\}}\{{(?P<bottom>-?{DIGITS})\}}|(?P<over>{DIGITS})\s?/\s?(?P<under>{DIGITS}))
      |(?P<plain>{DIGITS})
        (?:(?:[eE]|\s?(?:\\times|\\cdot|[×x*·])\s?10\^)[{{(]?(?P<power>[-+]?\d{{1,3}})[}})]?)?)""",
    re.X,
)
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:([,.' ])\d{3})(?:\1\d{3})*|[1-9]\d?(?:,\d\d)+,\d{3}")
_UNIT_WORD = r"(?:[^\W\d_]|[\u0900-\u0963])+(?:['-][^\W\d_]+)*"
_UNIT_PART = rf"(?P<known><units>)|(?P<word>{_UNIT_WORD})|\^(?P<power>-?\d|\{{-?\d\}})|[ ./·]|\\cdot"
_SYMBOLS = frozenset("NJWVAKTFCHM")
"""Capitals that are units when they stand apart from the number. Other lone letters are variables."""
_SIZES = {
    "time": {"ms": "1/1000", "s": "1", "min": "60", "h": "3600", "day": "86400", "week": "604800"},
    "calendar": {"month": "1", "year": "12"},
    "length": {"mm": "0.001", "cm": "0.01", "m": "1", "km": "1000"}
    | {"inch": "0.0254", "ft": "0.3048", "yd": "0.9144", "mi": "1609.344"},
    "mass": {"mg": "0.001", "g": "1", "kg": "1000", "oz": "28.349523125", "lb": "453.59237"},
    "volume": {"ml": "1", "l": "1000"},
    "money": {"¢": "1", "$": "100"},
}
_MEASURES = {unit: (kind, Fraction(size)) for kind, sizes in _SIZES.items() for unit, size in sizes.items()}
Unit = frozenset[str]


class Quantity(NamedTuple):
    value: Fraction
    unit: Unit = frozenset()
    """The words after the number, each in one spelling."""

    def measure(self) -> tuple[str, Fraction] | None:
        """What it measures and how much of that, where its unit converts exactly."""
        if len(self.unit) != 1 or (known := _MEASURES.get(min(self.unit))) is None:
            return None
        return known[0], self.value * known[1]


@lru_cache(maxsize=4096)
def parse_quantity(text: str, words: Vocabulary) -> Quantity | None:
    """`text` is plain, and must be one quantity and nothing else."""
    match = _NUMBER.match(text)
    if not match:
        return _spelt(text, words) if text[:1].isalpha() and len(text) < 80 else None
    if (value := _value(match, words.decimal)) is None:
        return None
    rest = text[match.end() :]
    while rest and (scale := words.pattern(r" ?(<scales>)").match(rest)):
        value, rest = value * int(words.meaning("scales", scale[1])), rest[scale.end() :]
        if len(rest) > 100:
            return None
    if rest[:1].isdigit() and value >= 100 and not text.isascii() and len(text) < 40:  # As in 3万5千.
        lesser = parse_quantity(rest, words)
        return lesser and Quantity(value + lesser.value, lesser.unit)
    if (currency := match["currency"]) and rest in ("k", "K", "M", "B"):
        value, rest = value * {"K": 10**3, "M": 10**6, "B": 10**9}[rest.upper()], ""
    if (unit := parse_unit(rest, words) if rest else frozenset()) is None:
        return None
    if currency:
        unit |= {words.table("units").get(currency.lower(), currency[-1])}
    return Quantity(-value if "-" in (match["sign"], match["late_sign"]) else value, unit)


def _value(match: re.Match[str], decimal: str) -> Fraction | None:
    if match["plain"]:
        value = parse_digits(match["plain"], decimal)
        return value * Fraction(10) ** int(match["power"]) if value and match["power"] else value
    top = parse_digits(match["top"] or match["over"], decimal)
    bottom = parse_digits(match["bottom"] or match["under"], decimal)
    return int(match["whole"] or 0) + top / bottom if top is not None and bottom else None


def parse_digits(digits: str, decimal: str = ".") -> Fraction | None:
    """Either sign may be the decimal one. `decimal` settles only what both could be, such as 1,250."""
    if digits.startswith("-"):
        value = parse_digits(digits[1:], decimal)
        return value and -value
    if digits.isdecimal():
        return None if digits[0] == "0" and len(digits) > 1 else Fraction(int(digits))  # 007 is a code.
    if _GROUPED.fullmatch(digits) and digits.count(decimal) != 1:
        return Fraction(int(re.sub(r"\D", "", digits)))
    place = max(digits.rfind("."), digits.rfind(","))
    whole, sign, part = digits[:place], digits[place], digits[place + 1 :]
    if place < 0 or sign in whole or not part.isdecimal():
        return None
    if whole and not whole.isdecimal() and not _GROUPED.fullmatch(whole):
        return None
    return Fraction(int(re.sub(r"\D", "", whole) + part), 10 ** len(part))


def parse_unit(text: str, words: Vocabulary) -> Unit | None:
    """None if what follows a number is no unit: a variable, an operator, or the rest of a sentence."""
    if len(text) > 60 or words.pattern("<operators>|<or>|<and>|<negations>|<copulas>").search(text):
        return None
    part, names, power, place = words.pattern(_UNIT_PART), list[str](), "", 0
    while place < len(text):
        if not (match := part.match(text, place)):
            return None
        is_attached, place = place == 0, match.end()
        if match["power"]:
            if not names:
                return None
            names[-1] += "^" + match["power"].strip("{}")
        elif match["known"]:
            if is_attached and len(match[0]) == 1 and match[0].isascii() and match[0].isalpha():
                return None
            name = words.meaning("units", match[0])
            if name.startswith("^"):
                power = name
            else:
                names += (name + power).split()
                power = ""
        elif (word := match["word"]) and word.lower() not in words.words("per") | words.words("particles"):
            if not word.isascii() and re.match(f"[{UNSPACED}]", word):
                names += word  # There is no telling where its words end.
                continue
            is_letter = len(word) == 1 and word not in _SYMBOLS
            if is_attached or is_letter or re.fullmatch("[xyz]+", word):
                return None
            names.append((word.lower().removesuffix("s") if len(word) > 3 else word) + power)
            power = ""
        elif word and is_attached:
            return None
    if text[0] in "/.·\\" and not words.pattern("/<units>").match(text):
        return None
    return frozenset(names + [power] * bool(power)) if len(names) <= 5 and (names or power) else None


def _spelt(text: str, words: Vocabulary) -> Quantity | None:
    """A number in words, such as "two hundred and five" or 十八."""
    if sign := words.pattern("<minus> ?").match(text):
        size = parse_quantity(text[sign.end() :], words)
        return size and Quantity(-size.value, size.unit)
    token = words.pattern(r"(?:(?<=\w) <and> |[ -])?(?:(<numbers>)|(<scales>))")
    parts: list[int] = []
    place = 0
    while match := token.match(text, place):
        if match[1]:
            number = int(words.meaning("numbers", match[1]))
            if parts and parts[-1] and (parts[-1] % 10 or len(str(number)) >= len(str(parts[-1]))):
                return None  # "One two" and "nineteen eighty" are not sums.
            parts.append(number)
        else:  # A scale multiplies all the smaller parts just before it.
            scale, smaller = int(words.meaning("scales", match[2])), 0
            while parts and parts[-1] < scale:
                smaller += parts.pop()
            parts.append((smaller or 1) * scale)
        place = match.end()
    rest = text[place:]
    # "One Direction" is a name, and "four sides" a count.
    is_unit = words.pattern(" ?<units>").fullmatch(rest) or (rest.islower() and rest.count(" ") == 1)
    unit = parse_unit(rest, words) if place and is_unit else None if rest else frozenset()
    return Quantity(Fraction(sum(parts)), unit) if place and unit is not None else None
