"""Replays a finished completion as server-sent events."""

from collections.abc import Iterator
from typing import Any

from pydantic_core import to_json

from tiebreak.server.upstreams import Body

KEEP_ALIVE = b": waiting for the lineages\n\n"
DONE = b"data: [DONE]\n\n"


def event(data: Any) -> bytes:
    return b"data: " + to_json(data, inf_nan_mode="null") + b"\n\n"


def replay(completion: Body, *, include_usage: bool) -> Iterator[bytes]:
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
