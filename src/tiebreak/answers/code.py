"""Programs in a reply: where they are, and when two are the same. Nothing here runs them."""

import ast
import re
import textwrap
import warnings
from collections import Counter
from collections.abc import Hashable, Iterator
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple

LONGEST_PARSED = 200_000
LONGEST_GRAM = 4


class Block(NamedTuple):
    language: str
    """In lower case, and empty where the fence names none."""
    source: str
    start: int
    end: int
    """The block's place in the text, with its fences."""


_FENCE = re.compile(r"```+|~~~+|<code(?: [^<>\n]{0,80})?>(?=\r?\n)|<pre><code[^<>\n]{0,80}>|\[PYTHON\]")
_INFO = re.compile(r"[ \t]*+\{?\.?([A-Za-z][\w+#-]*+)?(?:[:. ,][^\n`(]{0,120}+|\})?\r?\n")
_INLINE_LANGUAGE = re.compile(r"(?:(python3?|py|json|sql|javascript|js|java|cpp|bash|sh)\b)?[ \t]*", re.I)
_NOT_PROGRAMS = set(
    "json jsonc jsonl json5 latex tex math markdown md output console csv pycon log mermaid tool_call".split()
)
_UNNAMED = {"", "text", "txt", "plain", "plaintext", "code"}
_SHELLS = {"bash", "sh", "shell", "zsh", "powershell", "cmd"}

_DEFINITION = re.compile(
    r"^[ \t]*+(?:(?:export|default|pub|async|public|private|protected|static|final|abstract|local) )*+"
    r"(?:(?:def|function|func|fn|fun) (?:\([^()\n]{1,80}\) )?(\w++)(?=[ ]?[(<\[]|\r?$)"
    r"|(?:class|struct|interface|enum|trait) (\w++)(?= ?[:({<]| extends | implements |\r?$)"
    r"|(?:const|let|var) (\w++) = (?:async )?(?:function\b|\([^()\n]{0,200}\) =>)"
    r"|(?!else\b|return\b|new\b)(?:[\w:<>,\[\]]{1,80}+[ *&]{1,3}){1,4}(\w++)"
    r" ?\([^;{}\n]{0,300}\)[\w ]{0,60}\s{0,20}\{)",
    re.M,
)
_SQL = re.compile(
    r"\s*+(?:--[^\n]*+\s*+)*+\(?(?:select\s(?:distinct\s+)?(?:\"[^\"]{1,80}\"|[^\s,]{1,200}+)(?:\s+as\s+\S+)?\s*(?:,|\sfrom\s|[-+*/|])"
    r"|select\s+(?:case\s+when|top\s+\d|\w+ ?\()|with\s+(?:recursive\s+)?\w+(?: ?\([^()]{0,200}\))?\s+as\s*\("
    r"|insert\s+into\s+\S+\s*(?:\(|values|select)|update\s+\S+\s+set\s+\S+\s*=|delete\s+from\s+\S+\s*(?:where|;|$)"
    r"|(?:create|alter|drop)\s+(?:or\s+replace\s+|unique\s+)?(?:table|view|index)\s)",
    re.I,
)
_SQL_START = re.compile(r"(?:^|: )[ \t`]*+(?=(?:select|with|insert|update|delete|create|alter|drop)\s)", re.I | re.M)
_SQL_GOES_ON = re.compile(
    r"\s*+(?:[(),]|(?:select|from|where|group by|order by|having|limit|union|(?:left |inner )?join)\b)", re.I
)
# Lines that prose and mathematics do not have, by their start or their end. The leading newline makes it quick.
_STATEMENT = re.compile(
    r"\n(?:[ \t]*+(?:return\b|pass\r?$|#include\s*[<\"]|import [\w.{*]|from [\w.]++ import |package [\w.]++;?\r?$"
    r"|(?:for|while|if|elif|with|try|def|class)\b[^\n]*:[ \t\r]*\n[ \t]"
    r"|(?:for|while|if|switch) ?\(|(?:const|var|int|auto) \w++ ?[=:;]|(?:print|console\.log)\()"
    r"|(?=.*+(?<=[;{ \t\r])).*?(?:[)\]\w\"'+];|(?:\) ?|\belse ?|=> ?|\w )\{)[ \t\r]*+$)",
    re.M,
)
_PUNCTUATION = re.compile(r"\w[(\[]|[={}<#]|\+\+|\n[ \t]|^\s*return (?:.*[^\w\s.!?]|-?\d+$|True|False|None)")
_SQL_SIGN = re.compile(r"[*=;(_<>]|\w\.\w|\b(?:order by|group by|limit \d)|^select (?!the |an? ).* from ", re.S)
_STRING = r"""\"\"\"(?s:.*?)(?:\"\"\"|\Z)|'''(?s:.*?)(?:'''|\Z)|"(?:[^"\\\n]|\\.)*+"?|'(?:[^'\\\n]|\\.)*+'?"""
_BLOCK_COMMENT = r"/\*(?s:.*?)(?:\*/|\Z)"
_NOT_WORDS = re.compile(rf"""{_BLOCK_COMMENT}|(?://|#)[^\n]*|(?:(?<!\w)|(?<=\b[rfb]))(?:{_STRING})""")
_WORD = re.compile(r"[^\W\d_]+[,.:!?]?")
_KEYWORDS = set(
    "if else elif for while in not and or is return import from as with lambda yield await async def class new const "
    "let var int long unsigned static public private final void throw throws raise try except assert del of none true "
    "false do then end break continue pass case default".split()
)
_REST = r"|\w+|\+\+|--|&&|\|\||<<|\*\*|->|[-+*/<>=!:]=+|\S)"
_BRACED_TOKEN = re.compile(rf"//[^\n]*|{_BLOCK_COMMENT}|(`[^`]*+`?|{_STRING}{_REST}")
_INDENTED_TOKEN = re.compile(rf"(?<![^\s])#[^\n]*|(\n[ \t]*+(?=[^\s#])|{_STRING}{_REST}")
_SQL_TOKEN = re.compile(rf"--[^\n]*|{_BLOCK_COMMENT}|('[^']*+'?|\"[^\"]*+\"?{_REST}")
_BRACED = re.compile(r"[;{][ \t\r]*(?://[^\n]*)?$|^[ \t]*+(?://|/\*)|;[ \t]*\}", re.M)


