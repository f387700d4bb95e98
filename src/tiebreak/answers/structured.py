"""JSON values and tool calls in a reply: where they are, and when two are the same."""

import ast
import json
import re
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from tiebreak.answers.code import code_blocks, dice, is_program, parse_python

NO_JSON: Any = object()
DEEPEST = 100
"""A value nested deeper than this is read as text."""
Tools = Sequence[Mapping[str, Any]]


class Call(NamedTuple):
    name: str
    arguments: Any
    """A mapping, or the text as it came if that is not JSON."""


_DECODER = json.JSONDecoder(strict=False)  # Models leave raw line breaks in strings.
_OPENING = re.compile(r"""\{\s*+["}]|\[\s*+(?:["\[\]{\d-]|true|false|null)""")
_OBJECT = re.compile(r'(?:\[\s*+)?\{\s*+"')
_STRUCTURE = re.compile(r'"(?:[^"\\]|\\.)*+"?|[{}\[\]]', re.S)
_LINE_END = re.compile(r"[ \t\r.`]*+(?:\n|</|\Z)")
_ARGUMENTS = ("arguments", "parameters", "args", "input")
_WRAPPERS = ("function", "function_call", "functionCall", "toolUse", "tool_call", "tool_calls")
_CALL_FIELDS = {"name", "id", "type", "call_id", "index", "status", "toolUseId", *_ARGUMENTS}
_CALL_TAG = re.compile(r"<\|?(?:tool_calls?|function_?calls?|python_tag|toolcall)\|?>|\[TOOL_CALLS\]|functools\[", re.I)
# Formats that write the name first, and the arguments after it.
_CALL_HEAD = re.compile(
    r"(?:<function=|<invoke name=\"|\bto=functions\.|\[TOOL_CALLS\]|<tool_call>|<\|tool_call_begin\|>\s?functions\."
    r"|<｜tool▁call▁begin｜>(?:function<｜tool▁sep｜>)?|^Action: (?=[^\n]{1,200}\nAction Input:))"
    r"[ \t]*+([A-Za-z_][\w.-]*+)",
    re.M,
)
_PARAMETER = re.compile(
    r"<(?:parameter=|parameter name=\"|arg_key>)([\w.-]++)(?:\"?>|</arg_key>\s*+<arg_value>)"
    r"(.*?)(?:</parameter>|</arg_value>|\Z)",
    re.S,
)


def find_json(body: str) -> Any:
    """The reply's last JSON object or array, fenced ones first; else NO_JSON. A part of a broken value is none."""
    if "{" not in body and "[" not in body:
        return NO_JSON
    if isinstance(whole := parse_json(body), dict | list):
        return whole
    blocks = code_blocks(body)
    for block in reversed(blocks):
        if block.source.lstrip().startswith(("{", "[")) and not is_program(block):
            return _last_value(block.source)
    edges = [0, *(edge for block in blocks for edge in (block.start, block.end)), len(body)]
    return _last_value("\n".join(body[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)))


def _last_value(text: str) -> Any:
    """Values that follow each other, as in JSON Lines, are one array."""
    values: list[Any] = []
    last_end = 0
    for start, end in _spans(text):
        # Within a sentence, square brackets are a citation or an interval.
        stands_alone = text[max(0, start - 20) : start].rstrip(" \t`")[-1:] in ("", "\n", ":", ">")
        if end - start > 2 if text[start] == "{" else stands_alone and _LINE_END.match(text, end):
            if text[last_end:start].strip(", \t\r\n"):
                values.clear()
            values.append(parse_json(text[start:end]))
            last_end = end
    return NO_JSON if not values or NO_JSON in values else values[0] if len(values) == 1 else values


def parse_json(text: str) -> Any:
    try:
        value = _DECODER.decode(text)
    except (ValueError, RecursionError):
        return NO_JSON
    return NO_JSON if text.count("{") + text.count("[") > DEEPEST and _is_too_deep(value) else value


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(DEEPEST):
        nested = (item.values() if isinstance(item, dict) else item for item in level if isinstance(item, dict | list))
        level = [child for children in nested for child in children]
    return bool(level)


