"""From a reply's body to its typed answer: what it states, else what it is, else what can be inferred."""

import json
import re
from collections.abc import Sequence
from typing import Any

from tiebreak.answers.answer import NOTHING, Answer, Extractor
from tiebreak.answers.code import code_blocks, find_program, is_program, program_key
from tiebreak.answers.context import Context
from tiebreak.answers.extracting import extract
from tiebreak.answers.inference import conclusion, infer_answer, within
from tiebreak.answers.languages import language_of, spellings, vocabulary
from tiebreak.answers.phrases import length, prose_key
from tiebreak.answers.refusals import breaks_off, is_error, is_refusal
from tiebreak.answers.statements import EXPLICIT, Statement, answer_field, statements
from tiebreak.answers.structured import NO_JSON, Tools, calls_key, find_calls, find_json
from tiebreak.answers.values import literal_answer, options_answer, read_value

REFUSAL = Answer("none", None, marker="refusal")
ERROR = Answer("none", None, marker="error")
_JSON_FENCE = re.compile(r"``` ?(?:json)?\s*\{")
# Some prompts ask for the letter several times over, as the reply's last word.
_CLOSING_LABEL = re.compile(r"(?<![A-Za-z])([A-Z])\1{3,9}\W*$")
_SPEAKER = re.compile(r"\n[#* \[]{0,6}([^\W\d_]{1,12}) ?\d{0,3}[*\]]{0,2}(?:[:：]|(?<=\nuser)\n)")


def read_answer(
    body: str,
    context: Context,
    tool_calls: Sequence[Any] | None = None,
    tools: Tools = (),
    extractor: Extractor | None = None,
) -> Answer:
    calls = find_calls(body, tool_calls, tools)
    if calls and not (extractor and extractor.field):
        key = calls_key(calls)
        if extractor:
            return extract(key, calls, context, extractor)
        return Answer("calls", key, key, stated=True, value=calls)
    if not calls and not body.strip(" \t\r\n\xa0\u200b…").replace("...", ""):
        return NOTHING
    if extractor:
        answer = extract(body, calls, context, extractor)
        return _no_answer(body, context, tools) or answer if not extractor.field or answer.key is None else answer
    if (own := _before_run_on(body, context)) is None:
        return Answer("prose", prose_key(body), body.strip())
    stated = stated_answer(own, context)
    return stated if stated and not _is_remark_on_code(stated, own, context) else _unstated(own, context, tools)


def _is_remark_on_code(stated: Answer, body: str, context: Context) -> bool:
    """As in "for n = 3, the answer is 5", beside a program that was asked for."""
    if stated.marker in EXPLICIT or not ("```" in body or "\n  " in body) or context.options:
        return False
    is_asked = context.asks("code") or (stated.marker == "phrase" and not (context.wants_number or context.verbatim))
    return is_asked and find_program(body) is not None


def _before_run_on(body: str, context: Context) -> str | None:
    """A model that has answered may go on to make up another question. None for a reply that is a whole quiz."""
    if "\n" not in body:
        return body
    for speaker in _SPEAKER.finditer(body):
        if speaker[1].lower() in spellings("questions"):
            head = body[: speaker.start()]
            opening = _SPEAKER.match(first := f"\n{head.lstrip()[:200]}")
            if opening and opening[1] == speaker[1] and first[opening.end() :].strip()[:12] not in context.prompt:
                return None
            is_answered = head.strip() and (stated_answer(head, context) or infer_answer(head, context))
            return head if is_answered else body
    return body


def stated_answer(body: str, context: Context) -> Answer | None:
    text, field = body, answer_field(body)
    if ("```" in body or "~~~" in body) and not (field and _is_in_json(body, field.start)):
        text = _without_programs(body)
        field = field and answer_field(text)
    if field:
        return _json_with_data(text) or _said(field, context)
    if (
        context.options
        and (label := _CLOSING_LABEL.search(text, max(0, len(text) - 30)))
        and label[1] in context.options
    ):
        return options_answer(label[1], label[1]).placed("bare", label.start(), True)
    later = None
    for statement in statements(text, bool(context.options)):
        answer = _said(statement, context)
        if answer.kind == "none":
            return answer
        if context.options and answer.kind != "options":
            later = later or answer
        elif statement.marker in EXPLICIT or (_is_crisp(answer) and not (statement.is_rough and "\\boxed" in text)):
            return _unless_corrected(answer, later, text, context)
        else:
            later = later or answer
    if later and later.marker not in EXPLICIT and not _is_crisp(later):
        # "Answer:" may only open the working.
        inferred = infer_answer(text, context) if context.options else None
        if inferred and inferred.kind == "options" and inferred.start > later.start:
            return inferred
        concluded = conclusion(text, context) if "\n" in text[later.start :].strip() or not later.stated else None
        return concluded or (None if later.kind == "prose" else later)
    return later