def code_blocks(text: str) -> list[Block]:
    """Every fenced block, whatever it holds. The last need not be closed."""
    blocks, place = [], 0
    while fence := _FENCE.search(text, place):
        if fence[0][0] in "`~" and (info := _INFO.match(text, fence.end())):
            language, start = info[1] or "", info.end()
            stop, place = _closing(text, fence[0], start)
        elif '"' in text[max(0, fence.start() - 500) : fence.start()].rpartition("\n")[2]:
            place = fence.end()  # It is in a string.
            continue
        else:
            named = _INLINE_LANGUAGE.match(text, fence.end())
            assert named
            language, start = named[1] or "", named.end()
            closing = {"<": "</code>(?:</pre>)?", "[": r"\[/PYTHON\]"}.get(fence[0][0], fence[0])
            close = re.compile(closing).search(text, start)
            stop, place = close.span() if close else (len(text), len(text))
        if (source := text[start:stop].replace("\r\n", "\n").rstrip().lstrip("\n")) or stop < len(text):
            blocks.append(Block(language.lower(), source, fence.start(), place))
    return blocks


def _closing(text: str, fence: str, start: int) -> tuple[int, int]:
    """Where a block's source stops, and where the block does. Within a line, a fence is part of the program."""
    for mark in re.compile(rf"{fence}{fence[0]}*+([A-Za-z]*+)([ \t\r]*+$)?", re.M).finditer(text, start):
        starts_line = text[max(0, mark.start() - 40) : mark.start()].rstrip(" \t").endswith("\n")
        ends_line = mark[2] is not None
        if starts_line and ends_line and mark[1]:  # The next block opens, and this one was never closed.
            return mark.start(), mark.start()
        if starts_line or (ends_line and not mark[1]):
            return mark.start(), mark.start(1)
    return len(text), len(text)


