"""Where a reply says what its answer is: in a field, a box or a tag, or after a word for "answer"."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from tiebreak.answers.answer import Marker
from tiebreak.answers.languages import Vocabulary, spellings, vocabulary
from tiebreak.answers.markup import LONGEST_ANSWER, braced
from tiebreak.answers.phrases import first_sentence

MOST_TRIED = 40
"""How many uses of each marker are tried, counting back from the end."""
EXPLICIT = ("field", "box", "tag")


class Statement(NamedTuple):
    start: int
    """Where its marker begins."""
    marker: Marker
    text: str
    language: str = "en"
    is_rough: bool = False
    """It gives an approximation."""


_GAP = r"[*_ ]{0,5}"
_SAID = (
    rf"(?:[*_,]{{0,3}} ?<adjectives>){{0,2}}(?: (?:to|for|from|among|based on) [^.:\n]{{1,80}}?)?{_GAP},? ?"
    rf"(?:(?P<link><links>)(?:{_GAP},? ?(?:<fillers>|(?P<rough><roughly>))(?= |,|[^\x00-\x7f]|\d),?)*"
    rf"(?:{_GAP}[:：,，、])?"
    rf"|(?P<colon>[:：]|=>?|→|[-–—](?= ))|(?P<heading>(?=\r?\n)))(?:[*_]{{1,3}}(?=\s))?\s{{0,8}}"
)
_LEADING_MARKS = re.compile(r"(?:[>•]\s*|[-*+] (?=\D|\d+\W*(?:\n|$)))+")
_HEADING = re.compile(r"[\W\d_]*(?:\w+ ){0,2}[*_]*")
_DISPLAY = re.compile(r"(?:\$\$|\\\[|```\w*\n)(.+?)(?:\$\$|\\\]|```)", re.S)
_LETTER = re.compile(r"\W{0,3}[A-Z](?![\w' ])")
_HASHES = re.compile(r"(?:(?<=\s)|^)#### *+(?![*A-Z][*\w]+ |\**\d+\. )([^\n#]{1,80})(?=\n|$)")
_FIELD = re.compile(r"""\\?["']\s*:\s*""")
_TAG = re.compile(r"[>\]](.*?)(?:</(?:final_?)?answer>|\[/answer\])", re.I | re.S)
_BOX = re.compile(r"\\(?:boxed|fbox)\s*(?:(\{)|(?<=\s)([^\s$]+))|<\|begin_of_box\|>(.{1,2000}?)<\|end_of_box\|>", re.S)
_BETWEEN_BOXES = r"(?:[\s$,;]|\\[()\[\], ]|\\q?quad|\\text\{|\}|<and>|(?P<or><or>)|[a-z](?:_\d)? ?=)*"
_BLANK_TO_FILL = re.compile(r"_{3,}|\.{3}|<[\w ]*answer[\w ]*>")
_BRACKET = re.compile(r"""[{}\[\]]|"(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'""")
_STRING_END = re.compile(
    r"""(?<!\\)(["'])[ \t]*(?:,\s*["'][\w ]{1,40}["']\s*:|,?\s*\}\s*(?:`|\n|$)|,?[ \t]*(?:\n|$))"""
)
_ESCAPE = re.compile(r"""\\(["'\\/]|u[0-9a-fA-F]{4}|[nt])""")
_LATEX = re.compile(r"\\(?:frac|sqrt|text|times|theta|tan|neq?\b|nu\b|pi\b|boxed)")


def answer_field(text: str) -> Statement | None:
    """The last `answer` or `final_answer` field, in JSON as models write it, which is often not valid."""
    if "{" not in text and '":' not in text:
        return None
    lowered = _lowered(text)
    for start in _places(lowered, "answer"):
        if match := _FIELD.match(text, start + 6):
            is_own = lowered.endswith(('"', "'", "final_", "final", "final "), 0, start)
            if is_own and (value := _field_value(text[match.end() : match.end() + 4 * LONGEST_ANSWER])):
                return Statement(start, "field", value)
    return None


