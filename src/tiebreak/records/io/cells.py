"""One value of a table, however a spreadsheet or pandas has spelt it."""

import ast
import re
import unicodedata
import warnings
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from tiebreak.records.io.frames import plain
from tiebreak.records.io.rows import Cell, SemicolonCell
from tiebreak.records.record import FALSE_WORDS, MISSING_WORDS, TRUE_WORDS, content_text

_NO_VALUE = {"", "nan", "NaN", "<NA>", "#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"}
_STRING = r"""'(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?"""
_ARRAY_GAP = re.compile(rf"({_STRING}|[}}\]])(\s++(?=['\"{{\[]))?")
_COMMA_NUMBER = re.compile(r"[-−+]?(\d+|\d{1,3}([. \xa0\u202f]\d{3})+),\d+([eE][-+]?\d+)?")
_EITHER_COMMA = re.compile(r"[-−+]?[1-9]\d{0,2},\d{3}")
_POINT_NUMBER = re.compile(r"[-−+]?(\d+|\d{1,3}(,\d{3})+)\.(\d{1,2}|\d{4,})|\d+(,\d+){2,}")
_SPEAKERS = {"human": "user", "gpt": "assistant"}


def is_missing(value: Any) -> bool:
    return value is None or value != value or (isinstance(value, Cell) and value.strip() in _NO_VALUE)


def is_label(value: Any) -> bool:
    word = str(value).strip().lower()
    return word in TRUE_WORDS or word in FALSE_WORDS


def is_number(value: Any) -> bool:
    return not isinstance(value, bool) and bool(
        re.fullmatch(r"[-−+]?\.?\d[\d.,\s]*+([eE][-+]?\d+)?", str(value).strip())
    )


class _NumPyValues(ast.NodeTransformer):
    """`nan`, `np.float64(1.5)` and `array([1], dtype=object)` as plain values."""

    def visit_Name(self, node: ast.Name) -> ast.AST:
        return ast.Constant(None) if node.id == "nan" else node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        return self.visit(node.args[0]) if node.args and ast.unparse(node.func).startswith(("np.", "array")) else node


def nested(value: Any) -> Any:
    """The list or dictionary that a text spells in JSON or Python. Anything else is given back as it is."""
    if not isinstance(value, str) or value.lstrip()[:1] not in ("[", "{"):
        return value
    with suppress(ValueError):
        return from_json(str(value))
    with (
        suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError),
        warnings.catch_warnings(action="ignore"),
    ):
        if re.fullmatch(r"\[[\w\s.+-]*+\]", value):  # NumPy's numbers and flags
            value = f"[{', '.join(value[1:-1].split())}]"
        # NumPy prints an array with no commas, and Python would run its strings together.
        source = _ARRAY_GAP.sub(lambda match: match[1] + "," * bool(match[2]), value.strip())
        return plain(ast.literal_eval(_NumPyValues().visit(ast.parse(source, mode="eval"))))
    return value


def messages(value: Any) -> list[dict[str, Any]] | None:
    """Chat messages, also in ShareGPT's spelling, or None if the value is something else."""
    turns = nested(value) if isinstance(value, Cell) and re.match(r"\[\s*\{", value) else value
    if not isinstance(turns, list) or not turns or not all(isinstance(turn, dict) for turn in turns):
        return None
    if all({"from", "value"} <= turn.keys() for turn in turns):
        return [{"role": _SPEAKERS.get(str(t["from"]), t["from"]), "content": t["value"]} for t in turns]
    return turns if all("role" in turn for turn in turns) else None


def text_of(value: Any) -> str:
    is_whole = isinstance(value, float) and value.is_integer() and abs(value) < 1e15  # pandas makes 18 into 18.0
    return "" if is_missing(value) else str(int(value)) if is_whole else content_text(value)


def words(value: Any) -> list[str]:
    return re.findall(r"\w+", text_of(value).casefold())


def mostly(truths: Iterable[Any], share: float = 0.5) -> bool:
    found = list(truths)
    return sum(map(bool, found)) > share * len(found)


def identifier(value: Any) -> Any:
    if isinstance(value, Cell):
        return re.sub(r"^(\d+)[.,]0$", r"\1", value.strip())
    return (int(value) if value.is_integer() else str(value)) if isinstance(value, float) else value


def uses_decimal_comma(values: Iterable[Any]) -> bool | None:
    """Whether 1,125 is a little over one, going by the numbers beside it. None if they do not say."""
    cells = [value for value in values if isinstance(value, str) and len(value) < 40]
    if any(_POINT_NUMBER.fullmatch(cell.strip()) for cell in cells):
        return False
    commas = [cell for cell in cells if _COMMA_NUMBER.fullmatch(cell.strip())]
    if any(not _EITHER_COMMA.fullmatch(cell.strip()) for cell in commas):
        return True
    if commas and isinstance(commas[0], SemicolonCell):
        return not any(cell.endswith(",000") for cell in commas)
    return None


def with_decimal_point(value: Any) -> Any:
    if not isinstance(value, str) or not _COMMA_NUMBER.fullmatch(value.strip()):
        return value
    return re.sub(r"[.\s]", "", value).replace(",", ".")


def number(value: Any, decimal_comma: bool | None) -> float | None:
    text = unicodedata.normalize("NFKC", str(value)).strip().replace("−", "-")
    if text.lower() in MISSING_WORDS:
        return None
    if _EITHER_COMMA.fullmatch(text) and decimal_comma is None:
        raise ValueError(f"the comma in {text} could mark decimals or thousands; write it like -1234.5")
    if not decimal_comma and re.fullmatch(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?", text):
        text = text.replace(",", "")
    elif decimal_comma and re.fullmatch(r"[-+]?[1-9]\d{0,2}\.\d{3}", text):
        raise ValueError(f"the point in {text} could mark decimals or thousands; write it like -1234,5")
    try:
        return float(with_decimal_point(text))
    except ValueError:
        raise ValueError(f"{text[:40]!r} is not a plain number; write it like -1234.5") from None
