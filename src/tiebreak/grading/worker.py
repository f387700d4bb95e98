"""Symbolic comparison in a process that can be killed. SymPy can run for ever, and its timers need a main thread."""

import json
import logging
import re
import subprocess
import sys
import threading
import weakref
from contextlib import suppress
from dataclasses import replace
from typing import IO, Any

from tiebreak.errors import TiebreakError
from tiebreak.grading.verdict import BROKEN_GOLD, UNREAD, Verdict

MEMORY_BYTES = 4 << 30
# Parts of an answer can reach SymPy's `eval`. Mathematics needs none of these.
_NOT_MATHEMATICS = re.compile(
    r"__|[\"`]|'.*'.*\)|\b(?:import|eval|exec|open|getattr|chr|sympify)\b|[a-z)]\.[a-z_]{2}", re.I
)
_VERDICTS = {"True": Verdict(True), "False": Verdict(False), "None": UNREAD}


class SymbolicChecker:
    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._lock = threading.Lock()
        self._process: subprocess.Popen[str] | None = None

    def compare(self, gold: str, answer: str) -> Verdict:
        with self._lock:
            process = self._process = self._process or self._start()
            assert process.stdin and process.stdout
            timer = threading.Timer(self._timeout, process.kill)
            timer.start()
            replies = []
            with suppress(BrokenPipeError):
                print(
                    json.dumps([gold, "" if _NOT_MATHEMATICS.search(answer) else answer]),
                    file=process.stdin,
                    flush=True,
                )
                replies = [process.stdout.readline().strip() for _ in range(2)]
            timer.cancel()
            timer.join()
            if not replies or not all(replies) or process.poll() is not None:
                _end(process)
                self._process = None
        if replies[:1] != ["True"]:
            return BROKEN_GOLD
        return _VERDICTS.get(replies[1], Verdict(None, "timed out"))

    def _start(self) -> "subprocess.Popen[str]":
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
        )
        weakref.finalize(self, _end, process)
        if not process.stdout or process.stdout.readline() != "ready\n":
            raise TiebreakError("math-verify did not start; reinstall it with: pip install 'math-verify[antlr4_13_2]'")
        return process


def _end(process: "subprocess.Popen[str]") -> None:
    process.kill()
    with suppress(OSError, ValueError):
        process.communicate()


def _serve(requests: IO[str], replies: IO[str]) -> None:
    """For each pair, says whether the gold answer parses, then whether the two are equal, or None if only it does."""
    from math_verify import LatexExtractionConfig, parse

    # Units have been taken off already, and its own list of them holds products such as `ab`.
    keeping_units = replace(LatexExtractionConfig().normalization_config, units=False)
    extraction = LatexExtractionConfig(boxed_match_priority=0, normalization_config=keeping_units)

    def parsed(latex: str) -> Any:
        # Unwrapped, 2\sqrt{3} would be read as 2.
        options = {"fallback_mode": "no_fallback", "extraction_mode": "first_match", "parsing_timeout": None}
        return parse(f"$\\boxed{{{latex}}}$", [extraction], **options) if latex else []

    logging.disable()
    parsed("1+x")
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    print("ready", file=replies, flush=True)
    for line in requests:
        gold, answer = json.loads(line)
        print(bool(expected := parsed(gold)), file=replies, flush=True)
        given = parsed(answer) if expected else []
        print(_are_equal(expected[0], given[0]) if given else None, file=replies, flush=True)


def _are_equal(gold: Any, answer: Any) -> bool:
    """math-verify rounds to six places, which makes all tiny values equal, so numbers are compared by their ratio."""
    from math_verify import verify
    from sympy import Expr, Float  # type: ignore[import-untyped]

    with suppress(Exception):
        if all(isinstance(one, Expr) and one.is_number and one.is_finite is not False for one in (gold, answer)):
            a, b = gold.doit().evalf(60), answer.doit().evalf(60)
            tolerance = 5e-6 if gold.has(Float) or answer.has(Float) else 1e-45
            if abs(a - b) > tolerance * max(abs(a), abs(b)) and min(abs(a), abs(b)) + abs(a - b) > 1e-150:
                return False
    return bool(verify(gold, answer, timeout_seconds=None, allow_set_relation_comp=True))


if __name__ == "__main__":
    channel, sys.stdout = sys.stdout, sys.stderr
    _serve(sys.stdin, channel)
