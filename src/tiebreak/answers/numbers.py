"""Plain numbers, read exactly: decimals, fractions and powers of ten, with a currency or a unit."""

import re
from fractions import Fraction

_DECIMAL = r"(?:\d{1,3}(?:,\d{3})+|\d{1,200})(?:\.\d{0,200})?|\.\d{1,200}"
_NUMBER = re.compile(
    rf"""(?P<sign>[-+]?)\s*[$€£¥₹]?\s*(?P<late_sign>-?)
    (?:(?:(?P<whole>\d{{1,30}})(?:\s+|(?=\\)))?
        (?:\\frac\{{(?P<top>-?(?:{_DECIMAL}))\}}\{{(?P<bottom>-?(?:{_DECIMAL}))\}}
          |(?P<over>{_DECIMAL})\s*/\s*(?P<under>{_DECIMAL}))
      |(?P<plain>{_DECIMAL})
        (?:(?:[eE]|\s*(?:\\times|\\cdot|[×x*])\s*10\^)[{{(]?(?P<power>[-+]?\d{{1,3}})[}})]?)?)
    (?P<unit>\s*(?:%|°[CFK]?|[$€£])|(?:\s+[^\W\d_][^\W\d_'’-]*(?:['’/-][^\W\d_]+)*(?:\^[23])?\.?){{1,6}}|[a-z]{{2,3}})?""",
    re.X,
)
_SCALES = {"dozen": 12, "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_CHANGES_THE_VALUE = re.compile(
    r"\b(?:or|and|not|plus|minus|times|over|pi|π|sqrt|squared|cubed|factorial|half|thirds?|quarters? of|"
    r"[ap]\.?m|bce?|[a-fi-knp-rt-z]|[xyz]{2,3})\b",
    re.I,
)
_WORDS = "zero one two three four five six seven eight nine ten eleven twelve"
_SPELT = {word: Fraction(value) for value, word in enumerate(_WORDS.split())}


def parse_number(text: str) -> Fraction | None:
    match = _NUMBER.fullmatch(text)
    if not match:
        return _SPELT.get(text.lower())
    unit = match["unit"] or ""
    if _CHANGES_THE_VALUE.search(re.sub(r"°\w?|\b(?:a|an) (?=\w)|\b(?:degrees )?[A-Z]$|['’]s", "", unit)):
        return None
    if match["plain"]:
        value = _decimal(match["plain"]) * Fraction(10) ** int(match["power"] or 0)
    elif denominator := _decimal(match["bottom"] or match["under"]):
        value = int(match["whole"] or 0) + _decimal(match["top"] or match["over"]) / denominator
    else:
        return None
    for word in unit.lower().split():
        value *= _SCALES.get(word, 1)
    return -value if "-" in (match["sign"], match["late_sign"]) else value


def _decimal(text: str) -> Fraction:
    return Fraction(text.replace(",", ""))
