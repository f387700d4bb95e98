"""Which of a reply's statements is its final one, and what that says."""

import json
import re
from typing import Any

from tiebreak.answers.answer import EXPLICIT, REFUSAL, Answer
from tiebreak.answers.code import code_blocks, find_program, is_program, program_key
from tiebreak.answers.context import Context
from tiebreak.answers.fields import answer_field
from tiebreak.answers.inference import conclusion, infer_answer
from tiebreak.answers.languages import spellings
from tiebreak.answers.phrases import length
from tiebreak.answers.refusals import is_refusal
from tiebreak.answers.sentences import value_in
from tiebreak.answers.statements import Statement, statements
from tiebreak.answers.structured import find_json
from tiebreak.answers.values import literal_answer, options_answer, read_value

_JSON_FENCE = re.compile(r"``` ?(?:json)?\s*\{")
# Some prompts ask for the letter several times over, as the reply's last word.
_REPEATED_LABEL = re.compile(r"(?<![A-Za-z])([A-Z])\1{3,9}\W*$")


def stated_answer(body: str, context: Context) -> Answer | None:
    field = answer_field(body)
    is_in_json = field and (body.lstrip()[0] == "{" or _JSON_FENCE.match(body, max(0, body.rfind("```", 0, field[0]))))
    text = body if is_in_json else _without_programs(body)
    if field := field if text is body else answer_field(text):
        answer = _json_with_data(text) or _read(Statement(field[0], "field", field[1]), context)
        return answer if is_in_json or field[1] not in (find_program(text) or "") else None
    label = _REPEATED_LABEL.search(text, max(0, len(text) - 30)) if context.options else None
    if label and label[1] in context.options:
        return options_answer(label[1], label[1]).placed("bare", label.start(), True)
    stated = _final(text, context)
    return None if stated and _is_remark_on_code(stated, body, context) else stated


def _without_programs(body: str) -> str:
    """A comment in a program is not the reply's answer. Blanking keeps positions true."""
    pieces, place = [], 0
    for block in filter(is_program, code_blocks(body) if "```" in body or "~~~" in body else ()):
        pieces += [body[place : block.start], "\0" * (block.end - block.start - 1), ":"]
        place = block.end
    return "".join(pieces) + body[place:] if pieces else body


def _is_remark_on_code(stated: Answer, body: str, context: Context) -> bool:
    """As in "for n = 3, the answer is 5", beside a program that was asked for."""
    if stated.marker in EXPLICIT or not ("```" in body or "\n  " in body) or context.options:
        return False
    is_asked = context.asks("code") or (stated.marker == "phrase" and not (context.wants_number or context.verbatim))
    return is_asked and find_program(body) is not None


def _final(text: str, context: Context) -> Answer | None:
    """The last statement that is surely an answer. Words after "the answer is" may only comment on one."""
    last = None
    for statement in statements(text, bool(context.options)):
        answer = _read(statement, context)
        if answer.kind == "none":
            return answer
        if _is_sure(answer, statement, text, context):
            return last if last and _corrects(last, answer, text, context) else answer
        last = last or answer
    return last if last is None or last.marker in EXPLICIT else _unless_superseded(last, text, context)


def _corrects(later: Answer, answer: Answer, text: str, context: Context) -> bool:
    if later.kind == "prose" or context.options:
        return False
    return bool(context.words(text).pattern("<corrections>").search(text, answer.start, later.start))


def _is_sure(answer: Answer, statement: Statement, text: str, context: Context) -> bool:
    if context.options:
        return answer.kind == "options" and answer.stated
    if statement.marker in EXPLICIT:
        return True
    is_rounding = statement.is_rough and "\\boxed" in text
    is_value = answer.kind in ("quantity", "formula", "options", "json") or answer.is_verdict
    return answer.stated and is_value and not is_rounding


def _unless_superseded(stated: Answer, text: str, context: Context) -> Answer | None:
    """The label "Answer:" may only open the working, which then comes to its own conclusion."""
    if context.options:
        later = infer_answer(text, context)
        later = later if later and later.kind == "options" and later.start > stated.start else None
    else:
        later = conclusion(text, context) if "\n" in text[stated.start :].strip() or not stated.stated else None
    return later or (None if stated.kind == "prose" else stated)


def _read(statement: Statement, context: Context) -> Answer:
    start, marker, text = statement[:3]
    context = context.speaking(statement.language)
    if marker == "tag" and "<answer" not in text.lower() and (inner := stated_answer(text, context)):
        return inner if inner.key is None else inner.placed(marker, start, inner.stated)
    if marker == "tag" and "\n" in text and (program := find_program(text)):
        return Answer("program", program_key(program), program, True, marker, start)
    answer = read_value(text, context)
    if answer.kind not in ("phrase", "prose") or answer.is_verdict or length(text) <= 1:
        return answer.placed(marker, start, True)
    if marker in EXPLICIT and "\\boxed" in text and (boxed := next(statements(text), None)):
        return read_value(boxed.text, context).placed(marker, start, True)
    if not context.verbatim and is_refusal(text, context):
        return REFUSAL
    inner = value_in(text, context) if context.options or (length(text) > 2 and not context.verbatim) else None
    inner = inner or (conclusion(text, context) if answer.kind == "prose" and context.wants_number else None)
    return inner.placed(marker, start, inner.kind == "options") if inner else answer.placed(marker, start, True)


def _json_with_data(text: str) -> Answer | None:
    """The whole value, if its `answer` field stands beside others that hold data."""
    if text.count('":') < 2 + ('"reasoning":' in text) or not isinstance(value := find_json(text), dict | list):
        return None
    if isinstance(value, list):
        return json_answer(value) if len(value) > 1 else None
    asides = spellings("commentary") | spellings("asides")
    others = [item for name, item in value.items() if name.lower() not in asides and "answer" not in name.lower()]
    return json_answer(value) if any(map(_is_data, others)) else None


def _is_data(value: Any) -> bool:
    if isinstance(value, list | dict):
        return bool(value) and all(map(_is_data, value.values() if isinstance(value, dict) else value))
    return not isinstance(value, str) or len(value.split()) <= 3


def json_answer(value: Any) -> Answer:
    """Fields that only explain the rest are left out. Values that agree but for them are not stated to be equal."""
    kept = value
    if isinstance(value, dict):
        kept = {name: item for name, item in value.items() if name.lower() not in spellings("commentary")} or value
    return literal_answer(kept, json.dumps(kept, ensure_ascii=False)).placed("bare", 0, len(kept) == len(value))
