"""Where a text commits to its final answer. A number that a text merely ends on is not one."""

import json
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

LONGEST_ANSWER = 2000
MOST_MENTIONS = 40
"""How many uses of the word "answer" are tried, counting back from the end."""

Marker = Literal["field", "box", "tag", "label", "phrase", "conclusion", "bare"]


class Found(NamedTuple):
    text: str
    marker: Marker
    start: int
    """Where the marker begins in `visible(text)`."""


_THINKING_END = re.compile(r"</(?:think|thinking|thought|reasoning)>|\[/THINK\]")
_THINKING_START = re.compile(r"\s*(?:<(?:think|thinking|thought|reasoning)>|\[THINK\])")
_FENCE = re.compile(r"```[ \t]*+([\w+#-]*+)[^\n`]*+\n(.*?)(?:```|\Z)", re.S)
_PROGRAM = re.compile(r"^[ \t]*(?:def|class|import|return|function|#include)\b", re.M)
_MENTION = re.compile(r"answer", re.I)
_FIELD = re.compile(r"""answer\\?["']\s*:\s*""", re.I)
_TAG = re.compile(r"answer[>\]](.{1,2000}?)(?:</answer>|\[/answer\])", re.I | re.S)
_LABEL = re.compile(r"answer[*_ ]{0,4}(?:[:：][*_]{0,2}|(?<=answer)[*_]{0,2}(?=\n))\s{0,8}", re.I)
_LABEL_LEAD = re.compile(r"(?:^|[.!?] )[\W_]*(?:(?:so|thus|therefore|the|my|final|correct|best),? )*[*_]*$", re.I)
_PHRASE = re.compile(
    r"answer(?: choice| option)?(?: to [^.\n]{1,80}?)?[*_]{0,2},? (?:is|would be|should be|must be|will be)\b"
    r"(?:,? (?:therefore|thus|then|simply|just|indeed|approximately|about)\b,?)*[*_]{0,2}(?: ?[:,][*_]{0,2})?\s{0,8}",
    re.I,
)
_NOT_AN_ANSWER = re.compile(
    r"(?:not|based|given|derived|obtained|found|calculated|computed|determined|correct|incorrect|wrong|right|"
    r"among|in|as|because|that|provided|expressed|rounded|consistent|explained|shown|the same|here|below)\b(?![.!]?$)",
    re.I,
)
_LAST_LINE = re.compile(r"\s*(?:####|A:)\s*(\S.*)")
_OPTION = re.compile(
    r"\b(?i:(?:correct|best|right) (?:option|choice) is:?\s+(?:option )?)(\W{0,3}[A-Z]\b\W{0,3})"
    r"|\b(?i:option|choice) (\(?[A-Z]\)?) is (?:the )?(?:correct|right|best)"
)
_SENTENCE_END = re.compile(r"(?<=[^\s.])[.!](?:\s+[A-Z(]|[\"']?\s*$)|,? (?:because|since|which|as it|as the)\b")
_CONCLUSION = re.compile(
    r"(?:^|[.!]\s+)\W*(?:Therefore|Thus|So|Hence|In total|In conclusion)\b((?:[^.!]|\.\d)*)[.!]\W*$"
)
_NUMBER = re.compile(r"(?<![\w.])-?\$?\d+(?:,\d{3})*(?:\.\d+)?(?:/\d+)?")
_ONE_SENTENCE = re.compile(r"(?:[^.!?\n\\^]|\.\d){1,120}\.")
_BOLD = re.compile(r"\*\*([^*\n]{1,80})\*\*[^*\n]{0,30}$")
_OPENING = re.compile(r"\W{0,2}(?:(Yes|No|True|False)\W{0,2}[,.!\n]|(\([A-Z]\)|[A-Z][.)])(?:\s|$))")
_BLANK_TO_FILL = re.compile(r"_{3,}|\.{3}|<[\w ]*answer[\w ]*>")
_BRACKET = re.compile(r"[{}\[\]]")
_STRING_END = re.compile(
    r"""(?<!\\)(["'])[ \t]*(?:,\s*["'][\w ]{1,40}["']\s*:|,?\s*\}\s*(?:`|\n|$)|,?[ \t]*(?:\n|$))"""
)
_ESCAPE = re.compile(r"""\\(["'\\/]|u[0-9a-fA-F]{4}|[nt])""")
_LATEX = re.compile(r"\\(?:frac|sqrt|text|times|theta|tan|neq?\b|nu\b|pi\b|boxed)")


