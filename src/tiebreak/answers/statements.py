"""Where a reply says what its answer is: in a box or a tag, or after a word for "answer"."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from tiebreak.answers.answer import Marker
from tiebreak.answers.fields import BLANK_TO_FILL, balanced
from tiebreak.answers.languages import Vocabulary, spellings, vocabulary
from tiebreak.answers.markup import LONGEST_ANSWER, braced, lowered, places
from tiebreak.answers.phrases import first_sentence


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
_VERBLESS = r"[*_]{0,2} ?(?=[*$(]*(?:-?\d|(?-i:[A-J])\b))"
_BULLETS = re.compile(r"(?:[-*+•] [^\n]{1,200}(?:\n|$)){2,}")
_QUOTED = re.compile(r"""(["'`])(?:(?!\1).)*\1(?=$|[.!]|, (?!["'`]))""")
_LEADING_MARKS = re.compile(r"(?:[>•]\s*|[-*+] (?=\D|\d+\W*(?:\n|$)))+")
_HEADING = re.compile(r"[\W\d_]*(?:\w+ ){0,2}[*_]*")
_DISPLAY = re.compile(r"(?:\$\$|\\\[|```\w*\n)(.+?)(?:\$\$|\\\]|```)", re.S)
_LETTER = re.compile(r"\W{0,3}[A-Z](?![\w' ])")
_HASHES = re.compile(r"(?:(?<=\s)|^)#### *+(?![*A-Z][*\w]+ |\**\d+\. )([^\n#]{1,80})(?=\n|$)")
_TAG = re.compile(r"[>\]](.*?)(?:</(?:final_?)?answer>|\[/answer\])", re.I | re.S)
_BOX = re.compile(r"\\(?:boxed|fbox)\s*(?:(\{)|(?<=\s)([^\s$]+))|<\|begin_of_box\|>(.{1,2000}?)<\|end_of_box\|>", re.S)
_BETWEEN_BOXES = r"(?:[\s$,;]|\\[()\[\], ]|\\q?quad|\\text\{|\}|<and>|(?P<or><or>)|[a-z](?:_\d)? ?=)*"


def statements(text: str, has_options: bool = False) -> Iterator[Statement]:
    """Last first."""
    lower, is_ascii = lowered(text), text.isascii()
    nouns = spellings("answer", is_ascii) | spellings("choice", is_ascii)
    marks = [noun for noun in (*nouns, "\\boxed", "\\fbox", "<|begin_of_box", "####", "\na:") if noun in lower]
    found_marks = [(start, mark) for mark in marks for start in places(lower, mark)]
    for start, mark in sorted(found_marks, reverse=True):
        if mark == "answer" and lower.endswith(("<", "[", "<final_", "<final"), 0, start):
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


def _tagged(text: str, start: int) -> Statement | None:
    match = _TAG.match(text, start + 6, start + 50 * LONGEST_ANSWER)
    return Statement(start, "tag", match[1].strip()) if match and not BLANK_TO_FILL.fullmatch(match[1]) else None


def _said(text: str, start: int, noun: str, language: str) -> Statement | None:
    words, end = vocabulary(language), start + len(noun)
    lead = text[max(0, start - 60) : start].rpartition("\n")[2]
    is_in_word = noun[0].isascii() and lead[-1:].isascii() and lead[-1:].isalpha()
    is_quoted = lead.count("`") % 2 or lead.endswith(('("', "('", ' "'))
    if is_in_word or is_quoted or words.pattern(r"<pointers> \Z").search(lead[-14:]):
        return None
    marker: Marker = "phrase"
    if match := words.pattern(_SAID).match(text, end, end + 200):
        is_assignment = match["colon"] == "=" and text[start].islower()
        if is_assignment or (match["heading"] is not None and not _is_heading(lead + text[start])):
            return None
        marker = "label" if match["link"] is None else "phrase"
    elif words.is_verbless or noun in spellings("choice"):
        match = words.pattern(_VERBLESS).match(text, end)
    if not match:
        return None
    rest = text[match.end() : match.end() + LONGEST_ANSWER].lstrip()
    value = (_rows(rest) if "\n" in match[0] else None) or _block(rest) or _clause(rest, words)
    return Statement(start, marker, value, language, bool(match.groupdict().get("rough"))) if value else None


def _is_heading(line: str) -> bool:
    """Up to the first letter of "answer". Not so "return answer"."""
    return bool(_HEADING.fullmatch(line[:-1])) and not line.lstrip()[0].islower()


def _rows(rest: str) -> str | None:
    """Several lines of one answer, as a grid or a list has. A sentence or a new label is no further row."""
    first, *others = rest.rstrip().partition("\n\n")[0].splitlines() or [""]
    if re.match(r"[-*+•>] |\$\$|\\\[|```|[\[{]", first):
        return None
    rows, is_numbered = [first], re.match(r"1[.)] ", first)
    for line in others:
        is_sentence = any(one.rstrip().endswith((".", "!", "?", "。", "`")) for one in (rows[-1], line))
        if not is_numbered and (is_sentence or (":" in line) != (":" in first)):
            break
        rows.append(line)
    return "\n".join(rows) if len(rows) > 1 else None


def _block(rest: str) -> str | None:
    """A value that shows where it ends: a list, a displayed formula, or brackets over several lines."""
    if bullets := _BULLETS.match(rest):
        return ", ".join(item[2:].strip() for item in bullets[0].splitlines())
    if display := _DISPLAY.match(rest):
        return display[1].strip()
    value = balanced(rest) if rest.startswith(("[", "{")) else None
    return value if value and "\n" in value else None


def _clause(rest: str, words: Vocabulary) -> str | None:
    """Up to the end of the sentence or the reason for it, unless that is only talk about the answer."""
    marks = _LEADING_MARKS.match(rest)
    line = rest[marks.end() if marks else 0 :].partition("\n")[0].strip()
    if quoted := _QUOTED.match(line):
        return quoted[0]
    if not line.startswith(("[", "{")):
        line = first_sentence(line)
        reason = (
            words.pattern(r"[,，]? ?\(?<reasons>|; (?=[a-z]{2,} [a-z]{2})").search(line, 1) if len(line) > 8 else None
        )
        line = line[: reason.start()] if reason else line
    line = _trimmed(line, words)
    if not line.strip("*_ ") or line.rstrip("*").endswith(("?", ":", "：")):
        return None
    is_talk = line[0].isalpha() and words.pattern(r"<comments>|(?:<answer>|<choice>)\W{0,3}[:：]").match(line)
    is_title = line.istitle() and ":" not in line
    return None if is_talk and not is_title else line


def _trimmed(line: str, words: Vocabulary) -> str:
    """Without what belongs to the sentence round it: its closing mark or verb, or half of its bold type or quotes."""
    line = line.rstrip("!！") if line.rstrip("!").endswith(("*", "$")) else line.removesuffix("。")
    if line.count("**") % 2:
        line = re.sub(r"^\*\*|\*\*(?![\w(-])", "", line, count=1)
    if line.count('"') == 1:
        line = line.rstrip('",}')
    if words.words("endings"):
        line = words.pattern(r" ?<endings>[.।]?\Z").sub("", line)
    return line.strip() if line.endswith(("..", "m.")) else line.strip().removesuffix(".")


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
    if not content or not content.strip() or BLANK_TO_FILL.fullmatch(content):
        return None
    return content.strip(), match.end() + (len(content) + 1 if match[1] else 0)