def statements(text: str, has_options: bool = False) -> Iterator[Statement]:
    """Those that are not fields, last first."""
    lowered, is_ascii = _lowered(text), text.isascii()
    nouns = spellings("answer", is_ascii) | spellings("choice", is_ascii)
    marks = [noun for noun in (*nouns, "\\boxed", "\\fbox", "<|begin_of_box", "####", "\na:") if noun in lowered]
    places = [(start, mark) for mark in marks for start in _places(lowered, mark)]
    for start, mark in sorted(places, reverse=True):
        if mark == "answer" and lowered.endswith(("<", "[", "<final_", "<final"), 0, start):
            found = _tagged(text, start)
        elif mark in nouns:
            found = _said(text, start, mark, nouns[mark])
            if found and not has_options and mark in spellings("choice") and not _LETTER.match(found.text):
                continue
        elif mark == "####":
            hashes = _HASHES.match(text, start)
            is_heading = (
                hashes and text[hashes.end() :].strip() and not re.fullmatch(r"\W{0,2}\d\S*[\w ]{0,12}\s*", hashes[1])
            )
            found = Statement(start, "label", hashes[1]) if hashes and not is_heading else None
        elif mark == "\na:":
            line = text[start + 3 :].strip()
            found = Statement(start + 1, "label", line) if text[start + 1] == "A" and "\n" not in line else None
        else:
            found = _boxes(text, start)
        if found and found.text.strip():
            yield found


def _lowered(text: str) -> str:
    """In lower case, with every character where it was."""
    lowered = text.lower()
    return lowered if len(lowered) == len(text) else text.replace("İ", "i").lower()


def _places(text: str, word: str) -> Iterator[int]:
    start = len(text)
    for _ in range(MOST_TRIED):
        if (start := text.rfind(word, 0, start)) < 0:
            return
        yield start


def _tagged(text: str, start: int) -> Statement | None:
    match = _TAG.match(text, start + 6, start + 50 * LONGEST_ANSWER)
    return Statement(start, "tag", match[1].strip()) if match and not _BLANK_TO_FILL.fullmatch(match[1]) else None


def _said(text: str, start: int, noun: str, language: str) -> Statement | None:
    words, end = vocabulary(language), start + len(noun)
    lead = text[max(0, start - 60) : start].rpartition("\n")[2]
    if (noun[0].isascii() and lead[-1:].isalpha() and lead[-1].isascii()) or words.pattern(r"<pointers> \Z").search(
        lead[-14:]
    ):
        return None
    if lead.count("`") % 2 or lead.endswith(('("', "('", ' "')):  # In a piece of code, or quoted.
        return None
    match = words.pattern(_SAID).match(text, end, end + 200)
    if not match:  # Some languages put their verb after the value, or have none.
        match = words.pattern(r"(?P<link>(?P<rough>(?!))?)[*_]{0,2} ?(?=[*$(]*(?:-?\d|(?-i:[A-J])\b))").match(text, end)
        if not match or not (words.is_verbless or noun in spellings("choice")):
            return None
    elif (match["colon"] == "=" and text[start].islower()) or (
        match["heading"] is not None and not (_HEADING.fullmatch(lead) and _is_headed(lead + text[start]))
    ):  # An assignment in a program.
        return None
    rest = text[match.end() : match.end() + LONGEST_ANSWER]
    value = (_rows(rest) if "\n" in match[0] else None) or _value(rest, words)
    marker: Marker = "label" if match["link"] is None else "phrase"
    return Statement(start, marker, value, language, bool(match["rough"])) if value else None


def _is_headed(line: str) -> bool:
    """Not so "return answer"."""
    return not line.lstrip()[0].islower()


def _rows(rest: str) -> str | None:
    """Several lines of one answer, as a grid or a list has. A sentence or a new label is no further row."""
    first, *others = rest.strip().partition("\n\n")[0].splitlines() or [""]
    is_numbered = re.match(r"1[.)] ", first)
    rows = [first]
    for line in others:
        if not is_numbered and (
            re.search(r"[.!?。`]\s*$", rows[-1] + "\n" + line, re.M) or (":" in line) != (":" in first)
        ):
            break
        rows.append(line)
    return "\n".join(rows) if len(rows) > 1 and not re.match(r"[-*+•>] |\$\$|\\\[|```|[\[{]", first) else None


