"""Replays a finished reply as server-sent events."""

from collections.abc import Iterator
from typing import Any

from tiebreak.records.io.tabular import json_line
from tiebreak.records.openai import Body

KEEP_ALIVE = b": waiting for the lineages\n\n"
DONE = b"data: [DONE]\n\n"


def event(data: Any) -> bytes:
    return b"data: " + json_line(data) + b"\n"


def chat_events(completion: Body, *, include_usage: bool) -> Iterator[bytes]:
    choice = completion["choices"][0]
    shared = {name: completion[name] for name in ("id", "created", "model")} | {"object": "chat.completion.chunk"}
    shared |= {"usage": None} if include_usage else {}
    delta: Body = {name: value for name, value in choice["message"].items() if value not in (None, [])} | {
        "role": "assistant"
    }
    if "tool_calls" in delta:
        delta["tool_calls"] = [call | {"index": index} for index, call in enumerate(delta["tool_calls"])]
    yield event(
        shared | {"choices": [{"index": 0, "delta": delta, "logprobs": choice.get("logprobs"), "finish_reason": None}]}
    )
    last: Body = {"index": 0, "delta": {}, "finish_reason": choice.get("finish_reason") or "stop"}
    yield event(shared | {"choices": [last], "tiebreak": completion["tiebreak"]})
    if include_usage:
        yield event(shared | {"choices": [], "usage": completion["usage"]})
    yield DONE


def response_events(response: Body) -> Iterator[bytes]:
    for number, (kind, fields) in enumerate(_steps(response)):
        yield _named_event(f"response.{kind}", number, fields)


def response_error(body: Body) -> bytes:
    """The API's own fields, and the `error` object on which the openai client raises."""
    return _named_event("error", 0, {name: body["error"][name] for name in ("code", "message", "param")} | body)


def _named_event(kind: str, number: int, fields: Body) -> bytes:
    return f"event: {kind}\n".encode() + event({"type": kind, "sequence_number": number, **fields})


def _steps(response: Body) -> Iterator[tuple[str, Body]]:
    begun: Body = response | {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
    yield "created", {"response": begun}
    yield "in_progress", {"response": begun}
    for index, item in enumerate(response["output"]):
        place = {"item_id": item["id"], "output_index": index}
        is_call = item["type"] == "function_call"
        empty: Body = {"arguments": ""} if is_call else {"content": []}
        yield "output_item.added", {"output_index": index, "item": item | empty | {"status": "in_progress"}}
        if is_call:
            yield "function_call_arguments.delta", place | {"delta": item["arguments"]}
            yield "function_call_arguments.done", place | {"name": item["name"], "arguments": item["arguments"]}
        for number, part in enumerate(item.get("content", ())):
            at, kind = place | {"content_index": number}, part["type"]
            field = "refusal" if kind == "refusal" else "text"
            tokens = {"logprobs": part["logprobs"]} if "logprobs" in part else {}
            yield "content_part.added", at | {"part": part | {field: ""}}
            yield f"{kind}.delta", at | tokens | {"delta": part[field]}
            yield f"{kind}.done", at | tokens | {field: part[field]}
            yield "content_part.done", at | {"part": part}
        yield "output_item.done", {"output_index": index, "item": item}
    yield response["status"], {"response": response}
