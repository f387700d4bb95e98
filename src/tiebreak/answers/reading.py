"""From a reply's body to its typed answer: what it states, else what it is, else what can be inferred."""

import re
from collections.abc import Sequence
from typing import Any

from tiebreak.answers.answer import ERROR, NOTHING, REFUSAL, Answer, Extractor
from tiebreak.answers.code import find_program, program_key
from tiebreak.answers.context import Context
from tiebreak.answers.extracting import extract
from tiebreak.answers.inference import infer_answer
from tiebreak.answers.languages import language_of, spellings
from tiebreak.answers.phrases import length, prose_key
from tiebreak.answers.refusals import breaks_off, is_error, is_refusal
from tiebreak.answers.stating import json_answer, stated_answer
from tiebreak.answers.structured import NO_JSON, Tools, calls_key, find_calls, find_json
from tiebreak.answers.values import read_value

_BLANK = re.compile(r"[\s\u200b…]*+(?:\.{3,}+\s*+)?")
_SPEAKER = re.compile(r"\n[#* \[]{0,6}([^\W\d_]{1,12}) ?\d{0,3}[*\]]{0,2}(?:[:：]|(?<=\nuser)\n)")


def read_answer(
    body: str,
    context: Context,
    tool_calls: Sequence[Any] | None = None,
    tools: Tools = (),
    extractor: Extractor | None = None,
) -> Answer:
    if calls := find_calls(body, tool_calls, tools):
        key = calls_key(calls)
        if extractor:
            return extract(key, calls, context, extractor)
        return Answer("calls", key, key, stated=True, value=calls)
    if _BLANK.fullmatch(body):
        return NOTHING
    if extractor:
        # The user's function is spared refusals and errors, but a field is taken wherever it is found.
        nothing = _no_answer(body, context, tools)
        answer = nothing if nothing and not extractor.field else extract(body, (), context, extractor)
        return answer if answer.key is not None else nothing or answer
    if (own := _before_run_on(body, context)) is None:
        return _prose(body)
    return stated_answer(own, context) or _unstated(own, context, tools)


def _before_run_on(body: str, context: Context) -> str | None:
    """A model that has answered may go on to make up another question. None for a reply that is a whole quiz."""
    speaker = next((one for one in _SPEAKER.finditer(body) if one[1].lower() in spellings("questions")), None)
    if speaker is None:
        return body
    head = body[: speaker.start()]
    opening = _SPEAKER.match(first := f"\n{head.lstrip()[:200]}")
    if opening and opening[1] == speaker[1] and first[opening.end() :].strip()[:12] not in context.prompt:
        return None
    return head if head.strip() and (stated_answer(head, context) or infer_answer(head, context)) else body


def _no_answer(body: str, context: Context, tools: Tools) -> Answer | None:
    if is_error(body, context):
        return ERROR
    # Where tools are offered, saying why none of them fits is an answer.
    return REFUSAL if is_refusal(body, context) and not (tools and length(body) > 12) else None


def _unstated(body: str, context: Context, tools: Tools) -> Answer:
    if nothing := _no_answer(body, context, tools):
        return _as_option(body.strip(), context) or nothing
    if not context.options and (program := find_program(body)) is not None:
        return Answer("program", program_key(program), program, stated=True)
    if (value := find_json(body)) is not NO_JSON and not _only_quotes(value, body):
        answer = json_answer(value)
        return _as_option(answer.text, context) or answer
    spoken = context.speaking(language_of(body[-300:], context.language))
    inferred = None if body.lstrip().startswith('{"') else infer_answer(body, spoken)
    return inferred or (NOTHING if breaks_off(body, context) else _prose(body))


def _as_option(text: str, context: Context) -> Answer | None:
    answer = read_value(text, context) if context.options else NOTHING
    return answer.placed("bare", 0, True) if answer.kind == "options" else None


def _only_quotes(value: Any, body: str) -> bool:
    """An essay may quote a little JSON."""
    return len(body) > 600 + 8 * len(str(value)) and not body.rstrip("` \n").endswith(("}", "]"))


def _prose(body: str) -> Answer:
    return Answer("prose", prose_key(body), body.strip())