def _value(rest: str, words: Vocabulary) -> str | None:
    """The rest of the sentence or line, unless it is talk about the answer."""
    rest = rest.lstrip()
    if marks := _LEADING_MARKS.match(rest):
        items = re.match(r"(?:[-*+•] [^\n]{1,200}(?:\n|$)){2,}", rest)
        if items:
            return ", ".join(item[2:].strip() for item in items[0].splitlines())
        rest = rest[marks.end() :]
    if display := _DISPLAY.match(rest):
        return display[1].strip()
    if rest[:1] in ("[", "{") and (value := _balanced(rest)) and "\n" in value:
        return value
    line = rest.partition("\n")[0].strip()
    if not line:
        return None
    if (
        line[0] in "\"'`"
        and (close := line.find(line[0], 1)) > 0
        and re.match(r"$|[.!]|, (?![\"'`])", line[close + 1 :])
    ):
        return line[: close + 1]
    if line[0] not in "[{":
        line = first_sentence(line)
        if len(line) > 8 and (
            reason := words.pattern(r"[,，]? ?\(?<reasons>|; (?=[a-z]{2,} [a-z]{2})").search(line, 1)
        ):
            line = line[: reason.start()]
    line = line.rstrip("!！") if line.rstrip("!").endswith(("*", "$")) else line.removesuffix("。")
    if line.count("**") % 2:
        line = re.sub(r"^\*\*|\*\*(?![\w(-])", "", line, count=1)
    if line.count('"') == 1:  # What is left of broken JSON.
        line = line.rstrip('",}')
    if words.words("endings"):
        line = words.pattern(r" ?<endings>[.।]?\Z").sub("", line)
    line = line.strip() if line.endswith(("..", "m.")) else line.strip().removesuffix(".")
    is_talk = line[:1].isalpha() and words.pattern(r"<comments>|(?:<answer>|<choice>)\W{0,3}[:：]").match(line)
    is_title = is_talk and line.istitle() and ":" not in line
    return (
        line
        if line.strip("*_ ") and not line.rstrip("*").endswith(("?", ":", "：")) and (is_title or not is_talk)
        else None
    )


def _boxes(text: str, start: int) -> Statement | None:
    """Boxes side by side are one answer, as two roots are. Words between them make the later one a correction."""
    found = _box(text, start)
    if found is None:
        return None
    contents, joint = [found[0]], ", "
    between = vocabulary("en", not text.isascii()).pattern(_BETWEEN_BOXES)
    while len(contents) < 12 and (earlier := text.rfind("\\boxed", max(0, start - 300), start)) >= 0:
        box = _box(text, earlier)
        gap = between.fullmatch(text, box[1], start) if box and start - box[1] < 40 else None
        if not box or not gap or not re.search(r"[,;a-z\u4e00-\u9fff]", gap[0]):
            break
        contents.insert(0, box[0])
        start, joint = earlier, " or " if gap["or"] else joint
    return Statement(start, "box", contents[0] if len(set(contents)) == 1 else joint.join(contents))


def _box(text: str, start: int) -> tuple[str, int] | None:
    """Its content, and where it ends."""
    if not (match := _BOX.match(text, start, start + LONGEST_ANSWER + 40)):
        return None
    content = braced(text, match.start(1)) if match[1] else match[2] or match[3]
    if not content or not content.strip() or _BLANK_TO_FILL.fullmatch(content):
        return None
    return content.strip(), match.end() + (len(content) + 1 if match[1] else 0)


def _field_value(rest: str) -> str | None:
    """Models leave raw newlines, LaTeX backslashes and unescaped quotes in a string, or never close it."""
    if rest[:1] in ("[", "{"):
        return _balanced(rest)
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
    return None if _BLANK_TO_FILL.fullmatch(text) else text or '""'


def _balanced(text: str) -> str | None:
    depth = 0
    for bracket in _BRACKET.finditer(text):
        depth += (bracket[0] in ("{", "[")) - (bracket[0] in ("}", "]"))
        if depth == 0:
            return text[: bracket.end()]
    return None