def _spans(text: str) -> Iterator[tuple[int, int]]:
    """The outermost brackets that open as JSON does. One that is never closed runs to the end."""
    end, opener = 0, _OPENING
    while opening := opener.search(text, end):
        depth, end = 0, len(text)
        for token in _STRUCTURE.finditer(text, opening.start()):
            depth += (token[0] in ("{", "[")) - (token[0] in ("}", "]"))
            if not depth:
                end = token.end()
                break
        if depth and opening[0][-1] in "-0123456789":  # An interval, such as [0, 1).
            end, opener = opening.end(), _OBJECT
        else:
            yield opening.start(), end


def json_key(value: Any) -> str:
    """Equal for equal values, whatever their order of keys, and for 3 and 3.0."""
    return json.dumps(_normal(value), sort_keys=True, ensure_ascii=False, separators=(",", ":"), default=repr)


def _normal(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(name): _normal(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_normal(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def json_similarity(a: Any, b: Any) -> float:
    """From 0 to 1: the share of their leaves that two values have in common."""
    return dice(Counter(_leaves(a)), Counter(_leaves(b)))


def _leaves(value: Any, path: tuple[str, ...] = ()) -> Iterator[Hashable]:
    """Each leaf with its path, and again loosely, so that a difference of case counts for less than another value."""
    if isinstance(value, dict) and value:
        for name, item in value.items():
            yield from _leaves(item, (*path, name))
    elif isinstance(value, list) and value:
        for item in value:
            yield from _leaves(item, (*path, ""))
    else:
        yield path, (key := json_key(value))
        yield path, None, re.sub(r"[\s_\"]", "", key.casefold())


def find_calls(body: str, tool_calls: Sequence[Any] | None = None, tools: Tools | None = None) -> tuple[Call, ...]:
    """The reply's tool calls, or else those written in its text. An argument that repeats its default is left out."""
    if not (tool_calls or tools or "<" in body or "TOOL_CALLS" in body or '"arguments"' in body or "Action:" in body):
        return ()
    schemas = _schemas(tools or ())
    calls = [call for entry in tool_calls or () for call in read_calls(entry) or [Call("", _without_id(entry))]]
    return tuple(
        Call(name, _without_defaults(arguments, schemas.get(name)))
        for name, arguments in calls or _written_calls(body, schemas)
    )


def read_calls(value: Any) -> list[Call]:
    """The calls that a JSON value spells, in any provider's shape; none if it is something else."""
    if isinstance(value, list):
        found = [read_calls(item) for item in value]
        return [call for calls in found for call in calls] if all(found) else []
    if not isinstance(value, dict):
        return []
    for wrapper in _WRAPPERS:
        if isinstance(value.get(wrapper), dict | list):
            return read_calls(value[wrapper])
    if not isinstance(value.get("name"), str) or not value.keys() <= _CALL_FIELDS:
        return []
    arguments = next((value[name] for name in _ARGUMENTS if name in value), None) or {}
    parsed = parse_json(arguments) if isinstance(arguments, str) else NO_JSON
    return [Call(value["name"], arguments if parsed is NO_JSON else parsed)]


def calls_key(calls: Sequence[Call]) -> str:
    """Equal for the same calls in any order."""
    return "\n".join(sorted(f"{name}({json_key(arguments)})" for name, arguments in calls))


def calls_similarity(a: Sequence[Call], b: Sequence[Call]) -> float:
    """From 0 to 1: the share of their names and arguments that two sets of calls have in common."""

    def parts(calls: Sequence[Call]) -> Counter[Hashable]:
        return Counter(part for name, arguments in calls for part in (name, *_leaves(arguments, (name,))))

    return dice(parts(a), parts(b))


def _without_id(entry: Any) -> Any:
    return {name: item for name, item in entry.items() if name != "id"} if isinstance(entry, dict) else entry


def _schemas(tools: Tools) -> dict[str, Any]:
    functions = (tool["function"] if isinstance(tool.get("function"), dict) else tool for tool in tools)
    return {str(f.get("name")): f.get("parameters") or f.get("input_schema") for f in functions}


def _properties(schema: Any) -> dict[str, dict[str, Any]]:
    properties = schema.get("properties") if isinstance(schema, dict) else None
    return {k: v if isinstance(v, dict) else {} for k, v in properties.items()} if isinstance(properties, dict) else {}


def _without_defaults(arguments: Any, schema: Any) -> Any:
    if not isinstance(arguments, dict) or not (properties := _properties(schema)):
        return arguments
    required = schema["required"] if isinstance(schema.get("required"), list) else ()

    def is_default(name: str) -> bool:
        offered = properties.get(name, {})
        return (
            name not in required and "default" in offered and json_key(offered["default"]) == json_key(arguments[name])
        )

    return {k: _without_defaults(v, properties.get(k)) for k, v in arguments.items() if not is_default(k)}


def _written_calls(body: str, schemas: dict[str, Any]) -> list[Call]:
    if heads := list(_CALL_HEAD.finditer(body)):
        ends = [*(head.start() for head in heads[1:]), len(body)]
        return [
            Call(head[1], _written_arguments(body[head.end() : end], _properties(schemas.get(head[1]))))
            for head, end in zip(heads, ends, strict=True)
        ]
    if tag := _CALL_TAG.search(body):
        rest = body[tag.start() :]
        calls = [call for start, end in _spans(rest) for call in read_calls(parse_json(rest[start:end]))]
        return calls or _python_calls(re.sub(r"</?\|?\w+\|?>", "\n", rest), schemas)
    if not schemas and '"arguments"' not in body:
        return []
    # With no tag, only an offered name or an `arguments` field tells a call from data.
    calls = [call for start, end in _spans(body) for call in read_calls(parse_json(body[start:end]))]
    if calls and ('"arguments"' in body or all(call.name in schemas for call in calls)):
        return calls
    calls = _python_calls("\n".join(block.source for block in code_blocks(body)) or body, schemas)
    return calls if any(call.name in schemas for call in calls) else []


def _written_arguments(text: str, properties: dict[str, dict[str, Any]]) -> Any:
    if parameters := _PARAMETER.findall(text):
        arguments = {}
        for name, written in parameters:
            value = NO_JSON if properties.get(name, {}).get("type") == "string" else parse_json(written)
            arguments[name] = written.strip("\n") if value is NO_JSON else value
        return arguments
    for start, end in _spans(text):
        return text[start:end] if (value := parse_json(text[start:end])) is NO_JSON else value
    return re.sub(r"^\"?>|<[^<>]{0,40}>|\[ARGS\]|Action Input:", "", text).strip() or {}


def _python_calls(text: str, schemas: dict[str, Any]) -> list[Call]:
    """Calls written as `[weather(city="Paris"), time()]`, or one a line."""
    tree = parse_python(text.strip().strip("`")) if "(" in text else None
    calls = []
    for statement in tree.body if tree else ():
        value = statement.value if isinstance(statement, ast.Expr) else None
        for node in value.elts if isinstance(value, ast.List | ast.Tuple) else [value]:
            if not isinstance(node, ast.Call):
                return []
            try:
                name = ast.unparse(node.func)
                names = [*_properties(schemas.get(name)), *map(str, range(len(node.args)))]
                written = [*zip(names, node.args, strict=False), *((str(k.arg), k.value) for k in node.keywords)]
                calls.append(Call(name, {key: _python_value(item) for key, item in written}))
            except (ValueError, TypeError, RecursionError):
                return []
    return calls


def _python_value(node: ast.expr) -> Any:
    if isinstance(node, ast.Name) and node.id in ("true", "false", "null"):
        return json.loads(node.id)
    return _normal(ast.literal_eval(node))
