"""Python and JSON literals, parsed and never run."""

import ast
import warnings
from typing import Any

from pydantic_core import from_json

NOT_A_LITERAL = object()


def parse_literal(text: str) -> Any:
    text = text.strip()
    try:
        return from_json(text) if "\\" not in text else _python(text)
    except (ValueError, TypeError):  # The latter for half of a surrogate pair.
        return _python(text)


def _python(text: str) -> Any:
    try:
        with warnings.catch_warnings(action="ignore"):  # about escapes such as \d
            return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError, OverflowError):
        return NOT_A_LITERAL


def literal_key(value: Any) -> str:
    """Equal for equal values, whatever their spacing, quotes or order of keys."""
    if isinstance(value, dict):
        return "{" + ",".join(sorted(f"{literal_key(k)}:{literal_key(v)}" for k, v in value.items())) + "}"
    if isinstance(value, set):
        return "set{" + ",".join(sorted(map(literal_key, value))) + "}"
    if isinstance(value, list | tuple):
        return ("[{}]" if isinstance(value, list) else "({})").format(",".join(map(literal_key, value)))
    return repr(int(value) if isinstance(value, float) and value.is_integer() else value)
