"""Decides whether a candidate is right, by the assessor that its row names or that its gold answer suggests."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any

from tiebreak.answers import Answer, Context, Extractor, read_answer
from tiebreak.answers.literals import NOT_A_LITERAL, parse_literal
from tiebreak.answers.parts import visible
from tiebreak.answers.structured import find_json
from tiebreak.errors import InputError, first_line
from tiebreak.grading.choices import assess_choice, assess_several, gold_options
from tiebreak.grading.code import assess_code
from tiebreak.grading.gold import as_text, gold_answer, single_field
from tiebreak.grading.literals import assess_literal
from tiebreak.grading.mathematics import assess_math, is_mathematics
from tiebreak.grading.structured import assess_calls, assess_json, is_calls_gold, is_json_gold
from tiebreak.grading.text import assess_text
from tiebreak.grading.verdict import NO_ANSWER, NO_GOLD, Verdict
from tiebreak.grading.worker import SymbolicChecker
from tiebreak.records.record import Candidate, Record, calls_text, parse_label, prompt_text

ASSESSORS = ("math", "choice", "multi-select", "text", "exact", "literal", "json", "calls", "code")
OwnAssessor = Callable[[Record, Candidate], bool | None]
_WHY_NONE = {"refusal": Verdict(False, "a refusal"), "error": Verdict(False, "an error in place of a reply")}


class Grader:
    def __init__(self, assessor: str | OwnAssessor | None, timeout: float, extractor: Extractor | None = None) -> None:
        self._assessor, self._timeout, self._extractor = assessor, timeout, extractor
        self._symbols = SymbolicChecker(timeout)

    def assessor_for(self, record: Record) -> str | OwnAssessor:
        chosen = self._named(record) or _obvious_assessor(record, self._gold(record))
        if isinstance(chosen, str) and chosen not in ASSESSORS:
            raise InputError(f"id {record.id!r}: field assessor: {chosen!r} is not one of {', '.join(ASSESSORS)}")
        return chosen

    def _named(self, record: Record) -> str | OwnAssessor | None:
        return self._assessor or (record.assessor and record.assessor.lower())

    def _gold(self, record: Record) -> Any:
        """With `--field`, gold may be the field's value, or a whole reply that holds it."""
        if self._extractor and self._extractor.field and (is_json_gold(record.gold)):
            field = read_answer(as_text(record.gold), Context(), extractor=Extractor(self._extractor.field))
            return record.gold if field.key is None else field.value if field.kind == "json" else field.text
        return record.gold

    def grade(self, record: Record, candidate: Candidate) -> Verdict:
        assessor = self.assessor_for(record)
        if callable(assessor):
            try:
                return Verdict(parse_label(assessor(record, candidate)))
            except Exception as error:
                return Verdict(None, f"the assessor failed: {first_line(error)}")
        body, gold = visible(candidate.text), self._gold(record)
        if assessor == "code":
            return assess_code(record, body, self._timeout)
        if gold is None or (gold in ("", []) and assessor not in ("literal", "calls", "json")):
            return NO_GOLD
        if assessor == "calls" and not self._extractor:
            return assess_calls(gold, body, candidate.tool_calls, record.tools)
        if assessor == "exact" and not self._extractor:
            return Verdict((calls_text(candidate.tool_calls) or candidate.text) == as_text(gold))
        if assessor == "json" and not self._extractor:
            verdict = assess_json(gold, body)
            if verdict != NO_ANSWER or self._named(record):
                return verdict
            assessor = "literal"  # The reply may have written a Python dictionary.
        context = _context(prompt_text(record.prompt), assessor == "math")
        answer = read_answer(body, context, candidate.tool_calls, record.tools or (), self._extractor)
        if self._extractor and self._extractor.key and answer.key is not None and self._is_golds_key(answer, gold):
            return Verdict(True)
        verdict = self._compare(assessor, gold, answer, body, context)
        # A gold answer may itself read as a refusal or an error.
        is_silent = answer.key is None and verdict.correct is False and as_text(gold).strip() != body.strip()
        return _WHY_NONE.get(answer.marker or "", NO_ANSWER) if is_silent else verdict

    def _is_golds_key(self, answer: Answer, gold: Any) -> bool:
        """Gold may be written as a reply is, or be a key already, on which the function may fail."""
        assert self._extractor
        try:
            return (
                answer.key == read_answer(as_text(gold), Context(), extractor=replace(self._extractor, field=None)).key
            )
        except InputError:
            return False

    def _compare(self, assessor: str, gold: Any, answer: Answer, body: str, context: Context) -> Verdict:
        if assessor == "exact":
            return Verdict(answer.key is not None and answer.text == as_text(gold))
        if assessor in ("json", "calls"):
            return assess_json(gold, answer.text)
        if assessor == "literal":
            return assess_literal(gold, answer, context)
        answer = single_field(answer, context)
        if assessor == "multi-select":
            return assess_several(gold, answer, context)
        verdicts = []
        for accepted in gold if isinstance(gold, list) else [gold]:
            if assessor == "math":
                verdict = assess_math(accepted, answer, context, self._symbols)
            elif assessor == "choice":
                verdict = assess_choice(accepted, answer, context)
            else:
                verdict = assess_text(accepted, answer, answer.text if self._extractor else body, context)
            if verdict.correct:
                return verdict
            verdicts.append(verdict)
        return next((verdict for verdict in verdicts if verdict.correct is None), verdicts[0])


@lru_cache(maxsize=64)
def _context(prompt: str, numeric: bool) -> Context:
    return Context(prompt, numeric=numeric)


def _obvious_assessor(record: Record, gold: Any) -> str:
    if record.tests:
        return "code"
    if gold is record.gold and is_calls_gold(record):
        return "calls"
    if is_json_gold(gold):
        return "json"
    context = _context(prompt_text(record.prompt), False)
    if isinstance(gold, list) and gold and all(isinstance(item, str) for item in gold):
        if context.asks("several") and len(gold) > 1:
            return "multi-select"
        if context.asks("list") or any(_lists_gold(candidate, gold) for candidate in record.candidates):
            return "literal"
        gold = gold[0]
    if isinstance(gold, list | bool):
        return "literal" if isinstance(gold, list) else "text"
    if not isinstance(gold, str):
        return "choice" if isinstance(gold, int) and context.options else "math"
    letters = gold_options(gold, context)
    if letters and (context.options or re.fullmatch(r"[A-Z\W]+", gold_answer(gold, context).text)):
        return "multi-select" if len(letters) > 1 else "choice"
    if re.fullmatch("[A-J](?:, ?[A-J])+", gold) and gold[0] < gold[-1] and not context.asks("order"):
        return "multi-select"
    if context.options and re.fullmatch("[A-Z]", gold):
        return "choice"
    expected = gold_answer(gold, Context(spoken=context.language))
    if context.verbatim and expected.kind != "quantity" and parse_literal(expected.text) is not NOT_A_LITERAL:
        return "literal"
    return "math" if is_mathematics(expected) else "literal" if expected.kind == "json" else "text"


def _lists_gold(candidate: Candidate, gold: list[str]) -> bool:
    """A list of strings is several accepted answers, unless a reply shows that it is itself the answer."""
    value = find_json(visible(candidate.text))
    return isinstance(value, list) and len(value) > 1 and sorted(map(str, value)) == sorted(gold)