def is_program(block: Block) -> bool:
    if re.match(r'[\s\[]{0,40}\{\s*"[^"\n]{0,80}"\s*:', block.source):  # JSON, whatever the fence calls it.
        return False
    if block.language in _UNNAMED:
        return _bare_program(block.source) is not None
    return block.language not in _NOT_PROGRAMS and bool(block.source)


def program_parts(body: str) -> list[str]:
    """The reply's pieces of code, in order: its fenced programs, or else the code that it gives bare."""
    blocks = code_blocks(body)
    head = body[: blocks[0].start] if blocks else body.partition("```")[0]
    # Code and then a bare fence: the prompt opened the block that the reply closes.
    if blocks and not blocks[0].language and _bare_program(head) == head.rstrip().lstrip("\n"):
        blocks = []
    programs = [block for block in blocks if is_program(block)]
    # Shell commands beside a program only install or start it.
    programs = [block for block in programs if block.language not in _SHELLS] or programs
    if programs:
        return [block.source for block in programs]
    bare = _bare_program(head)
    return [bare] if bare else []


def find_program(body: str) -> str | None:
    """The reply's final program: without earlier drafts of it, or blocks that only show its use."""
    parts = [textwrap.dedent(part) for part in program_parts(body)]
    if len(parts) < 2:
        return parts[0] if parts else None
    kept: list[str] = []
    defined: set[str] = set()
    for part in reversed(parts):
        if (names := defined_names(part)) - defined:
            kept.append(part)
            defined |= names
    # Blocks that define nothing may be steps, which all count.
    return "\n\n".join(kept[::-1] or parts)


def defined_names(source: str) -> set[str]:
    return {"".join(names) for names in _DEFINITION.findall(source)}


def _bare_program(text: str) -> str | None:
    for verb in _SQL_START.finditer(text[:2000]):
        if _SQL.match(text, verb.end()) and (query := _query(text[verb.end() :])):
            return query
    if text.startswith("#!/"):
        return text.rstrip()
    if text.lstrip()[:1] in ("{", "[") or not (first := _STATEMENT.search(f"\n{text}") or _DEFINITION.search(text)):
        return None
    # Words in strings and comments are not talk.
    plain = _NOT_WORDS.sub(lambda match: "\n" * match[0].count("\n") + "0", text).split("\n")
    lines = text.split("\n")
    start = end = text.count("\n", 0, first.start())
    if _is_talk(plain[start]):
        return None
    while start and not _is_talk(plain[start - 1]):
        start -= 1
    while end < len(lines) and not (_is_talk(plain[end]) and not lines[end].startswith(("    ", "\t"))):
        end += 1
    source = "\n".join(lines[start:end]).replace("\r\n", "\n").rstrip().lstrip("\n")
    # A statement or two amid an explanation is a quotation, and "pass" or "import duties" is a phrase.
    is_most = _DEFINITION.search(source) or 2 * len(source) > len(text.strip())
    return source if is_most and _PUNCTUATION.search(source) else None


def _query(text: str) -> str | None:
    """The statements that a text opens with. "Select text from the menu" is not one."""
    first, *rest = re.split(r"(?<=;)(?=[ \t\r]*\n)|(?<=\S)(?=[ \t\r]*\n[ \t\r]*\n)", text.strip())
    query = first + "".join(takewhile(lambda part: _SQL.match(part) or _SQL_GOES_ON.match(part), rest))
    if query.endswith("`") and query.count("`") % 2:
        query = query[:-1]
    is_query = (query[:4].isupper() or _SQL_SIGN.search(first)) and not re.search(r"[a-z][.?!]$", first)
    return query if is_query else None


