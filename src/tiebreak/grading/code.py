"""The `code` assessor: a reply's program against the row's tests, in the sandbox."""

import re
import textwrap
from functools import lru_cache

from tiebreak.answers.code import find_program
from tiebreak.grading.program import assemble, closed
from tiebreak.grading.sandbox import run_tests
from tiebreak.grading.suite import Suite, UnusableTests, read_suite
from tiebreak.grading.verdict import NO_ANSWER, Verdict
from tiebreak.records.record import Record

CANNOT_FAIL = Verdict(None, "a program that does nothing passes the tests")
NOT_PYTHON = Verdict(False, "not valid Python")
_READS_INPUT = re.compile(r"\binput\b(?!_)\s*[(=]|\bstdin\b|\bopen\(0\b|\bfileinput\b|\bread\(0\b")


def assess_code(record: Record, body: str, timeout: float) -> Verdict:
    preamble, entry_point = record.preamble or "", record.extra("entry_point")
    try:
        suite = read_suite(record.tests or "", preamble, entry_point if isinstance(entry_point, str) else None)
    except UnusableTests as problem:
        return Verdict(None, str(problem))
    if (control := _control(suite, preamble, timeout)).correct is not False:
        return CANNOT_FAIL if control.correct else control
    if not body.strip():
        return NO_ANSWER
    if suite.cases:
        script = f"{closed(preamble)}\n{textwrap.dedent(find_program(body) or body)}"
        # Where a function is named, a program may still read the cases itself.
        if not suite.entry_point or _READS_INPUT.search(script):
            verdict = run_tests(script, suite, timeout, "script")
            if not suite.entry_point or verdict.correct is not False:
                return verdict
    if (program := assemble(body.replace("\r\n", "\n"), preamble, suite.names)) is None:
        return NOT_PYTHON
    return run_tests(program, suite, timeout, "module")


@lru_cache(maxsize=256)
def _control(suite: Suite, preamble: str, timeout: float) -> Verdict:
    """What the tests make of a program that does nothing."""
    return run_tests(closed(preamble), suite, timeout, "nothing")
