"""A row's tests, in whichever style they came, as the harness runs them."""

import ast
import json
import re
import textwrap
from dataclasses import dataclass
from typing import Any

from tiebreak.answers.code import parse_python
from tiebreak.answers.structured import NO_JSON, parse_json

_STRING = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\"""")
_INPUTS = ("inputs", "input", "stdin", "args")
_OUTPUTS = ("outputs", "output", "stdout", "expected_output", "expected")


class UnusableTests(Exception):
    """The message says why."""


@dataclass(frozen=True)
class Suite:
    source: str = ""
    doctests: str = ""
    cases: str = ""
    """Pairs of input and expected output, as JSON."""
    entry_point: str | None = None
    """The function that `check` or the cases call."""

    @property
    def names(self) -> set[str]:
        """The words that the tests use, among which is all that they need of the program."""
        return set(re.findall(r"\w+", f"{self.source} {self.doctests} {self.entry_point or ''}"))


def read_suite(tests: str | list[str], preamble: str, entry_point: str | None) -> Suite:
    items = _items(tests)
    value = _literal(items[0]) if len(items) == 1 else [_literal(item) for item in items]
    if cases := _cases(value):
        named = value.get("fn_name") if isinstance(value, dict) else None
        return Suite(
            cases=json.dumps(cases, default=list), entry_point=named or entry_point or _last_function(preamble)
        )
    text = "\n".join(items)
    if (tree := parse_python(text) or parse_python(textwrap.dedent(text))) is None:
        if re.search(r"^[ \t]*>>> ", text, re.M):
            return Suite(doctests=text)
        raise UnusableTests("the tests are not valid Python")
    if not tree.body:
        raise UnusableTests("no tests")
    doctests = [example for statement in tree.body if (example := _doctest(statement))]
    if "testmod" in text and (given := parse_python(preamble)):
        doctests += filter(None, map(_doctest, given.body))
    tree.body = [_asserted(statement) for statement in tree.body if not _doctest(statement)]
    return Suite(ast.unparse(tree), "\n\n".join(doctests), entry_point=entry_point or _last_function(preamble))


def _items(tests: str | list[str]) -> list[str]:
    """A table holds a list as its `repr`, which for a NumPy array has no commas."""
    if isinstance(tests, list):
        return tests
    if re.fullmatch(r"\s*\[[\s,]*\]\s*", _STRING.sub("", tests)):
        items = [_literal(item) for item in _STRING.findall(tests)]
        return [item for item in items if isinstance(item, str)]
    return [tests]


def _literal(text: str) -> Any:
    if (value := parse_json(text)) is not NO_JSON:
        return value
    tree = parse_python(text.strip())
    if not tree or len(tree.body) != 1 or not isinstance(tree.body[0], ast.Expr):
        return None
    try:
        return ast.literal_eval(tree.body[0].value)
    except (ValueError, TypeError, RecursionError):
        return None


def _cases(value: Any) -> list[tuple[Any, Any]]:
    """From a list of inputs beside a list of outputs, or from a list of objects that each have one of both."""

    def pair(case: Any) -> tuple[Any, Any] | None:
        found = [
            [case[name] for name in names if name in case] for names in (_INPUTS, _OUTPUTS) if isinstance(case, dict)
        ]
        return (found[0][0], found[1][0]) if found and all(found) else None

    if isinstance(value, list):
        pairs = list(filter(None, map(pair, value)))
        return pairs if len(pairs) == len(value) else []
    if (columns := pair(value)) is None:
        return []
    if not all(isinstance(column, list) for column in columns):
        return [columns]
    if len(columns[0]) != len(columns[1]):
        raise UnusableTests("the tests have unequal numbers of inputs and outputs")
    return list(zip(*columns, strict=True))


def _doctest(statement: ast.stmt) -> str | None:
    """The examples in a lone string, or in the docstring of a function that has nothing else."""
    if isinstance(statement, ast.FunctionDef) and is_stub(statement):
        statement = statement.body[0]
    text = statement.value.value if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant) else 0
    return text if isinstance(text, str) and ">>> " in text else None


def is_stub(function: ast.FunctionDef) -> bool:
    return all(
        isinstance(line, ast.Pass) or (isinstance(line, ast.Expr) and isinstance(line.value, ast.Constant))
        for line in function.body
    )


def _asserted(statement: ast.stmt) -> ast.stmt:
    """A comparison on its own can only be meant as a claim."""
    if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Compare | ast.BoolOp | ast.UnaryOp):
        return ast.Assert(statement.value, None)
    return statement


def _last_function(preamble: str) -> str | None:
    names = re.findall(r"^[ \t]*(?:async )?def (\w+)", preamble, re.M)
    return names[-1] if names else None
