"""OpenAI's Responses API, as a chat request on the way in and from a chat completion on the way out."""

import base64
import json
import uuid
from collections import OrderedDict
from contextlib import suppress
from typing import Any

from pydantic_core import to_json

from tiebreak.errors import InputError
from tiebreak.models.protocol import Chat
from tiebreak.models.remote.dialect import THOUGHTS
from tiebreak.models.remote.replies import reasoning_of, tokens_of
from tiebreak.records.openai import Body, called, nested
from tiebreak.records.record import content_text
from tiebreak.server.errors import ApiError

KEPT_BYTES = 64 << 20
_CONVERTED = "input instructions max_output_tokens text reasoning include store previous_response_id metadata".split()
_LOGPROBS = "message.output_text.logprobs"


class Conversations:
    """The latest conversations, in memory only, for `previous_response_id`."""

    def __init__(self) -> None:
        self._kept: OrderedDict[str, bytes] = OrderedDict()
        self._size = 0

    def keep(self, response: Body, items: list[Body]) -> None:
        self._kept[response["id"]] = kept = to_json([*items, *response["output"]])
        self._size += len(kept)
        while self._size > KEPT_BYTES:
            self._size -= len(self._kept.popitem(last=False)[1])

    def items(self, request: Body) -> list[Body]:
        """The whole conversation that a request goes on with."""
        given, earlier = request.get("input"), request.get("previous_response_id")
        items = [{"role": "user", "content": given}] if isinstance(given, str) else given
        if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
            raise InputError("field input must be a text or a list of items")
        if earlier and str(earlier) not in self._kept:
            message = "that response is not kept here; send the whole conversation as input"
            raise ApiError(400, "previous_response_not_found", message, "previous_response_id")
        return [*(json.loads(self._kept[earlier]) if earlier else ()), *items]


def _unsupported(what: str, param: str) -> ApiError:
    return ApiError(400, "unsupported_parameter", f"{what} is not supported: each lineage gets a chat request", param)


def chat_request(request: Body, items: list[Body]) -> Body:
    """Fields that need no converting go on as they are, to be passed on or reported like those of a chat request."""
    for name in ("background", "conversation", "prompt"):
        if request.get(name):
            raise _unsupported(name, name)
    try:
        return _chat_request(request, items)
    except (LookupError, TypeError, AttributeError) as error:
        lacks = f"field {error} is missing" if isinstance(error, KeyError) else "a field has the wrong type"
        raise InputError(f"{lacks} in the request's input, tools, text or reasoning") from None


def _chat_request(request: Body, items: list[Body]) -> Body:
    chat = {name: value for name, value in request.items() if name not in _CONVERTED}
    instructions = [{"role": "system", "content": text}] if (text := request.get("instructions")) else []
    text, reasoning = request.get("text") or {}, request.get("reasoning") or {}
    chat |= {
        "messages": [*instructions, *_messages(items)],
        "max_tokens": request.get("max_output_tokens"),
        "reasoning_effort": reasoning.get("effort"),
        "verbosity": text.get("verbosity"),
        "logprobs": bool(request.get("top_logprobs")) or _LOGPROBS in (request.get("include") or ()),
        "top_logprobs": request.get("top_logprobs") or None,
        "tools": [_function(tool, "tools") for tool in request.get("tools") or ()],
    }
    chat |= {f"reasoning.{name}": value for name, value in reasoning.items() if name != "effort"}
    if form := text.get("format"):
        chat["response_format"] = nested(form) if form["type"] == "json_schema" else form
    if isinstance(choice := request.get("tool_choice"), dict):
        chat["tool_choice"] = _function(choice, "tool_choice")
    if not chat["tools"]:  # Chat refuses it without tools, and Responses does not.
        chat.pop("parallel_tool_calls", None)
    if chat.get("truncation") == "disabled":
        del chat["truncation"]
    return chat


def _function(tool: Body, param: str) -> Body:
    if tool["type"] != "function":
        raise _unsupported(f"a tool of type {tool['type']!r:.40}", param)
    return nested(tool)


def _messages(items: list[Body]) -> Chat:
    """A turn's reasoning, text and calls are separate items here, and one message in chat."""
    chat: Chat = []
    signatures: Body = {}

    def turn(*, starts: bool = False) -> Body:
        if not chat or chat[-1]["role"] != "assistant" or (starts and chat[-1]["content"] is not None):
            chat.append({"role": "assistant", "content": None})
        return chat[-1]

    for item in items:
        kind = item.get("type") or "message"
        if kind == "message" and item["role"] == "assistant":
            said = [{"text": part.get("text") or part.get("refusal")} for part in _listed(item["content"])]
            turn(starts=True)["content"] = content_text(said)
        elif kind == "message":
            chat.append({"role": item["role"], "content": _content(item["content"])})
        elif kind == "reasoning":
            thoughts, calls = _unpacked(item)
            turn(starts=True).update(thoughts)
            signatures |= calls
        elif kind == "function_call":
            signature = {"extra_content": signatures[item["call_id"]]} if item["call_id"] in signatures else {}
            turn().setdefault("tool_calls", []).append(called(item) | signature)
        elif kind == "function_call_output":
            chat.append({"role": "tool", "tool_call_id": item["call_id"], "content": _content(item["output"])})
        else:
            raise _unsupported(f"an item of type {kind!r:.40}", "input")
    return [message for message in chat if message["content"] is not None or "tool_calls" in message]