def _unless_corrected(answer: Answer, later: Answer | None, text: str, context: Context) -> Answer:
    """Words after "the answer is" may only comment on an answer, as in "the answer is sensible"."""
    if not later or later.kind == "prose" or context.options:
        return answer
    return later if context.words(text).pattern("<corrections>").search(text, answer.start, later.start) else answer


def _is_crisp(answer: Answer) -> bool:
    """No sentence about an answer reads as one of these."""
    return answer.stated and (answer.kind in ("quantity", "formula", "options", "json") or answer.key in ("yes", "no"))


def _said(statement: Statement, context: Context) -> Answer:
    context, text, marker = context.speaking(statement.language), statement.text, statement.marker
    if marker == "tag" and (inner := stated_answer(text, context) if "<answer" not in text else None):
        return inner if inner.key is None else inner.placed(marker, statement.start, inner.stated)
    if marker == "tag" and "\n" in text and (program := find_program(text)):
        return Answer("program", program_key(program), program, True, marker, statement.start)
    answer = read_value(text, context)
    if answer.kind in ("phrase", "prose") and answer.key not in ("yes", "no") and length(text) > 1:
        if marker in EXPLICIT and "\\boxed" in text and (boxed := next(statements(text), None)):
            return read_value(boxed.text, context).placed(marker, statement.start, True)
        if not context.verbatim and is_refusal(text, context):
            return REFUSAL
        if (context.options or (length(text) > 2 and not context.verbatim)) and (inner := within(text, context)):
            return inner.placed(marker, statement.start, inner.kind == "options")
    return answer.placed(marker, statement.start, True)


def _is_in_json(body: str, place: int) -> bool:
    return body.lstrip().startswith("{") or bool(_JSON_FENCE.match(body, max(0, body.rfind("```", 0, place))))


def _without_programs(body: str) -> str:
    """A comment in a program is not the reply's answer. Blanking keeps positions true."""
    pieces, place = [], 0
    for block in filter(is_program, code_blocks(body)):
        pieces += [body[place : block.start], "\0" * (block.end - block.start - 1), ":"]
        place = block.end
    return "".join(pieces) + body[place:]


def _json_with_data(text: str) -> Answer | None:
    """The whole value, if its `answer` field stands beside others that hold data."""
    if text.count('":') < 2 + ('"reasoning":' in text) or not isinstance(value := find_json(text), dict | list):
        return None
    if isinstance(value, list):
        return _json(value) if len(value) > 1 else None
    words = vocabulary()
    asides = words.words("commentary") | words.words("asides")
    others = [item for name, item in value.items() if name.lower() not in asides and "answer" not in name.lower()]
    return _json(value) if any(map(_is_data, others)) else None


def _is_data(value: Any) -> bool:
    if isinstance(value, list | dict):
        return all(map(_is_data, value.values() if isinstance(value, dict) else value)) and bool(value)
    return not isinstance(value, str) or len(value.split()) <= 3


def _json(value: Any) -> Answer:
    """Fields that only explain the rest are left out. Values that agree but for them are not stated to be equal."""
    kept = value
    if isinstance(value, dict):
        kept = {name: item for name, item in value.items() if name.lower() not in spellings("commentary")} or value
    answer = literal_answer(kept, json.dumps(kept, ensure_ascii=False))
    return answer.placed("bare", 0, len(kept) == len(value))


def _no_answer(body: str, context: Context, tools: Tools) -> Answer | None:
    if is_error(body, context):
        return ERROR
    # Where tools are offered, saying why none of them fits is an answer.
    return REFUSAL if is_refusal(body, context) and not (tools and length(body) > 12) else None


def _unstated(body: str, context: Context, tools: Tools) -> Answer:
    if nothing := _no_answer(body, context, tools):
        offered = read_value(body.strip(), context) if context.options else nothing
        return offered.placed("bare", 0, True) if offered.kind == "options" else nothing
    program = None if context.options else find_program(body)
    if program is not None:
        return Answer("program", program_key(program), program, stated=True)
    value = find_json(body)
    if value is not NO_JSON and _is_about(value, body):
        answer = _json(value)
        offered = read_value(answer.text, context) if context.options else answer
        return offered.placed("bare", 0, True) if offered.kind == "options" else answer
    spoken = context.speaking(language_of(body[-300:], context.language))
    if not body.lstrip().startswith('{"') and (inferred := infer_answer(body, spoken)):
        return inferred
    return NOTHING if breaks_off(body, context) else Answer("prose", prose_key(body), body.strip())


def _is_about(value: Any, body: str) -> bool:
    """An essay may quote a little JSON."""
    return len(body) < 600 + 8 * len(str(value)) or body.rstrip("` \n").endswith(("}", "]"))
