"""The `code` assessor: a reply's program against the row's tests, in the sandbox."""

import re
from functools import lru_cache

from tiebreak.grading.program import READS_INPUT, assemble, assemble_script, closed
from tiebreak.grading.sandbox import run_tests
from tiebreak.grading.suite import Suite, UnusableTests, read_suite
from tiebreak.grading.verdict import NO_ANSWER, Verdict
from tiebreak.records.record import Record

CANNOT_FAIL = Verdict(None, "a program that does nothing passes the tests")
NOT_PYTHON = Verdict(False, "not valid Python")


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
    body = body.replace("\r\n", "\n")
    # Where the cases name a function, a program may still read them itself.
    if suite.cases and (not suite.entry_point or READS_INPUT.search(body)):
        script = assemble_script(body, preamble)
        verdict = NOT_PYTHON if script is None else run_tests(script, suite, timeout, "script")
        if not suite.entry_point or verdict.correct or not re.search(rf"\b{re.escape(suite.entry_point)}\b", body):
            return verdict
    program = assemble(body, preamble, suite.names)
    return NOT_PYTHON if program is None else run_tests(program, suite, timeout, "module")


@lru_cache(maxsize=256)
def _control(suite: Suite, preamble: str, timeout: float) -> Verdict:
    """What the tests make of a program that does nothing."""
    return run_tests(closed(preamble), suite, timeout, "nothing")
