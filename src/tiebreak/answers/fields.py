"""The `answer` field of JSON as models write it, which is often not valid."""

import json
import re

from tiebreak.answers.markup import LONGEST_ANSWER, lowered, places

_FIELD = re.compile(r"""\\?["']\s*:\s*""")
BLANK_TO_FILL = re.compile(r"_{3,}|\.{3}|<[\w ]*answer[\w ]*>")
_BRACKET = re.compile(r"""[{}\[\]]|"(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'""")
_STRING_END = re.compile(
    r"""(?<!\\)(["'])[ \t]*(?:,\s*["'][\w ]{1,40}["']\s*:|,?\s*\}\s*(?:`|\n|$)|,?[ \t]*(?:\n|$))"""
)
_ESCAPE = re.compile(r"""\\(["'\\/]|u[0-9a-fA-F]{4}|[nt])""")
_LATEX = re.compile(r"\\(?:frac|sqrt|text|times|theta|tan|neq?\b|nu\b|pi\b|boxed)")


def answer_field(text: str) -> tuple[int, str] | None:
    """The place and the value of the last `answer` or `final_answer` field."""
    if "{" not in text and '":' not in text:
        return None
    lower = lowered(text)
    for start in places(lower, "answer"):
        if match := _FIELD.match(text, start + len("answer")):
            is_own = lower.endswith(('"', "'", "final_", "final", "final "), 0, start)
            if is_own and (value := _field_value(text[match.end() : match.end() + 4 * LONGEST_ANSWER])):
                return start, value
    return None


def _field_value(rest: str) -> str | None:
    """Models leave raw newlines, LaTeX backslashes and unescaped quotes in a string, or never close it."""
    if rest[:1] in ("[", "{"):
        return balanced(rest)
    if rest[:1] not in ('"', "'"):
        value = re.match(r"(?:[^\n},]|,\d{3}\b)*", rest)
        return value[0].strip() if value and value[0].strip() != "null" else None
    end = next((end.start() for end in _STRING_END.finditer(rest, 1) if end[1] == rest[0]), rest.find(rest[0], 1))
    if end < 0:
        return None
    text = rest[1:end]
    if "\\" in text:
        is_latex = _LATEX.search(text)

        def unescape(escape: re.Match[str]) -> str:
            if escape[1] in "\"'\\/":
                return escape[1]
            return escape[0] if is_latex and escape[1] in "nt" else json.loads(f'"{escape[0]}"')

        text = _ESCAPE.sub(unescape, text).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return None if BLANK_TO_FILL.fullmatch(text) else text or '""'


def balanced(text: str) -> str | None:
    """Up to the bracket that closes its first."""
    depth = 0
    for bracket in _BRACKET.finditer(text):
        depth += (bracket[0] in ("{", "[")) - (bracket[0] in ("}", "]"))
        if depth == 0:
            return text[: bracket.end()]
    return None
