"""Whether a reply's tool calls fit the tools that were offered, and draw on the question."""

import json
from collections.abc import Iterator, Mapping
from math import log1p
from typing import Any

from tiebreak.answers.structured import Call
from tiebreak.signals.text import ReplySignal, Values
from tiebreak.signals.tokens import TOKEN, TokenisedQuestion, TokenisedReply, Tokens, share

_TYPES: dict[str, Any] = {
    **dict.fromkeys(("object", "dict"), dict),
    **dict.fromkeys(("array", "tuple"), list),
    **dict.fromkeys(("number", "float"), int | float),
    "integer": int,
    "string": str,
    "boolean": bool,
    "null": type(None),
}


class Schema(ReplySignal):
    name = "schema"
    meanings = {
        "calls": "how many tools it calls",
        "makes_call": "whether it calls a tool",
        "fits": "whether its calls fit the offered tools",
        "unknown_tools": "calls to tools that were not offered",
        "faults": "arguments that are missing, unknown or of the wrong type",
        "optional": "the optional arguments that it gives",
        "repeats": "calls that it makes twice",
        "grounded": "how many of its arguments come from the question",
        "relevance": "how well the tool that it calls matches the question",
        "best_relevance": "how well any offered tool matches the question",
    }
    weight_scale = 0.3

    def read(self, asked: TokenisedQuestion) -> list[Values]:
        functions = [tool.get("function", tool) for tool in asked.question.tools]
        offered = {_plain(tool.get("name")): tool for tool in functions if isinstance(tool, Mapping)}
        relevance = {
            name: share(Tokens(f"{name} {tool.get('description', '')}".replace("_", " ")).words, asked.stem.words)
            for name, tool in offered.items()
        }
        return [_read(asked, reply, offered, relevance) if offered else {} for reply in asked.distinct]


def _plain(name: Any) -> str:
    """Providers that allow no dot in a name are sent an underscore."""
    return str(name).replace(".", "_")


def _read(
    asked: TokenisedQuestion, reply: TokenisedReply, offered: Mapping[str, Any], relevance: Mapping[str, float]
) -> Values:
    calls: tuple[Call, ...] = reply.answer.value if reply.answer.kind == "calls" else ()
    values = {"calls": log1p(len(calls)), "makes_call": bool(calls)}
    if not calls:
        return values | {"best_relevance": max(relevance.values())}
    known = [(call, tool) for call in calls if (tool := offered.get(_plain(call.name)))]
    schemas = [(call.arguments, tool.get("parameters") or tool.get("input_schema")) for call, tool in known]
    faults = sum(_faults(arguments, schema) for arguments, schema in schemas)
    words = [set(TOKEN.findall(str(leaf).lower())) for call in calls for leaf in _leaves(call.arguments)]
    return values | {
        "fits": not faults and len(known) == len(calls),
        "unknown_tools": len(calls) - len(known),
        "faults": log1p(faults),
        "optional": log1p(sum(_optional(arguments, schema) for arguments, schema in schemas)),
        "repeats": len(calls) - len({json.dumps(call, sort_keys=True, default=str) for call in calls}),
        "grounded": sum(share(part, asked.stem.counts.keys()) for part in words if part) / (len(words) or 1),
        "relevance": min((relevance[_plain(call.name)] for call, _ in known), default=0),
    }


def _faults(value: Any, schema: Any) -> int:
    """By the part of JSON Schema that tools use. References are not followed."""
    if not isinstance(schema, Mapping):
        return 0
    named = schema.get("type") if isinstance(schema.get("type"), list) else [schema.get("type")]
    kinds = [_TYPES.get(str(name).lower(), object) for name in named or ()]
    whole = int(value) if isinstance(value, float) and value.is_integer() else value
    if not any(isinstance(whole, kind) and (kind in (bool, object) or not isinstance(value, bool)) for kind in kinds):
        return 1
    if isinstance(schema.get("enum"), list) and not isinstance(value, list) and value not in schema["enum"]:
        return 1
    if isinstance(value, list):
        return sum(_faults(item, schema.get("items")) for item in value)
    if not isinstance(value, dict) or not isinstance(properties := schema.get("properties"), Mapping):
        return 0
    given = sum(_faults(item, properties[name]) if name in properties else 1 for name, item in value.items())
    # An argument that only repeated its default has been dropped, so its absence is no fault.
    return given + sum(name not in value and "default" not in str(properties.get(name)) for name in _required(schema))


def _required(schema: Any) -> list[str]:
    names = schema.get("required") if isinstance(schema, Mapping) else None
    return [str(name) for name in names] if isinstance(names, list) else []


def _optional(arguments: Any, schema: Any) -> int:
    return len(arguments.keys() - _required(schema)) if isinstance(arguments, dict) else 0


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    elif not isinstance(value, bool | None):
        yield value
