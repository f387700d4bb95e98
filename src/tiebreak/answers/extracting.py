"""The answer by the user's own rule: `--field` and `--key`."""

import json
import re
from typing import Any

from tiebreak.answers.answer import NOTHING, Answer, Extractor
from tiebreak.answers.context import Context
from tiebreak.answers.literals import literal_key, parse_literal
from tiebreak.answers.markup import unwrap
from tiebreak.answers.structured import NO_JSON, Call, find_json
from tiebreak.answers.values import literal_answer, read_value
from tiebreak.errors import InputError, first_line


def extract(body: str, calls: tuple[Call, ...], context: Context, extractor: Extractor) -> Answer:
    text, value = body, None
    if extractor.field:
        whole = calls[0].arguments if calls else find_json(body)
        value = field_of(parse_literal(unwrap(body)) if whole is NO_JSON else whole, extractor.field)
        if value is NO_JSON:
            return NOTHING
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=repr)
    if extractor.key:
        answer = _keyed(text, extractor)
    elif isinstance(value, list | dict):
        answer = literal_answer(value, text)
    else:
        answer = read_value(text or '""', context)
    return answer if answer.key is None else answer.placed("field", max(0, body.rfind(text)), True)


def field_of(value: Any, path: str) -> Any:
    """NO_JSON if the value has no such field. A name may itself hold a dot."""
    if isinstance(value, dict) and path in value:
        return value[path]
    for step in re.findall(r"[^.\[\]]+", path.removeprefix("$.")):
        if isinstance(value, dict) and step in value:
            value = value[step]
        elif isinstance(value, list) and re.fullmatch(r"-?\d{1,9}", step) and -len(value) <= int(step) < len(value):
            value = value[int(step)]
        else:
            return NO_JSON
    return value


def _keyed(text: str, extractor: Extractor) -> Answer:
    assert extractor.key
    try:
        key = extractor.key(text)
    except Exception as error:
        raise InputError(
            f"the --key function failed on the reply {text[:60]!r} ({first_line(error)}); "
            "have it return None for a reply that gives no answer"
        ) from error
    if key is None:
        return NOTHING
    spelt = key if isinstance(key, str) else literal_key(set(key) if isinstance(key, frozenset) else key)
    return Answer("phrase", spelt, spelt)
