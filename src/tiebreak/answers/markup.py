"""Taking off what only decorates an answer: Markdown, LaTeX delimiters and spacing, quotes, and Unicode variants."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache

LONGEST_ANSWER = 2000
MOST_TRIED = 40
"""How many uses of each marker are tried."""

_WRAPPED = re.compile(
    r"```\w*\n(.+)```|(\*{1,3}|_{1,2}|`{1,4}|\$\$|\$)(.+)\2|\\\((.+)\\\)|\\\[(.+)\\\]|<(?:b|strong|em|code)>([^<]+)</\w+>",
    re.S,
)
_STYLED = re.compile(r"\\(?:text(?:bf|it|rm|tt|sf|normal)?|math(?:rm|bf|it|sf)|mbox|operatorname)\s*\{([^{}]*)\}")
_SPACE = re.compile(r"(?<!\\)\\(?:[,;: ]|q?quad\b)|(?<=[\w}])~")
_NOISE = re.compile(r"\\(?:left|right|displaystyle|[bB]igg?[lr]?)(?![a-z])|\\!\s*|(?<!\\)\\[()\[\]]")
_EMPHASIS = re.compile(
    r"(?<![\w)*])(\*{1,3})(?=[^\s*])([^*]{1,200}?)(?<=\S)\1(?![\da-zA-Z(*])|^\*{2,3}|\*{2,3}(?=\W{0,3}$)"
)
_INLINE_MATH = re.compile(r"(?<!\\)\$\$?([^$]{1,200}?)(?<![\\ ])\$\$?(?!\d)")
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"\\[dtc]frac", r"\\frac"),
        (r"\\frac\s*(\d)\s*(\d)", r"\\frac{\1}{\2}"),
        (r"\\frac\s*(\d)\s*(?=\{)", r"\\frac{\1}"),
        (r"(\\frac\{[^{}]*\})\s*(\w)", r"\1{\2}"),
        (r"\\sqrt\s*(\d)", r"\\sqrt{\1}"),
        (r"\s*\^\s*(?:\{\\circ\}|\\circ)|\\degree", "°"),
        (r"(?<!\\)\\([$%#_])", r"\1"),
    ]
]
_VARIANTS = str.maketrans(
    dict(zip("−‐‑–⁄“”„«»「」‘’。、٫٬،٪।", '----/"""""""\'\'.,.,,%.', strict=True))
    | dict.fromkeys("\u200b\u200e\u200f\ufeff\ufe0f✅✔✓👉🎉", "")
)
_POWER = re.compile("[⁰¹²³⁴-⁹⁻]+")
_BRACE = re.compile(r"\\.|[{}]", re.S)


def braced(text: str, start: int) -> str | None:
    """What the brace at `start` encloses."""
    depth = 0
    for brace in _BRACE.finditer(text, start, start + LONGEST_ANSWER):
        depth += {"{": 1, "}": -1}.get(brace[0], 0)
        if depth == 0:
            return text[start + 1 : brace.start()]
    return None


def lowered(text: str) -> str:
    """In lower case, with every character where it was."""
    lower = text.lower()
    return lower if len(lower) == len(text) else text.replace("İ", "i").lower()


def places(text: str, word: str) -> Iterator[int]:
    """Where the word stands, counting back from the end."""
    start = len(text)
    for _ in range(MOST_TRIED):
        if (start := text.rfind(word, 0, start)) < 0:
            return
        yield start


def unwrap(answer: str) -> str:
    """Without the delimiters that stand round the whole of it."""
    text = answer.strip()
    for _ in range(6):
        if text[:1] not in "`*_$\\<":
            break
        whole = text.removesuffix(".")
        if whole.startswith("\\boxed{") and (inner := braced(whole, 6)) and len(inner) + 8 == len(whole):
            text = inner.strip()
            continue
        match = _WRAPPED.fullmatch(whole)
        if not match or (match[2] and (match[2] in match[3].replace("\\$", "") or _is_name(whole))):
            break
        text = match[match.lastindex or 0].strip()
    return text


def _is_name(text: str) -> bool:
    return text.startswith("__") and text.islower() and text.isidentifier()


@lru_cache(maxsize=1024)
def plain(answer: str) -> str:
    """On one line, without markup, enclosing quotes or a closing full stop."""
    if answer.isascii() and answer.isalnum():
        return answer
    text = unwrap(answer if answer.isascii() else standard(answer))
    if "\\\\" in text and not re.search(r"(?<!\\)\\(?!\\)", text.replace("\\\\", "")):
        text = text.replace("\\\\", "\\")  # Escaped once too often, as in JSON.
    if "$" in text:
        text = _INLINE_MATH.sub(r"\1", text)
    if "\\" in text:
        text = _NOISE.sub("", _SPACE.sub(" ", _STYLED.sub(r" \1", _STYLED.sub(r" \1", text))))
        for pattern, replacement in _REWRITES:
            text = pattern.sub(replacement, text)
    if "*" in text:
        text = _EMPHASIS.sub(r"\2", text)
    text = _unstopped(" ".join(text.replace("{,}", ",").split()))
    if len(text) > 2 and text[0] == text[-1] and text[0] in "\"'" and text[0] not in text[1:-1]:
        text = _unstopped(text[1:-1].strip())
    return unwrap(text)


def standard(text: str) -> str:
    """With one form for each digit, dash, quote and full-width sign."""
    text = _POWER.sub(lambda power: f"^{power[0]}" if len(power[0]) == 1 else f"^{{{power[0]}}}", text)
    text = unicodedata.normalize("NFKC", re.sub(r"(?<=\d)(?=[¼-¾⅐-⅞])", " ", text)).translate(_VARIANTS)
    return re.sub(r"[^\D0-9]", lambda digit: str(int(digit[0])), text)


def _unstopped(text: str) -> str:
    """An exclamation mark ends a word, but after a number or a variable it is a factorial."""
    text = text.rstrip(". ") or text
    stem = text.rstrip("!")
    return stem if stem[-2:].isalpha() and len(stem) > 1 else text