def _is_talk(line: str) -> bool:
    """Whether a line is a sentence, a heading, an item of a list or LaTeX."""
    if re.match(r"\*\*|[-*•] |\d+\. |\\[\[(]|\$\$", line) or re.search(r"\\[a-z]{2,20}\{", line):
        return True
    if re.match(r"[A-Z][a-z]* [a-z]+ ", line) and "=" not in line:
        return True
    run = 0
    for word in line.split():
        run = run + 1 if _WORD.fullmatch(word) and word.rstrip(",.:!?").lower() not in _KEYWORDS else 0
        if run >= 3 and not word.endswith(",") and not line.rstrip().endswith((";", "{", ",")) and "=" not in line:
            return True
    is_sentence = line[:1].isalpha() and not line[:1].islower() and "=" not in line
    return is_sentence and line.rstrip().endswith((".", "!", "?", ":", "。", "：", "！"))


def parse_python(source: str) -> ast.Module | None:
    if len(source) > LONGEST_PARSED:
        return None
    try:
        with warnings.catch_warnings(action="ignore"):  # about escapes such as \d
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def indentations(body: str) -> Iterator[str]:
    """The ways to read a function's body, unindented. Its first line may have lost its indent to a strip."""
    yield textwrap.dedent(body)
    if "\n" in body and not body[:1].isspace():
        for indent in ("    ", "  ", "\t", " " * 8):
            yield textwrap.dedent(indent + body)


def program_key(source: str) -> str:
    """Equal for programs that differ only in comments and layout."""
    return " ".join(_tokens(source))


def program_similarity(a: str, b: str) -> float:
    """From 0 to 1: the share of their tokens, and of their short runs of tokens, that two programs have in common."""
    return _f_score(a, b, 1)


def program_coverage(a: str, b: str) -> float:
    """Mostly how much of `b` is in `a`. A wrong program tends to lack a step that the right ones have."""
    return _f_score(a, b, 3)


def _f_score(a: str, b: str, beta: int) -> float:
    ours, theirs = _grams(a), _grams(b)
    total = len(ours) + beta**2 * len(theirs)
    return (1 + beta**2) * len(ours & theirs) / total if total else 1.0


def dice(a: Counter[Hashable], b: Counter[Hashable]) -> float:
    total = a.total() + b.total()
    return 2 * sum(min(a[item], b[item]) for item in a.keys() & b.keys()) / total if total else 1.0


@lru_cache(maxsize=1024)
def _grams(source: str) -> frozenset[Hashable]:
    """Within a run, one variable's name is as good as another's."""
    tokens = _tokens(source)
    shape = tuple(
        "" if token.isidentifier() and token not in _KEYWORDS and before not in (".", ":") and after != "(" else token
        for before, token, after in zip(("", *tokens), tokens, (*tokens[1:], ""), strict=False)
    )
    runs = (shape[i : i + n] for n in range(2, LONGEST_GRAM + 1) for i in range(len(shape) - n + 1))
    return frozenset((*tokens, *runs))


@lru_cache(maxsize=1024)
def _tokens(source: str) -> tuple[str, ...]:
    if _SQL.match(source):
        tokens = (token if token[0] in "'\"" else token.lower() for token in _SQL_TOKEN.findall(source) if token)
        return tuple(token for token in tokens if token != ";")
    tidied = _tidied_python(source)
    pattern = _BRACED_TOKEN if tidied is None and _BRACED.search(source) else _INDENTED_TOKEN
    return tuple(filter(None, pattern.findall(tidied or textwrap.dedent(source).strip())))


def _tidied_python(source: str) -> str | None:
    """One spelling of a Python program, without its docstrings. None for any other language."""
    tree = next(filter(None, map(parse_python, indentations(source))), None)
    if tree is None or source.rstrip().endswith(";"):
        return None
    for node in ast.walk(tree):
        is_scope = isinstance(node, ast.Module | ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
        if is_scope and ast.get_docstring(node, clean=False) is not None:  # type: ignore[arg-type]
            del node.body[0]  # type: ignore[attr-defined]
    try:
        return ast.unparse(tree)
    except (RecursionError, ValueError):
        return None