def visible(text: str) -> str:
    """The text after its thinking block. A template may have opened the block, so only the end need be there."""
    if "</" in text or "[/" in text:
        text = _THINKING_END.split(text)[-1]
    return "" if _THINKING_START.match(text) else text


def code_blocks(text: str) -> list[str]:
    return [body for language, body in _FENCE.findall(text) if _is_program(language, body)]


def _is_program(language: str, body: str) -> bool:
    if language.lower() in ("", "json", "text", "txt", "plaintext", "latex", "math", "markdown"):
        return not body.lstrip().startswith("{") and bool(_PROGRAM.search(body))
    return True


def find_answer(text: str) -> Found | None:
    text = visible(text)
    if "```" in text:  # A comment in a program is not the reply's answer. Blanking keeps positions true.
        text = _FENCE.sub(lambda block: " " * len(block[0]) if _is_program(*block.groups()) else block[0], text)
        if not text.strip():
            return None
    box, stated = _last_box(text), None
    for found in _statements(text):
        if found.marker in ("field", "tag"):
            return found
        stated = stated or found
    stated = _last_line(text) or stated
    # After a box, only a short restatement counts as a change of mind.
    if box and not (stated and stated.start > box.start and len(stated.text.split()) == 1):
        return box
    return stated or _unmarked(text)


def _statements(text: str) -> Iterator[Found]:
    """Each use of the word "answer" that gives one, last first."""
    lowered = text.lower()
    if len(lowered) != len(text):
        lowered = _MENTION.sub("answer", text)
    start = len(text)
    for _ in range(MOST_MENTIONS):
        if (start := lowered.rfind("answer", 0, start)) < 0:
            return
        if match := _FIELD.match(text, start):
            is_other_field = lowered[start - 1 : start] == "_" and not lowered.endswith("final_", 0, start)
            if not is_other_field and (value := _field_value(text[match.end() : match.end() + LONGEST_ANSWER])):
                yield Found(value, "field", start)
        elif text[start - 1 : start] in ("<", "[") and (match := _TAG.match(text, start)):
            if match[1].strip():
                yield Found(match[1].strip(), "tag", start)
        elif match := _PHRASE.match(text, start):
            if value := _stated_value(text, match.end()):
                yield Found(value, "phrase", start)
        elif match := _LABEL.match(text, start):
            lead = text[max(0, start - 60) : start].rpartition("\n")[2]
            if (":" in match[0] or _LABEL_LEAD.match(lead)) and (value := _stated_value(text, match.end())):
                yield Found(value, "label", start)


def _stated_value(text: str, start: int) -> str | None:
    """The rest of the sentence or line, unless it is talk about the answer."""
    rest = text[start : start + LONGEST_ANSWER].lstrip()
    if display := re.match(r"(?:\$\$|\\\[|```\w*\n)(.+?)(?:\$\$|\\\]|```)", rest, re.S):
        return display[1].strip()
    line = rest.partition("\n")[0].strip()
    if line[:1] in "\"'`" and (close := line.find(line[:1], 1)) > 0 and not line[close + 1 : close + 2].isalnum():
        return line[: close + 1]
    if line[:1] not in "[{" and (end := _SENTENCE_END.search(line)):
        line = line[: end.start()]
    return None if not line.strip("*_ ") or line.endswith(":") or _NOT_AN_ANSWER.match(line) else line