def _listed(content: Any) -> list[Body]:
    return [{"type": "input_text", "text": content}] if isinstance(content, str) else content


def _content(content: Any) -> str | list[Body]:
    parts = [_part(part) for part in _listed(content)]
    return content_text(parts) if all(part["type"] == "text" for part in parts) else parts


def _part(part: Body) -> Body:
    if part["type"] in ("input_text", "output_text", "text"):
        return {"type": "text", "text": part["text"]}
    if part["type"] == "input_image" and part.get("image_url"):
        detail = {"detail": part["detail"]} if part.get("detail") else {}
        return {"type": "image_url", "image_url": {"url": part["image_url"], **detail}}
    if part["type"] == "input_file" and not part.get("file_url"):
        return nested({**part, "type": "file"})
    if part["type"] == "input_audio":
        return part
    raise _unsupported(f"a part of type {part['type']!r:.40} in this form", "input")


def _packed(message: Body) -> str | None:
    """Some services want their reasoning back in a tool loop, with its signatures. Clients return this unread."""
    thoughts = {name: message[name] for name in THOUGHTS if message.get(name)}
    calls = {call["id"]: call["extra_content"] for call in message.get("tool_calls") or () if "extra_content" in call}
    return base64.b64encode(to_json([thoughts, calls])).decode() if thoughts or calls else None


def _unpacked(item: Body) -> tuple[Body, Body]:
    with suppress(ValueError, TypeError, AttributeError):  # It may be absent, or another service's.
        thoughts, calls = json.loads(base64.b64decode(item.get("encrypted_content") or ""))
        return {name: value for name, value in thoughts.items() if name in THOUGHTS}, dict(calls)
    text = content_text(item.get("content"))
    return {"reasoning_content": text} if text else {}, {}


def response_for(request: Body, completion: Body) -> Body:
    choice, usage = completion["choices"][0], completion["usage"]
    cut = {"length": "max_output_tokens", "content_filter": "content_filter"}.get(choice.get("finish_reason"))
    status = "incomplete" if cut else "completed"
    echoed = "instructions max_output_tokens previous_response_id reasoning temperature top_p".split()
    defaults = {"metadata": {}, "parallel_tool_calls": True, "store": True, "tool_choice": "auto", "tools": []}
    defaults |= {"text": {"format": {"type": "text"}}, **dict.fromkeys(echoed)}
    read, written = usage.get("prompt_tokens_details", {}), usage.get("completion_tokens_details", {})
    return {
        **{name: default if request.get(name) is None else request[name] for name, default in defaults.items()},
        "id": completion["id"].replace("chatcmpl-", "resp_"),
        "object": "response",
        "created_at": completion["created"],
        "model": completion["model"],
        "status": status,
        "error": None,
        "incomplete_details": cut and {"reason": cut},
        "output": _output(completion, status),
        "usage": {
            "input_tokens": usage["prompt_tokens"],
            "input_tokens_details": {name: read.get(name, 0) for name in ("cached_tokens", "cache_write_tokens")},
            "output_tokens": usage["completion_tokens"],
            "output_tokens_details": {"reasoning_tokens": written.get("reasoning_tokens", 0)},
            "total_tokens": usage["total_tokens"],
        },
        "tiebreak": completion["tiebreak"],
    }


def _output(completion: Body, status: str) -> list[Body]:
    def item(prefix: str, kind: str, **fields: Any) -> Body:
        return {"id": f"{prefix}_{uuid.uuid4().hex}", "type": kind, "status": status, **fields}

    message, output = completion["choices"][0]["message"], []
    if (thought := reasoning_of(message)) or _packed(message):
        content = [{"type": "reasoning_text", "text": thought}] if thought else []
        output.append(item("rs", "reasoning", summary=[], content=content, encrypted_content=_packed(message)))
    text, calls = content_text(message.get("content")), message.get("tool_calls") or ()
    parts: list[Body] = [{"type": "refusal", "refusal": message["refusal"]}] if message.get("refusal") else []
    if text or not (parts or calls):
        parts.insert(0, {"type": "output_text", "text": text, "annotations": [], "logprobs": tokens_of(completion)})
    if parts:
        output.append(item("msg", "message", role="assistant", content=parts))
    for call in calls:
        function = {name: call["function"].get(name) for name in ("name", "arguments")}
        output.append(item("fc", "function_call", call_id=call.get("id") or f"call_{uuid.uuid4().hex}", **function))
    return output
