"""The `json` and `calls` assessors."""

import json
from collections.abc import Sequence
from typing import Any

from tiebreak.answers.code import code_blocks
from tiebreak.answers.structured import (
    NO_JSON,
    Tools,
    calls_key,
    find_calls,
    find_json,
    json_key,
    parse_json,
    read_calls,
)
from tiebreak.grading.verdict import BROKEN_GOLD, NO_ANSWER, Verdict
from tiebreak.records.record import Record


def is_json_gold(gold: Any) -> bool:
    """An object, or a list that holds one. A list of plain values may be several accepted answers."""
    value = _value(gold)
    if isinstance(gold, str) and not gold.lstrip().startswith(("{", "[", "```")):
        return False
    return isinstance(value, dict) or (isinstance(value, list) and any(isinstance(item, dict) for item in value))


def is_calls_gold(record: Record) -> bool:
    gold = _value(record.gold)
    made_calls = any(candidate.tool_calls for candidate in record.candidates)
    if gold == [] or is_json_gold(record.gold):
        return made_calls or bool(record.tools and not gold) or bool(find_calls(json.dumps(gold), None, record.tools))
    return isinstance(record.gold, str) and bool(find_calls(record.gold, None, record.tools))


def assess_json(gold: Any, body: str) -> Verdict:
    if (expected := _value(gold)) is NO_JSON:
        return BROKEN_GOLD
    if (value := _value(body)) is NO_JSON:
        return NO_ANSWER
    # A reply may put the value beside its reasoning.
    is_wrapped = (
        isinstance(value, dict) and "answer" in value and not (isinstance(expected, dict) and "answer" in expected)
    )
    return Verdict(json_key(value["answer"] if is_wrapped else value) == json_key(expected))


def assess_calls(gold: Any, body: str, tool_calls: Sequence[Any] | None, tools: Tools | None) -> Verdict:
    """An empty gold list means that no call is right. A gold object that is no call is the arguments of one."""
    value = _value(gold)
    if read_calls(value) and not (isinstance(value, dict) and value.keys() <= {"name", "id", "type"} and not tools):
        expected = find_calls("", value if isinstance(value, list) else [value], tools)
    else:
        expected = find_calls(gold, None, tools) if isinstance(gold, str) else ()
    # Naming the expected tools lets calls that are written as plain JSON or Python be found.
    tools = tools or [{"name": call.name} for call in expected]
    calls = find_calls(body, tool_calls, tools)
    if value == [] and not expected:
        return Verdict(not calls) if calls or body.strip() else NO_ANSWER
    if not expected and isinstance(value, dict):
        if not calls:
            return assess_json(value, body)
        expected = find_calls("", [{"name": calls[0].name, "arguments": value}], tools)
    if not expected:
        return BROKEN_GOLD
    return Verdict(calls_key(calls) == calls_key(expected)) if calls else NO_ANSWER


def _value(written: Any) -> Any:
    if not isinstance(written, str):
        return written
    if (value := find_json(written)) is not NO_JSON:
        return value
    blocks = code_blocks(written)
    return parse_json(blocks[-1].source if blocks else written)