def _field_value(rest: str) -> str | None:
    """A JSON value as models write them: with raw newlines, LaTeX backslashes, unescaped quotes or no closing."""
    if rest[:1] in ("[", "{"):
        return _balanced(rest, 0)
    if rest[:1] not in ('"', "'"):
        value = re.match(r"(?:[^\n},]|,\d{3}\b)*", rest)
        return value[0].strip() if value and value[0].strip() != "null" else None
    end = next((end.start() for end in _STRING_END.finditer(rest, 1) if end[1] == rest[0]), rest.find(rest[0], 1))
    if end < 0:
        return None
    is_latex = _LATEX.search(rest, 0, end)

    def unescape(escape: re.Match[str]) -> str:
        if escape[1] in "\"'\\/":
            return escape[1]
        return escape[0] if is_latex and escape[1] in "nt" else json.loads(f'"{escape[0]}"')

    text = _ESCAPE.sub(unescape, rest[1:end]).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return None if _BLANK_TO_FILL.fullmatch(text) else text or '""'


def _balanced(text: str, start: int, brackets: str = "{}[]") -> str | None:
    depth = 0
    for bracket in _BRACKET.finditer(text, start, start + LONGEST_ANSWER):
        if bracket[0] in brackets:
            depth += 1 if bracket[0] in "{[" else -1
            if depth == 0:
                return text[start : bracket.end()]
    return None


def _last_box(text: str) -> Found | None:
    start = max(text.rfind("\\boxed"), text.rfind("\\fbox"))
    match = re.match(r"\\\w+\s*(?:(\{)|(?<=\s)([^\s$]+))", text[start : start + 100]) if start >= 0 else None
    if not match:
        return None
    content = (_balanced(text, start + match.start(1), "{}") or "")[1:-1] if match[1] else match[2]
    return Found(content.strip(), "box", start) if content.strip() else None


def _last_line(text: str) -> Found | None:
    text = text.rstrip()
    start = text.rfind("\n") + 1
    line = text[start:]
    if len(line) > 300:
        return None
    if (match := _LAST_LINE.match(line)) and not _MENTION.search(line):
        return Found(match[1], "label", start)
    if (place := line.rfind(" #### ")) >= 0:
        return Found(line[place + 6 :], "label", start + place)
    return None


def _unmarked(text: str) -> Found | None:
    """A named option, a closing sentence with one value, an opening verdict, or a reply that is only an answer."""
    text = text.rstrip()
    offset = max(0, len(text) - 400)
    if options := list(_OPTION.finditer(text, offset)):
        return Found((options[-1][1] or options[-1][2]).strip(), "phrase", options[-1].start())
    start = max(text.rfind("\n") + 1, offset)
    line = text[start:]
    if conclusion := _CONCLUSION.search(line):
        numbers = _NUMBER.findall(conclusion[1].rpartition("=")[2])
        if bold := _BOLD.search(conclusion[1]):
            return Found(bold[1], "conclusion", start + conclusion.start())
        if len(numbers) == 1 and not re.search(r"[\\^]", conclusion[1].rpartition("=")[2].replace("\\$", "")):
            return Found(numbers[0], "conclusion", start + conclusion.start())
    whole = text.strip()
    if (opening := _OPENING.match(whole)) and (opening[1] or not re.search(r"\n\W{0,2}[A-Z][.)]", whole)):
        return Found(opening[1] or opening[2], "bare", 0)
    if whole and "\n" not in whole and len(whole) <= LONGEST_ANSWER and (len(whole.split()) <= 4 or _is_formula(whole)):
        return Found(whole, "bare", 0)
    if _ONE_SENTENCE.fullmatch(whole) and not re.search(r"\bnot\b|n't", whole):
        numbers = _NUMBER.findall(whole)
        if len(numbers) == 1 or (numbers and whole.endswith((f" is {numbers[-1]}.", f" = {numbers[-1]}."))):
            return Found(numbers[-1], "conclusion", whole.rfind(numbers[-1]))
    if line != whole and (_NUMBER.fullmatch(line.strip("*$. ")) or re.fullmatch(r"\W*(?:[A-Z]|Yes|No)\W*", line)):
        return Found(line.strip(), "bare", start) if text[:start].endswith(("\n\n", ":\n", ".\n")) else None
    return None


def _is_formula(text: str) -> bool:
    return text[0] + text[-1] in ("[]", "{}", "()", "$$", "\\)", "\\]", "\\}")
