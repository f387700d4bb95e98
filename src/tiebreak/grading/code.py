"""The `code` assessor: the preamble, the candidate's program and the tests, run in the sandbox."""

import ast
import re
import textwrap
import warnings

from tiebreak.answers.finding import code_blocks, visible
from tiebreak.grading.sandbox import run_tests
from tiebreak.grading.verdict import NO_ANSWER, Verdict
from tiebreak.records.record import Record

_DEFINITION = re.compile(r"^(?:async def|def|class) (\w+)", re.M)


def assess_code(record: Record, text: str, timeout: float) -> Verdict:
    tests = "\n".join(record.tests) if isinstance(record.tests, list) else record.tests or ""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(tests)
    except (SyntaxError, ValueError, RecursionError):
        return Verdict(None, "the tests are not valid Python")
    if not tree.body:
        return Verdict(None, "no tests")
    defined = [node.name for node in tree.body if isinstance(node, ast.FunctionDef)]
    if all(isinstance(node, ast.FunctionDef | ast.Import | ast.ImportFrom | ast.Assign) for node in tree.body):
        if defined == ["check"] and record.extra("entry_point"):
            tests += f"\ncheck({record.extra('entry_point')})"
        elif not any(name.startswith("test") for name in defined):
            return Verdict(None, "the tests are defined but never called")
    code = _program(visible(text), tests)
    if not code.strip():
        return NO_ANSWER
    preamble = record.preamble or ""
    # An indented completion goes on from the preamble's signature.
    code = code if preamble.strip() and not _DEFINITION.search(textwrap.dedent(code)) else textwrap.dedent(code)
    future = re.findall(r"^from __future__ import .*\n", code, re.M)
    code = re.sub(r"^from __future__ import .*\n", "", code, flags=re.M)
    return run_tests(f"{''.join(future)}{preamble}\n{code}", tests, timeout)


def _program(text: str, tests: str) -> str:
    """The first code block that defines something that the tests use; else the first block, or the whole text."""
    blocks = code_blocks(text) or re.findall(r"```\w*+[ \t]*+\n(.*?)(?:```|\Z)", text, re.S)
    used = set(re.findall(r"\w+", tests))
    useful = (block for block in blocks if used.intersection(_DEFINITION.findall(textwrap.dedent(block))))
    return next(useful, blocks[0] if blocks else text)
