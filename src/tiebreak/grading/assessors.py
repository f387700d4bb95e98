"""Decides whether a candidate is right, by the assessor that its row names or that its gold answer suggests."""

import json
import re
from collections.abc import Callable
from fractions import Fraction
from typing import Any

from tiebreak.answers import Context, answer_key, find_answer
from tiebreak.answers.canonical import option_letter, plain, unwrap
from tiebreak.answers.finding import LONGEST_ANSWER, visible
from tiebreak.answers.literals import NOT_A_LITERAL, literal_key, parse_literal
from tiebreak.answers.numbers import parse_number
from tiebreak.errors import InputError, first_line
from tiebreak.grading.code import assess_code
from tiebreak.grading.verdict import BROKEN_GOLD, NO_ANSWER, NO_GOLD, Verdict
from tiebreak.grading.worker import SymbolicChecker
from tiebreak.records.record import Candidate, Record, calls_text, parse_label, prompt_text

ASSESSORS = ("math", "choice", "text", "exact", "literal", "code")
OwnAssessor = Callable[[Record, Candidate], bool | None]
_NUMBER = re.compile(r"(?<![\w.])-?\d+(?:,\d{3})*(?:\.\d+)?(?!\w)")
_MATHEMATICS = re.compile(r"\\[a-z]+|\^|\d[a-z]\b|\d\s*[+*/=]|[√π]")
_PROSE = re.compile(r"(?<![\\\w])[A-Za-z]{2,} [A-Za-z]{2,}")


class Grader:
    def __init__(self, assessor: str | OwnAssessor | None, timeout: float) -> None:
        self._assessor, self._timeout = assessor, timeout
        self._symbols = SymbolicChecker(timeout)

    def assessor_for(self, record: Record) -> str | OwnAssessor:
        chosen = self._assessor or (record.assessor and record.assessor.lower()) or _obvious_assessor(record)
        if isinstance(chosen, str) and chosen not in ASSESSORS:
            raise InputError(f"id {record.id!r}: field assessor: {chosen!r} is not one of {', '.join(ASSESSORS)}")
        return chosen

    def grade(self, record: Record, candidate: Candidate) -> Verdict:
        assessor = self.assessor_for(record)
        if callable(assessor):
            try:
                return Verdict(parse_label(assessor(record, candidate)))
            except Exception as error:
                return Verdict(None, f"the assessor failed: {first_line(error)}")
        if assessor == "code":
            return assess_code(record, candidate.text, self._timeout)
        if record.gold is None or record.gold == [] or (record.gold == "" and assessor != "literal"):
            return NO_GOLD
        if assessor == "exact":
            return Verdict((calls_text(candidate.tool_calls) or candidate.text) == _as_text(record.gold))
        context = Context.of(prompt_text(record.prompt))
        # A list of accepted answers, unless the answer is itself a list.
        golds = record.gold if isinstance(record.gold, list) and assessor != "literal" else [record.gold]
        assess = {"math": self._math, "choice": _choice, "text": _text, "literal": _literal}[assessor]
        verdicts = [assess(gold, candidate.text, context) for gold in golds]
        return next((verdict for verdict in verdicts if verdict.correct), verdicts[0])

    def _math(self, gold: Any, text: str, context: Context) -> Verdict:
        expected = _gold_answer(gold)
        number = parse_number(answer_key(expected))
        if number is None and (
            expected.count("{") != expected.count("}") or self._symbols.compare(plain(expected), "").correct is None
        ):
            return BROKEN_GOLD
        if (found := find_answer(text)) is None:
            return NO_ANSWER
        answer = context.options.get(option_letter(found.text, context) or "", found.text)
        if answer_key(answer) == answer_key(expected):
            return Verdict(True)
        value = parse_number(answer_key(answer))
        if number is not None and value is not None:  # SymPy would round both to six places.
            percent = ("%" in answer and value == 100 * number) or ("%" in expected and number == 100 * value)
            return Verdict(percent or _rounds_to(number, answer) or _rounds_to(value, expected))
        if number is not None and _PROSE.search(answer := plain(answer)):
            stated = [Fraction(match.replace(",", "")) for match in _NUMBER.findall(answer)]
            return Verdict(stated == [number] and not re.search(r"\bnot\b|n't", answer))
        return self._symbols.compare(plain(expected), plain(answer))


def _rounds_to(exact: Fraction, decimal: str) -> bool:
    """A decimal of six or more significant digits stands for a fraction that no decimal can give."""
    match = re.fullmatch(r"-?\d*\.(\d+)", plain(decimal))
    if not match or len(match[0].replace(".", "").lstrip("-0")) < 6 or 10**200 % exact.denominator == 0:
        return False
    return round(exact, len(match[1])) == Fraction(match[0])


def _as_text(gold: Any) -> str:
    return gold if isinstance(gold, str) else json.dumps(gold, ensure_ascii=False)


def _gold_answer(gold: Any) -> str:
    """A gold field may hold a worked solution, or a remnant of its marker."""
    text = _as_text(gold)
    found = find_answer(text)
    return (
        found.text if found and found.marker not in ("bare", "conclusion") else re.sub(r"^\s*#+\s+", "", text).strip()
    )


def _obvious_assessor(record: Record) -> str:
    if record.tests:
        return "code"
    gold = record.gold
    if isinstance(gold, list) and gold and all(isinstance(item, str) for item in gold):
        gold = gold[0]
    context, answer = Context.of(prompt_text(record.prompt)), _gold_answer(gold)
    if re.fullmatch(r"\(?[A-Z]\)?", answer) or (context.options and answer_key(answer, context) in context.options):
        return "choice"
    value = parse_literal(answer)
    if (context.verbatim and value is not NOT_A_LITERAL) or isinstance(value, list | dict | set):
        return "literal"
    is_maths = parse_number(plain(answer)) is not None or (_MATHEMATICS.search(answer) and not _PROSE.search(answer))
    return "math" if is_maths or isinstance(value, tuple) else "text"


def _choice(gold: Any, text: str, context: Context) -> Verdict:
    expected = answer_key(_gold_answer(gold), context)
    if not re.fullmatch("[A-Z]", expected) or (context.options and expected not in context.options):
        return BROKEN_GOLD
    found = find_answer(text)
    return Verdict(answer_key(found.text, context) == expected) if found else NO_ANSWER


def _text(gold: Any, text: str, context: Context) -> Verdict:
    def key(answer: str) -> str:
        is_short = len(answer) <= LONGEST_ANSWER
        return answer_key(answer, Context(context.options)) if is_short else " ".join(answer.casefold().split())

    whole, found = visible(text).strip(), find_answer(text)
    return Verdict(key(_gold_answer(gold)) in [key(answer) for answer in (whole, found and found.text) if answer])


def _literal(gold: Any, text: str, context: Context) -> Verdict:
    expected = parse_literal(gold) if isinstance(gold, str) else gold
    if expected is NOT_A_LITERAL:
        return BROKEN_GOLD
    if (found := find_answer(text)) is None:
        return NO_ANSWER
    # A string may be given bare, since the reply's JSON or quotes already delimit it.
    if isinstance(expected, str) and expected in (found.text, unwrap(found.text) if "`" in found.text else None):
        return Verdict(True)
    value = parse_literal(unwrap(found.text))
    if isinstance(value, str) and not isinstance(expected, str) and found.marker != "field":
        value = parse_literal(value)
    return Verdict(value is not NOT_A_LITERAL and literal_key(value) == literal_key(expected))
